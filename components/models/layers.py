"""Keras layers whose weights are read from, and written back to, tensors named as their publisher names them."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from ..errors import InputError
from .conv_norm import NORM_PARTS, ConvNorm

Tensor = Any
# Publishers store PyTorch's layouts; these axis orders give Keras's.
CONV, DEPTHWISE, DENSE = (2, 3, 1, 0), (2, 3, 0, 1), (1, 0)


class Layers:
    """Applies layers to a Keras graph. Without `tensors` the weights are random."""

    def __init__(self, tensors: Mapping[str, np.ndarray] | None) -> None:
        self.tensors = tensors
        self._variables: dict[str, tuple[keras.Variable, tuple[int, ...] | None]] = {}

    def current_tensors(self) -> dict[str, np.ndarray]:
        """The weights as they are now, in the form that the constructor takes."""
        return {
            name: np.ascontiguousarray(np.transpose(variable.numpy(), np.argsort(axes)) if axes else variable.numpy())
            for name, (variable, axes) in self._variables.items()
        }

    def conv_norm(
        self, x: Tensor, conv: str, norm: str, filters: int | None, kernel: int = 1, stride: int = 1
    ) -> Tensor:
        """A convolution (depthwise if `filters` is None) followed by BatchNorm."""
        shape = (kernel, kernel, x.shape[-1], filters or 1)
        parts = {"kernel": (f"{conv}.weight", CONV if filters else DEPTHWISE)}
        parts |= {attribute: (f"{norm}.{part}", None) for attribute, part in NORM_PARTS.items()}
        fresh = {"kernel": _he_normal, "gamma": _ones, "beta": _zeros, "moving_mean": _zeros, "moving_variance": _ones}
        start = {attribute: self._initial(*parts[attribute], fresh[attribute]) for attribute in parts}
        # Pretrained statistics stay as they are: small batches of a new data set would only add noise to them.
        return self._apply(ConvNorm(shape, stride, not filters, start, adapts=self.tensors is None), x, parts)

    def conv(self, x: Tensor, name: str, filters: int, kernel: int = 1, activation: str | None = None) -> Tensor:
        """A convolution with a bias, over patches that do not overlap."""
        parts = {"kernel": (f"{name}.weight", CONV), "bias": (f"{name}.bias", None)}
        layer = keras.layers.Conv2D(filters, kernel, kernel, activation=activation, **self._initializers(parts))
        return self._apply(layer, x, parts)

    def dense(self, x: Tensor, name: str, units: int, activation: str | None = None) -> Tensor:
        parts = {"kernel": (f"{name}.weight", DENSE), "bias": (f"{name}.bias", None)}
        return self._apply(keras.layers.Dense(units, activation, **self._initializers(parts)), x, parts)

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        parts = {"gamma": (f"{name}.weight", None), "beta": (f"{name}.bias", None)}
        return self._apply(keras.layers.LayerNormalization(epsilon=1e-6, **self._initializers(parts)), x, parts)

    def with_weight(
        self, x: Tensor, name: str, shape: tuple[int, ...], random: str, combine: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`combine(x, weight)` for a free-standing weight."""
        return self._apply(WithWeight(shape, self._initial(name, None, random), combine), x, {"value": (name, None)})

    def tensor(self, name: str) -> np.ndarray:
        if self.tensors is None or name not in self.tensors:
            raise InputError(f"it has no tensor {name}")
        return self.tensors[name].astype(np.float32, copy=False)

    def _initial(self, name: str, axes: tuple[int, ...] | None, random: Any) -> Any:
        if self.tensors is None:
            return random
        return constant(name, self.tensor(name).transpose(axes) if axes else self.tensor(name))

    def _initializers(self, parts: Mapping[str, tuple[str, tuple[int, ...] | None]]) -> dict[str, Any]:
        if self.tensors is None:
            return {}
        return {f"{attribute}_initializer": self._initial(name, axes, "") for attribute, (name, axes) in parts.items()}

    def _apply(self, layer: keras.Layer, x: Tensor, parts: Mapping[str, tuple[str, tuple[int, ...] | None]]) -> Tensor:
        y = layer(x)
        self._variables |= {name: (getattr(layer, attribute), axes) for attribute, (name, axes) in parts.items()}
        return y


class WithWeight(keras.Layer):
    def __init__(self, shape: tuple[int, ...], initializer: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.value = self.add_weight(shape=shape, initializer=initializer)
        self.combine = combine

    def call(self, x: Tensor) -> Tensor:
        return self.combine(x, keras.ops.cast(self.value, x.dtype))


def constant(name: str, value: np.ndarray) -> Callable[..., Tensor]:
    """An initialiser that gives `value`, so that no random weights are drawn only to be replaced."""

    def initialize(shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        if tuple(shape) != value.shape:
            raise InputError(f"its tensor {name} has shape {value.shape}, not {tuple(shape)}")
        return keras.ops.convert_to_tensor(value, dtype)

    return initialize


# In NumPy, because JAX would compile a program for every shape of weight. Keras's `set_random_seed` seeds it.
def _he_normal(shape: tuple[int, ...], dtype: str | None = None) -> np.ndarray:
    inputs = shape[0] * shape[1] * (shape[2] if shape[3] > 1 else 1)
    return np.random.normal(0, np.sqrt(2 / inputs), shape).astype(dtype)


def _ones(shape: tuple[int, ...], dtype: str | None = None) -> np.ndarray:
    return np.ones(shape, dtype)


def _zeros(shape: tuple[int, ...], dtype: str | None = None) -> np.ndarray:
    return np.zeros(shape, dtype)
