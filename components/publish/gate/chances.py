"""How likely it is that chance alone explains what a check has seen. Related photos count as one witness."""

import numpy as np
from scipy.special import betainc, betaln

SHUFFLES, MOST_SHUFFLED = 1999, 1000


def weights(groups: np.ndarray) -> np.ndarray:
    """A weight per photo, such that each group adds up to 1."""
    _, rows, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[rows]


def chance_of_losses(is_loss: np.ndarray, is_win: np.ndarray, groups: np.ndarray) -> float:
    """McNemar's exact test, one-sided: how often two equally good models would differ at least this badly."""
    losses, wins = int(is_loss.sum()), int(is_win.sum())
    if not losses:
        return 1.0
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], is_loss.astype(int) - is_win)
    inflation = max(1.0, float(np.square(by_group).sum()) / (losses + wins))
    return float(betainc(losses / inflation, wins / inflation + 1, 0.5))


def rise(differences: np.ndarray, groups: np.ndarray) -> float:
    """By how many standard errors they lie above zero."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], differences)
    return float(by_group.sum() / np.sqrt(np.square(by_group).sum() + 1e-12))


def chance_of_so_many(seen: float, among: float, usual_share: float, usual_among: float) -> float:
    """Of at least `seen` in `among`, given a usual share that was itself counted among only `usual_among`."""
    total = max(1, round(among))
    counts = np.arange(round(seen * total / among), total + 1)
    yes, no = usual_share * usual_among + 1, (1 - usual_share) * usual_among + 1
    ways = -np.log(total + 1) - betaln(counts + 1, total - counts + 1)
    return float(np.exp(ways + betaln(counts + yes, total - counts + no) - betaln(yes, no)).sum())


def chance_of_guessing(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> float:
    """How often the same answers, handed out at random, would be right as often."""
    random = np.random.default_rng(0)
    order = random.permutation(len(groups))
    rows = random.permutation(order[np.unique(groups[order], return_index=True)[1]])[:MOST_SHUFFLED]
    truth, answers = np.unique([labels[rows], predicted[rows]], return_inverse=True)[1].reshape(2, -1)
    shuffled = random.permuted(np.tile(answers, (SHUFFLES, 1)), axis=1)
    return (1 + int(((shuffled == truth).sum(1) >= (answers == truth).sum()).sum())) / (1 + SHUFFLES)


def guessed_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """What the same answers would get on average if they were handed out at random."""
    truth, answers = np.unique([labels, predicted], return_inverse=True)[1].reshape(2, -1)
    classes = max(truth.max(), answers.max()) + 1
    return float(np.bincount(truth, minlength=classes) @ np.bincount(answers, minlength=classes)) / len(labels) ** 2
