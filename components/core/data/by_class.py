"""Sums rows by their class."""

import numpy as np
from scipy.sparse import csr_array


def class_sums(rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    members = (np.ones(len(labels), np.float32), (labels, np.arange(len(labels))))
    return csr_array(members, (classes, len(labels))) @ rows


def class_means(rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Zeros for a class without rows."""
    photos = np.maximum(np.bincount(labels, minlength=classes), 1).astype(np.float32)
    return class_sums(rows, labels, classes) / photos[:, None]
