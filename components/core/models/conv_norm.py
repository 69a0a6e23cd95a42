"""A convolution with its BatchNorm. Nearly all of a convolutional network's time is spent here."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
from keras import ops

from .layers import BATCH_NORM_EPSILON, NORM_PARTS, Tensor

MOMENTUM = 0.9


class ConvNorm(keras.Layer):
    """With `adapts`, training normalises by each batch. Otherwise the statistics stay as they are.

    With fixed statistics the pair is one convolution with a bias. Computing it that way gives the same values and
    gradients with far less memory traffic.
    """

    def __init__(
        self, shape: tuple[int, ...], stride: int, depthwise: bool, start: Mapping[str, Any], adapts: bool
    ) -> None:
        super().__init__()
        self.stride, self.depthwise, self.adapts = stride, depthwise, adapts
        self.filters = shape[2] if depthwise else shape[3]
        self.kernel = self.add_weight(shape, start["kernel"], name="kernel", autocast=False)
        add = partial(self.add_weight, (self.filters,), autocast=False, aggregation="mean")
        weights = (add(start[name], name=name, trainable="moving" not in name) for name in NORM_PARTS)
        self.gamma, self.beta, self.moving_mean, self.moving_variance = weights

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], *(-(-side // self.stride) for side in shape[1:3]), self.filters)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.adapts):
            scale = self.gamma * ops.rsqrt(self.moving_variance + BATCH_NORM_EPSILON)
            y = self._convolve(x, self.kernel * (scale[:, None] if self.depthwise else scale))
            return ops.add(y, ops.cast(self.beta - self.moving_mean * scale, x.dtype))
        y = ops.cast(self._convolve(x, self.kernel), "float32")
        mean = ops.mean(y, (0, 1, 2))
        variance = ops.relu(ops.mean(y * y, (0, 1, 2)) - mean * mean)
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(MOMENTUM * average + (1 - MOMENTUM) * ops.stop_gradient(value))
        scale = self.gamma * ops.rsqrt(variance + BATCH_NORM_EPSILON)
        return ops.cast(y * scale + (self.beta - mean * scale), x.dtype)

    def _convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        """Pads both sides, as the publishers do. Keras's "same" pads a strided convolution on one."""
        kernel, margin = ops.cast(kernel, x.dtype), kernel.shape[0] // 2
        if keras.backend.backend() == "jax":
            return _convolve_on_jax(x, kernel, self.stride, self.depthwise)
        if self.stride > 1 and margin:
            x = ops.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        padding = "valid" if self.stride > 1 else "same"
        return (ops.depthwise_conv if self.depthwise else ops.conv)(x, kernel, self.stride, padding)


def _convolve_on_jax(x: Tensor, kernel: Tensor, stride: int, depthwise: bool) -> Tensor:
    """JAX pads inside the convolution, which saves a copy of the largest activations."""
    import jax

    side = kernel.shape[0]
    padding = (side // 2, side // 2)
    if depthwise:
        kernel = kernel.reshape(side, side, 1, -1)
    elif x.shape[-1] == 3 and stride == 2 and side % 4 == 3 and x.shape[1] % 2 == 0:
        # Tensor cores idle on three channels. Folding 2 x 2 pixels into channels gives the same sums from 16.
        padded = jax.numpy.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0)))
        kernel = _folded(padded.transpose(3, 0, 1, 2)).transpose(1, 2, 3, 0)
        x, stride, padding = _folded(x), 1, (side // 4 + 1, side // 4)
    groups, layouts = x.shape[-1] if depthwise else 1, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), (padding, padding), None, None, layouts, groups)


def _folded(x: Tensor) -> Tensor:
    count, height, width, _ = x.shape
    blocks = x.reshape(count, height // 2, 2, width // 2, 6).transpose(0, 1, 3, 2, 4)
    return ops.pad(blocks.reshape(count, height // 2, width // 2, 12), ((0, 0), (0, 0), (0, 0), (0, 4)))
