"""DINOv2, a vision transformer, laid out as Hugging Face Transformers lays it out."""

import math

import numpy as np

from .layers import Layers, Tensor

HEAD_WIDTH, BLOCKS, PATCH = 64, 12, 14
POOLED_BLOCKS = (2, 5, 8, 11)
POSITIONS = "embeddings.position_embeddings"


def dinov2(layers: Layers, x: Tensor, width: int) -> Tensor:
    """The class token after the last block, and then what `layers.pools_patches` asks for."""
    if layers.tensors is not None:
        rows, columns = (side // PATCH for side in layers.sides(x))
        layers.tensors = {**layers.tensors, POSITIONS: _resized_positions(layers.tensor(POSITIONS), rows, columns)}
    x = layers.conv(x, "embeddings.patch_embeddings.projection", width, PATCH)
    x = layers.tokens(x, "embeddings.cls_token", POSITIONS)
    y, pooled = layers.layer_norm(x, "encoder.layer.0.norm1"), []
    for block in range(BLOCKS):
        name, is_last = f"encoder.layer.{block}", block == BLOCKS - 1
        key, value = (layers.dense(y, f"{name}.attention.attention.{part}", width) for part in ("key", "value"))
        if is_last and not layers.pools_patches:
            # Only the class token is read from here on.
            x, y = layers.first_token(x), layers.first_token(y)
        query = layers.dense(y, f"{name}.attention.attention.query", width)
        y = layers.attention(query, key, value, width // HEAD_WIDTH)
        x = x + layers.dense(y, f"{name}.attention.output.dense", width, f"{name}.layer_scale1.lambda1")
        hidden = layers.dense(layers.layer_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", 4 * width)
        hidden = layers.activate(hidden, "gelu")
        x = x + layers.dense(hidden, f"{name}.mlp.fc2", width, f"{name}.layer_scale2.lambda1")
        y = layers.layer_norm(x, "layernorm" if is_last else f"encoder.layer.{block + 1}.norm1")
        if layers.pools_patches and block in POOLED_BLOCKS:
            # A hidden unit detects one thing, so its maximum shows a defect that fills a single patch.
            pooled += [layers.pool(y, "mean"), layers.pool(y, "std"), layers.pool(hidden, "max")]
            pooled += [] if is_last else [layers.flatten(layers.first_token(y))]
    return layers.concatenate([layers.flatten(layers.first_token(y)), *pooled]) if pooled else layers.flatten(y)


def _resized_positions(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    stored = math.isqrt(positions.shape[1] - 1)
    grid = positions[0, 1:].reshape(stored, stored, -1)
    patches = np.einsum("ya,abc,xb->yxc", _bicubic(stored, rows), grid, _bicubic(stored, columns), optimize=True)
    return np.concatenate([positions[:, :1], patches.reshape(1, rows * columns, -1)], 1)


def _bicubic(stored: int, wanted: int) -> np.ndarray:
    """The matrix that resizes one axis with PyTorch's bicubic kernel, which differs from Keras's."""
    centres = (np.arange(wanted) + 0.5) * stored / wanted - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance, a = np.abs(taps - centres[:, None]), -0.75
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((wanted, stored), np.float32)
    np.add.at(matrix, (np.arange(wanted)[:, None], taps.clip(0, stored - 1)), np.where(distance <= 1, near, far))
    return matrix
