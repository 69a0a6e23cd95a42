"""Backbones as Keras models, for training. Their weights can be read back under the publishers' names."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from ..runtime.user_code import load_named
from .architectures import apply_architecture
from .catalog import BACKBONES
from .conv_norm import ConvNorm
from .layers import CONV, DENSE, DEPTHWISE, LAYER_NORM_EPSILON, NORM_PARTS, Layers, Tensor, WrongWeights
from .views import View


class BuiltBackbone(NamedTuple):
    model: keras.Model
    current_tensors: Callable[[], dict[str, np.ndarray]]


def build_backbone(
    name: str, size: int, tensors: Mapping[str, np.ndarray] | None, view: View | None = None
) -> BuiltBackbone:
    """With a `view` it gives what is embedded, and without one the features that Keras trains a head on."""
    images = keras.Input((size, size, 3))
    if name in BACKBONES:
        layers = KerasLayers(tensors, pools_patches=view is not None)
        features, current_tensors = apply_architecture(name, layers, images, view), layers.current_tensors
    else:
        own = load_named(name)((size, size, 3))
        features = own(images)
        if tensors is not None:
            own.set_weights([tensors[str(number)] for number in range(len(tensors))])

        def current_tensors() -> dict[str, np.ndarray]:
            return {str(number): np.array(value, order="C") for number, value in enumerate(own.get_weights())}

    if len(features.shape) > 2:
        features = keras.ops.mean(features, tuple(range(1, len(features.shape) - 1)))
    return BuiltBackbone(keras.Model(images, features, name="backbone"), current_tensors)


class KerasLayers(Layers):
    """Without `tensors` the weights are random."""

    def __init__(self, tensors: Mapping[str, np.ndarray] | None, pools_patches: bool) -> None:
        super().__init__(tensors, pools_patches)
        self._variables: dict[str, tuple[keras.Variable, tuple[int, ...] | None]] = {}

    def current_tensors(self) -> dict[str, np.ndarray]:
        """The weights as they are now, in the form that the constructor takes."""
        return {
            name: np.ascontiguousarray(np.transpose(variable.numpy(), np.argsort(axes)) if axes else variable.numpy())
            for name, (variable, axes) in self._variables.items()
        }

    def conv_norm(self, x: Tensor, conv: str, norm: str, filters: int | None, side: int = 1, stride: int = 1) -> Tensor:
        shape = (side, side, x.shape[-1], filters or 1)
        parts = {"kernel": (f"{conv}.weight", CONV if filters else DEPTHWISE)}
        parts |= {attribute: (f"{norm}.{part}", None) for attribute, part in NORM_PARTS.items()}
        fresh = {"kernel": _he_normal, "gamma": np.ones, "beta": np.zeros}
        fresh |= {"moving_mean": np.zeros, "moving_variance": np.ones}
        start = {attribute: self._initial(*parts[attribute], fresh[attribute]) for attribute in parts}
        # Pretrained statistics stay as they are: small batches of a new data set would only add noise to them.
        return self._apply(ConvNorm(shape, stride, not filters, start, adapts=self.tensors is None), x, parts)

    def conv(self, x: Tensor, name: str, filters: int, kernel: int = 1) -> Tensor:
        parts = {"kernel": (f"{name}.weight", CONV), "bias": (f"{name}.bias", None)}
        return self._apply(keras.layers.Conv2D(filters, kernel, kernel, **self._initializers(parts)), x, parts)

    def depthwise(self, x: Tensor, name: str, side: int) -> Tensor:
        initializers = self._initializers({"depthwise": (f"{name}.weight", DEPTHWISE), "bias": (f"{name}.bias", None)})
        parts = {"kernel": (f"{name}.weight", DEPTHWISE), "bias": (f"{name}.bias", None)}
        return self._apply(keras.layers.DepthwiseConv2D(side, padding="same", **initializers), x, parts)

    def dense(self, x: Tensor, name: str, units: int, scale: str | None = None) -> Tensor:
        parts = {"kernel": (f"{name}.weight", DENSE), "bias": (f"{name}.bias", None)}
        x = self._apply(keras.layers.Dense(units, **self._initializers(parts)), x, parts)
        return self._with_weight(x, scale, (units,), "ones", ops.multiply) if scale else x

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        parts = {"gamma": (f"{name}.weight", None), "beta": (f"{name}.bias", None)}
        layer = keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON, **self._initializers(parts))
        return self._apply(layer, x, parts)

    def activate(self, x: Tensor, function: str) -> Tensor:
        return keras.activations.get(function)(x)

    def max_pool(self, x: Tensor) -> Tensor:
        return keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))

    def shrink(self, x: Tensor, factors: tuple[int, int]) -> Tensor:
        return ops.average_pool(x, factors, factors)

    def average(self, x: Tensor, keepdims: bool = False) -> Tensor:
        return ops.mean(x, (1, 2), keepdims=keepdims)

    def concatenate(self, features: list[Tensor]) -> Tensor:
        return ops.concatenate(features, -1)

    def sequence(self, grid: Tensor) -> Tensor:
        return ops.reshape(grid, (-1, grid.shape[1] * grid.shape[2], grid.shape[3]))

    def grid(self, sequence: Tensor, sides: tuple[int, int]) -> Tensor:
        return ops.reshape(sequence, (-1, *sides, sequence.shape[2]))

    def tokens(self, patches: Tensor, first: str, positions: str) -> Tensor:
        x = self.sequence(patches)
        _, length, width = x.shape
        x = self._with_weight(x, first, (1, 1, width), "random_normal", _prepend)
        return self._with_weight(x, positions, (1, length + 1, width), "random_normal", ops.add)

    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        return Attention(heads)(query, key, value)

    def pool(self, x: Tensor, statistic: str) -> Tensor:
        return getattr(ops, statistic)(x, 1)

    def first_token(self, x: Tensor) -> Tensor:
        return x[:, :1]

    def flatten(self, x: Tensor) -> Tensor:
        return x[:, 0]

    def _with_weight(
        self, x: Tensor, name: str, shape: tuple[int, ...], random: str, combine: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`combine(x, weight)` for a free-standing weight."""
        return self._apply(WithWeight(shape, self._initial(name, None, random), combine), x, {"value": (name, None)})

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


