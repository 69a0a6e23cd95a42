"""DINOv2-small, a vision transformer, laid out as Hugging Face Transformers lays it out."""

import math

import keras
import numpy as np
from keras import ops

from .layers import Layers, Tensor

WIDTH, HEADS, BLOCKS, PATCH = 384, 6, 12, 14
POSITIONS = "embeddings.position_embeddings"


def dinov2_small(layers: Layers, x: Tensor) -> Tensor:
    """The class token after the last block."""
    grid = x.shape[1] // PATCH
    if layers.tensors is not None:
        layers.tensors = {**layers.tensors, POSITIONS: _resized_positions(layers.tensor(POSITIONS), grid)}
    x = layers.conv(x, "embeddings.patch_embeddings.projection", WIDTH, PATCH)
    x = keras.layers.Reshape((grid * grid, WIDTH))(x)
    x = layers.with_weight(x, "embeddings.cls_token", (1, 1, WIDTH), "random_normal", _prepend)
    x = layers.with_weight(x, POSITIONS, (1, grid * grid + 1, WIDTH), "random_normal", ops.add)
    for block in range(BLOCKS):
        name = f"encoder.layer.{block}"
        y = layers.layer_norm(x, f"{name}.norm1")
        key, value = (layers.dense(y, f"{name}.attention.attention.{part}", WIDTH) for part in ("key", "value"))
        if block == BLOCKS - 1:
            # Only the class token is read from here on.
            x, y = x[:, :1], y[:, :1]
        y = Attention()(layers.dense(y, f"{name}.attention.attention.query", WIDTH), key, value)
        y = layers.dense(y, f"{name}.attention.output.dense", WIDTH)
        x = x + layers.with_weight(y, f"{name}.layer_scale1.lambda1", (WIDTH,), "ones", ops.multiply)
        y = layers.dense(layers.layer_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", 4 * WIDTH, "gelu")
        y = layers.dense(y, f"{name}.mlp.fc2", WIDTH)
        x = x + layers.with_weight(y, f"{name}.layer_scale2.lambda1", (WIDTH,), "ones", ops.multiply)
    return layers.layer_norm(x[:, 0], "layernorm")


class Attention(keras.Layer):
    def compute_output_shape(self, query_shape: tuple[int, ...], *_: object, **__: object) -> tuple[int, ...]:
        return query_shape

    def call(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        def by_head(x: Tensor) -> Tensor:
            return ops.transpose(ops.reshape(x, (-1, x.shape[1], HEADS, WIDTH // HEADS)), (0, 2, 1, 3))

        scores = ops.einsum("bhqd,bhkd->bhqk", by_head(query * (WIDTH // HEADS) ** -0.5), by_head(key))
        mixed = ops.matmul(ops.softmax(scores), by_head(value))
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, query.shape[1], WIDTH))


def _prepend(tokens: Tensor, first: Tensor) -> Tensor:
    return ops.concatenate([ops.zeros_like(tokens[:, :1]) + first, tokens], 1)


def _resized_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """Fit the position grid to the image size with PyTorch's bicubic kernel, which differs from Keras's."""
    stored = math.isqrt(positions.shape[1] - 1)
    centres = (np.arange(grid) + 0.5) * stored / grid - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance, a = np.abs(taps - centres[:, None]), -0.75
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((grid, stored), np.float32)
    np.add.at(matrix, (np.arange(grid)[:, None], taps.clip(0, stored - 1)), np.where(distance <= 1, near, far))
    patches = np.einsum("ya,abc,xb->yxc", matrix, positions[0, 1:].reshape(stored, stored, -1), matrix, optimize=True)
    return np.concatenate([positions[:, :1], patches.reshape(1, grid * grid, -1)], 1)
