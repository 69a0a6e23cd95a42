"""L-BFGS with a preconditioner, in float32. SciPy's takes neither, and needs 700 MB for a head with 1,000 classes."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

MEMORY, TRIES, FIRST_GAIN = 8, 6, 0.5
# The descent stops when a step gains less than this share of the loss.
TOLERANCE = 1e-3
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def descend(
    objective: Objective, point: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """Yields ever better points of a convex `objective`, which gives the loss and its gradient.

    `precondition` multiplies by a guess at the inverse of the Hessian. Each point is the last one evaluated.
    """
    loss, gradient = objective(point)
    scaled, scale = precondition(gradient), 1.0
    # Per step: the move, the change in the gradient, that change preconditioned, and the curvature.
    past: deque[tuple[np.ndarray, np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    while True:
        rest, direction, shares = gradient.copy(), scaled.copy(), []
        for move, change, scaled_change, curvature in reversed(past):
            shares.append(_dot(move, rest) / curvature)
            rest -= shares[-1] * change
            direction -= shares[-1] * scaled_change
        direction *= scale
        for (move, change, _, curvature), share in zip(past, reversed(shares), strict=True):
            direction += (share - _dot(change, direction) / curvature) * move

        slope = _dot(gradient, direction)
        # The preconditioner's scale can be far off, so a first step aims no further than it could well gain.
        length = 1.0 if past else min(1.0, FIRST_GAIN * loss / max(slope, 1e-30))
        for _ in range(TRIES):
            new_loss, new_gradient = objective(new_point := point - length * direction)
            if new_loss <= loss - 1e-4 * length * slope:
                break
            # Towards the lowest point of the parabola through what is known.
            length *= max(0.1, length * slope / (new_loss - loss + length * slope) / 2)
        else:
            return
        yield new_point
        if past and loss - new_loss <= TOLERANCE * loss:
            return
        new_scaled = precondition(new_gradient)
        move, change, scaled_change = new_point - point, new_gradient - gradient, new_scaled - scaled
        if (curvature := _dot(move, change)) <= 0:
            return
        past.append((move, change, scaled_change, curvature))
        scale = curvature / _dot(change, scaled_change)
        point, loss, gradient, scaled = new_point, new_loss, new_gradient, new_scaled


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second))