class Attention(keras.Layer):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def compute_output_shape(self, query_shape: tuple[int, ...], *_: object, **__: object) -> tuple[int, ...]:
        return query_shape

    def call(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        _, length, width = query.shape

        def by_head(x: Tensor) -> Tensor:
            return ops.transpose(ops.reshape(x, (-1, x.shape[1], self.heads, width // self.heads)), (0, 2, 1, 3))

        scores = ops.einsum("bhqd,bhkd->bhqk", by_head(query * (width // self.heads) ** -0.5), by_head(key))
        mixed = ops.matmul(ops.softmax(scores), by_head(value))
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, length, width))


def _prepend(tokens: Tensor, first: Tensor) -> Tensor:
    return ops.concatenate([ops.zeros_like(tokens[:, :1]) + first, tokens], 1)


def constant(name: str, value: np.ndarray) -> Callable[..., Tensor]:
    """An initialiser that gives `value`, so that no random weights are drawn only to be replaced."""

    def initialize(shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        if tuple(shape) != value.shape:
            raise WrongWeights(f"its tensor {name} has shape {value.shape}, not {tuple(shape)}")
        return keras.ops.convert_to_tensor(value, dtype)

    return initialize


# In NumPy, because JAX would compile a program for every shape of weight. Keras's `set_random_seed` seeds it.
def _he_normal(shape: tuple[int, ...], dtype: str | None = None) -> np.ndarray:
    inputs = shape[0] * shape[1] * (shape[2] if shape[3] > 1 else 1)
    return np.random.normal(0, np.sqrt(2 / inputs), shape).astype(dtype)
