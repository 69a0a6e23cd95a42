"""Backbones as plain TensorFlow ops, for the exported model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime import frameworks
from .layers import CONV, DEPTHWISE, LAYER_NORM_EPSILON, Array, FoldedLayers, Tensor

tf = frameworks.tensorflow()


class TensorFlowLayers(FoldedLayers):
    """Sequences are kept as one matrix of tokens, so that TensorFlow can fuse a product with what follows it."""

    def __init__(self, tensors: Mapping[str, np.ndarray] | None, pools_patches: bool) -> None:
        super().__init__(tensors, pools_patches)
        self.variables: list[Any] = []
        self.length = 0

    def convolve(self, x: Tensor, weight: Array, bias: Array, stride: int, margin: int, depthwise: bool) -> Tensor:
        padding = "SAME" if stride == 1 else "VALID"
        if stride > 1 and margin:
            x = tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]])
        # As constants, which a server arranges for its CPU only once.
        operation, axes = (tf.nn.depthwise_conv2d, DEPTHWISE) if depthwise else (tf.nn.conv2d, CONV)
        return tf.nn.bias_add(operation(x, weight.transpose(axes), [1, stride, stride, 1], padding), bias)

    def project(self, x: Tensor, weight: Array, bias: Array) -> Tensor:
        # As a variable: a transformer's weights as constants take seconds to save and to load.
        with tf.init_scope():
            self.variables.append(tf.Variable(weight.T, trainable=False, name=f"kernel{len(self.variables)}"))
        return tf.nn.bias_add(tf.matmul(x, self.variables[-1]), bias)

    def normalize(self, x: Tensor) -> Tensor:
        x = x - tf.reduce_mean(x, -1, keepdims=True)
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + LAYER_NORM_EPSILON)

    def activate(self, x: Tensor, function: str) -> Tensor:
        # TensorFlow's own silu comes with a gradient that cannot be saved.
        return x * tf.sigmoid(x) if function == "silu" else getattr(tf.nn, function)(x)

    def max_pool(self, x: Tensor) -> Tensor:
        return tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")

    def shrink(self, x: Tensor, factors: tuple[int, int]) -> Tensor:
        return tf.nn.avg_pool2d(x, factors, factors, "VALID")

    def average(self, x: Tensor, keepdims: bool = False) -> Tensor:
        return tf.reduce_mean(x, (1, 2), keepdims)

    def concatenate(self, features: list[Tensor]) -> Tensor:
        return tf.concat(features, 1)

    def sequence(self, grid: Tensor) -> Tensor:
        self.length = grid.shape[1] * grid.shape[2]
        return tf.reshape(grid, (-1, grid.shape[3]))

    def grid(self, sequence: Tensor, sides: tuple[int, int]) -> Tensor:
        return tf.reshape(sequence, (-1, *sides, sequence.shape[1]))

    def tokens(self, patches: Tensor, first: str, positions: str) -> Tensor:
        self.length, width = patches.shape[1] * patches.shape[2] + 1, patches.shape[3]
        token = tf.tile(self.tensor(first, (1, 1, width)), [tf.shape(patches)[0], 1, 1])
        sequence = tf.concat([token, tf.reshape(patches, (-1, self.length - 1, width))], 1)
        return tf.reshape(sequence + self.tensor(positions), (-1, width))

    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        photos, width = tf.shape(key)[0] // self.length, key.shape[1]
        query, key, value = (
            tf.transpose(tf.reshape(x, (photos, -1, heads, width // heads)), (0, 2, 1, 3))
            for x in (query * (width // heads) ** -0.5, key, value)
        )
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(query, key, transpose_b=True)), value)
        return tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), (-1, width))

    def pool(self, x: Tensor, statistic: str) -> Tensor:
        return getattr(tf.math, f"reduce_{statistic}")(tf.reshape(x, (-1, self.length, x.shape[1])), 1)

    def first_token(self, x: Tensor) -> Tensor:
        return x[:: self.length]

    def flatten(self, x: Tensor) -> Tensor:
        return x
