"""What held-out photos decide: the epoch to keep, and the temperature that makes probabilities truthful."""

import numpy as np
from scipy.optimize import minimize_scalar

from ..core.models.trained import log_softmax

# More photos would not move one number, and it is fitted after every epoch.
MOST_LOGITS = 2_000_000
# An epoch is only preferred to a later one if its eval loss is lower by this share. Less is noise.
CLEAR_GAIN = 0.02


def kept_epoch(history: list[dict[str, float]]) -> int:
    lowest = min(row["eval_loss"] for row in history)
    return int(max(row["epoch"] for row in history if row["eval_loss"] * (1 - CLEAR_GAIN) <= lowest))


def fit_temperature(logits: np.ndarray, labels: np.ndarray, priors: np.ndarray | int = 0) -> tuple[float, float]:
    """The divisor of the logits with the lowest loss, and that loss. `priors` are added after dividing."""
    rows = max(1, MOST_LOGITS // logits.shape[1])
    logits, labels = logits[:rows], labels[:rows]
    # As in Platt's method, n photos can show no more certainty than (n + 1) / (n + 2). Without this, an eval
    # split with no mistake would drive every probability to 1.
    doubt = 1 / (len(labels) + 2)
    runner_up = logits.copy()
    runner_up[np.arange(len(labels)), labels] = -np.inf
    pairs = np.stack([labels, runner_up.argmax(1)], 1)

    def loss(log_temperature: float) -> float:
        scaled = logits * np.float32(np.exp(-log_temperature)) + priors
        scores = np.take_along_axis(log_softmax(scaled), pairs, 1).mean(0)
        return -float((1 - doubt) * scores[0] + doubt * scores[1])

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
