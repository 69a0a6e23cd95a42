"""What the built-in backbones are written against.

Each architecture is written once and runs three ways: on Keras to train, on OpenVINO to embed on a CPU, and on plain
TensorFlow in the exported model. Weights go by their publishers' names.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime.errors import InputError

Tensor = Any
Array = np.ndarray
BATCH_NORM_EPSILON, LAYER_NORM_EPSILON = 1e-5, 1e-6
# Publishers store PyTorch's layouts; these axis orders give those of Keras and TensorFlow.
CONV, DEPTHWISE, DENSE = (2, 3, 1, 0), (2, 3, 0, 1), (1, 0)
# Our names for BatchNorm's weights, and the publishers'.
NORM_PARTS = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}


class WrongWeights(InputError):
    pass


class Layers(ABC):
    def __init__(self, tensors: Mapping[str, np.ndarray] | None, pools_patches: bool = False) -> None:
        """`pools_patches` asks a backbone that can to summarise the patches of several blocks too."""
        self.tensors, self.pools_patches = tensors, pools_patches

    def tensor(self, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        if self.tensors is None or name not in self.tensors:
            raise WrongWeights(f"it has no tensor {name}")
        if shape not in (None, self.tensors[name].shape):
            raise WrongWeights(f"its tensor {name} has shape {self.tensors[name].shape}, not {shape}")
        return self.tensors[name].astype(np.float32, copy=False)

    def channels(self, x: Tensor) -> int:
        return x.shape[-1]

    def sides(self, x: Tensor) -> tuple[int, int]:
        """A grid's height and width."""
        return x.shape[1], x.shape[2]

    @abstractmethod
    def conv_norm(self, x: Tensor, conv: str, norm: str, filters: int | None, side: int = 1, stride: int = 1) -> Tensor:
        """A convolution (depthwise if `filters` is None), padded on both sides, and then BatchNorm."""

    @abstractmethod
    def conv(self, x: Tensor, name: str, filters: int, kernel: int = 1) -> Tensor:
        """A convolution with a bias, over patches that do not overlap."""

    @abstractmethod
    def depthwise(self, x: Tensor, name: str, side: int) -> Tensor:
        """A depthwise convolution with a bias, padded on both sides."""

    @abstractmethod
    def dense(self, x: Tensor, name: str, units: int, scale: str | None = None) -> Tensor:
        """`scale` names a weight that multiplies the result."""

    @abstractmethod
    def layer_norm(self, x: Tensor, name: str) -> Tensor: ...

    @abstractmethod
    def activate(self, x: Tensor, function: str) -> Tensor:
        """relu, relu6, silu, sigmoid or gelu."""

    @abstractmethod
    def max_pool(self, x: Tensor) -> Tensor:
        """3 x 3, with a stride of 2 and a margin of zeros."""

    @abstractmethod
    def shrink(self, x: Tensor, factors: tuple[int, int]) -> Tensor:
        """The mean of each block of so many rows and columns."""

    @abstractmethod
    def average(self, x: Tensor, keepdims: bool = False) -> Tensor:
        """Over the height and the width."""

    @abstractmethod
    def concatenate(self, features: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def sequence(self, grid: Tensor) -> Tensor:
        """A token per place, row by row."""

    @abstractmethod
    def grid(self, sequence: Tensor, sides: tuple[int, int]) -> Tensor: ...

    @abstractmethod
    def tokens(self, patches: Tensor, first: str, positions: str) -> Tensor:
        """A grid as a sequence after the token `first`, with `positions` added."""

    @abstractmethod
    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor: ...

    @abstractmethod
    def pool(self, x: Tensor, statistic: str) -> Tensor:
        """The mean, std or max over a sequence's tokens."""

    @abstractmethod
    def first_token(self, x: Tensor) -> Tensor:
        """A sequence of one."""

    @abstractmethod
    def flatten(self, x: Tensor) -> Tensor:
        """A sequence of one as a vector."""


class FoldedLayers(Layers):
    """Layers for inference. BatchNorm and scales are multiplied into the weights before them, once."""

    def conv_norm(self, x: Tensor, conv: str, norm: str, filters: int | None, side: int = 1, stride: int = 1) -> Tensor:
        outputs = filters or self.channels(x)
        weight = self.tensor(f"{conv}.weight", (outputs, self.channels(x) if filters else 1, side, side))
        gamma, beta, mean, variance = (self.tensor(f"{norm}.{part}", (outputs,)) for part in NORM_PARTS.values())
        scale = gamma / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
        weight, bias = weight * scale[:, None, None, None], beta - mean * scale
        return self.convolve(x, weight, bias, stride, side // 2, depthwise=not filters)

    def conv(self, x: Tensor, name: str, filters: int, kernel: int = 1) -> Tensor:
        weight = self.tensor(f"{name}.weight", (filters, self.channels(x), kernel, kernel))
        return self.convolve(x, weight, self.tensor(f"{name}.bias", (filters,)), kernel, 0, False)

    def depthwise(self, x: Tensor, name: str, side: int) -> Tensor:
        weight = self.tensor(f"{name}.weight", (self.channels(x), 1, side, side))
        return self.convolve(x, weight, self.tensor(f"{name}.bias", (self.channels(x),)), 1, side // 2, True)

    def dense(self, x: Tensor, name: str, units: int, scale: str | None = None) -> Tensor:
        weight, bias = self.tensor(f"{name}.weight", (units, self.channels(x))), self.tensor(f"{name}.bias", (units,))
        if scale:
            factors = self.tensor(scale, (units,))
            weight, bias = weight * factors[:, None], bias * factors
        return self.project(x, weight, bias)

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        gamma, beta = (self.tensor(f"{name}.{part}", (self.channels(x),)) for part in ("weight", "bias"))
        return self.normalize(x) * gamma + beta

    @abstractmethod
    def convolve(self, x: Tensor, weight: Array, bias: Array, stride: int, margin: int, depthwise: bool) -> Tensor: ...

    @abstractmethod
    def project(self, x: Tensor, weight: Array, bias: Array) -> Tensor: ...

    @abstractmethod
    def normalize(self, x: Tensor) -> Tensor:
        """Each token to a mean of 0 and a variance of 1."""
