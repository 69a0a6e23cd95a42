"""The evaluator of a cluster: it scores checkpoints on `eval` as they appear, and trains nothing."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.cluster import Cluster
from ...core.runtime.errors import DamagedFile
from ...core.runtime.progress import log
from ...core.store import storage
from ..checkpoints import Checkpoints, assign
from ..classifier import Classifier, summarize
from ..feed import Feed
from ..tensorboard import write_curves


def score_checkpoints(
    cluster: Cluster, output: str, stages: Sequence[tuple[str, Feed, Callable[[], Classifier]]]
) -> None:
    watchers = [_Watcher(output, *stage) for stage in stages]
    is_last_look = False
    while not is_last_look:
        is_last_look = cluster.chief_is_done()
        for watcher in watchers:
            watcher.look()
        time.sleep(0.5)


class _Watcher:
    def __init__(self, output: str, name: str, feed: Feed, build: Callable[[], Classifier]) -> None:
        self.checkpoints = Checkpoints(f"{output}/checkpoints/{name}")
        self.folder = f"{output}/tensorboard/{name}-evaluator"
        self.feed, self.model = feed, build()
        self.score = frameworks.tensorflow().function(self.model.score, autograph=False)
        self.rows: dict[str, dict[str, float]] = {}

    def look(self) -> None:
        for name in self.checkpoints.names():
            if name in self.rows:
                continue
            try:
                checkpoint = self.checkpoints.load(name)
            except (FileNotFoundError, DamagedFile):
                continue  # A newer one has replaced it, or will.
            assign(self.model.weights, checkpoint.weights)
            totals = np.sum([self.score(self.feed.eval_batch(number)) for number in range(self.feed.eval_steps)], 0)
            row = self.rows[name] = {"step": checkpoint.progress["step"], **summarize(totals, "eval_")}
            log.info(f"  evaluator: step {row['step']:,} has eval accuracy {row['eval_accuracy']:.3f}")
            write_curves(self.folder, [*self.rows.values()], "step")
            storage.write_json(f"{self.folder}/scores.json", [*self.rows.values()])
