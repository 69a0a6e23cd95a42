"""Scales pixels to what the backbone expects."""

from typing import Any

import numpy as np


def standardize(pixels: Any, mean: Any, std: Any, ops: Any) -> Any:
    """Float `pixels` run from 0 to 255, `mean` and `std` from 0 to 1. Without those, each photo gives its own.

    `ops` is any NumPy-like namespace, so that training and the served graph share this code.
    """
    if mean is None:
        centred = pixels - ops.mean(pixels, axis=(1, 2, 3), keepdims=True)
        return centred / ops.sqrt(ops.mean(centred * centred, axis=(1, 2, 3), keepdims=True) + np.ones(1, np.float32))
    if isinstance(mean, tuple):
        mean, std = np.array(mean, np.float32), np.array(std, np.float32)
    return (pixels - mean * 255) * (1 / (std * 255))
