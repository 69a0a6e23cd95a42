"""How well a version's held-out predictions fitted its own labels, as the measure for labels that came later."""

import numpy as np
from scipy.special import ndtri

from ...core.data.ledger import Ledger
from .chances import chance_of_so_many, weights

# From this suspicion on, a model is fairly sure that a label is wrong.
CONTRADICTED = 0.7
# How much the suspicions of related photos go together.
RELATED = 0.5
# A stand-in's predictions tell what is usual for a model, unless the model is this much less accurate.
MOST_BEHIND = 0.1


class Usual:
    def __init__(self, ledger: Ledger) -> None:
        judged = ledger[ledger.is_judged & ~ledger.is_leaked]
        own = judged[judged.is_own]
        if len(own) and own.is_right.mean() < judged.is_right.mean() - MOST_BEHIND:
            judged = own
        by_class = np.lexsort((judged.suspicion, judged.labels))
        names, starts = np.unique(judged.labels[by_class], return_index=True)
        self._all = judged
        self._classes = {name: judged[rows] for name, rows in zip(names, np.split(by_class, starts[1:]), strict=False)}

    def __bool__(self) -> bool:
        return bool(len(self._all))

    def missed(self, photos: Ledger) -> float:
        """The share of such labels that the model would usually not give."""
        names, sizes = np.unique(photos.labels, return_counts=True)
        return float(np.average([1 - self._classes.get(name, self._all).is_right.mean() for name in names], 0, sizes))

    def excess(self, photos: Ledger) -> float:
        return float(1 - photos.is_right.mean()) - self.missed(photos)

    def surprise(self, photos: Ledger) -> float:
        """By how many standard errors their labels are more suspicious than usual.

        Ranks show more of a weak model, and outright contradictions more of a strong one.
        """
        return max(self._by_rank(photos), self._by_contradictions(photos))

    def _by_rank(self, photos: Ledger) -> float:
        sizes = np.unique(photos.groups, return_counts=True)[1]
        total, variance = 0.0, float(sizes @ (1 + RELATED * (sizes - 1))) / 12
        for name in self._classes.keys() & set(photos.labels):
            usual, found = self._classes[name], photos.suspicion[photos.labels == name]
            # A tie, as between two answers that are both certain, is no sign either way.
            below = sum(np.searchsorted(usual.suspicion, found, side) for side in ("left", "right")) / 2
            total += np.sum((below + 0.5) / (len(usual) + 1) - 0.5)
            variance += len(found) ** 2 / 12 / (1 + len(np.unique(usual.groups)))
        return float(total / np.sqrt(variance))

    def _by_contradictions(self, photos: Ledger) -> float:
        weight, overall = weights(photos.groups), (self._all.suspicion >= CONTRADICTED).mean()
        names, rows = np.unique(photos.labels, return_inverse=True)
        mix, counted = np.bincount(rows, weight) / weight.sum(), np.array([*map(self._contradictions, names)])
        # One more group at the overall share gives a class without held-out photos something to go by.
        against, groups = counted[:, 0] + overall, counted[:, 1] + 1
        seen = float(weight @ (photos.suspicion >= CONTRADICTED))
        chance = chance_of_so_many(seen, weight.sum(), mix @ (against / groups), 1 / (mix**2 / groups).sum())
        return float(-ndtri(np.clip(chance, 1e-300, 0.5)))

    def _contradictions(self, name: str) -> tuple[float, float]:
        """Among a class's groups, and how many those are."""
        if name not in self._classes:
            return 0, 0
        weight = weights(self._classes[name].groups)
        return float(weight @ (self._classes[name].suspicion >= CONTRADICTED)), weight.sum()
