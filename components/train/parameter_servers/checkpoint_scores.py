"""The evaluator of a cluster: it scores checkpoints on `eval` as they appear, and trains nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.errors import DamagedFile
from ...core.runtime.progress import log
from ...core.store import storage
from ..checkpoints import Checkpoints, assign
from ..classifier import Classifier, summarize
from ..feed import Feed
from ..job import Job
from ..tensorboard import write_curves


def score_checkpoints(job: Job, stages: Sequence[tuple[str, Feed, Callable[[], Classifier]]]) -> None:
    watchers, is_last_look = [_watch(job.output, name, feed, build()) for name, feed, build in stages], False
    while not is_last_look:
        is_last_look = job.cluster.chief_done.is_set()
        for watcher in watchers:
            next(watcher)
        time.sleep(0.5)


def _watch(output: str, stage: str, feed: Feed, model: Classifier) -> Iterator[None]:
    """Yields whenever it has scored all the checkpoints that there are."""
    checkpoints, folder = Checkpoints(f"{output}/checkpoints/{stage}"), f"{output}/tensorboard/{stage}-evaluator"
    score, rows = frameworks.tensorflow().function(model.score, autograph=False), {}
    while True:
        for name in sorted(set(checkpoints.names()) - set(rows)):
            # A checkpoint that cannot be loaded has been replaced by a newer one, or will be.
            with suppress(FileNotFoundError, DamagedFile):
                checkpoint = checkpoints.load(name)
                assign(model.weights, checkpoint.weights)
                totals = np.sum([score(feed.eval_batch(number)) for number in range(feed.eval_steps)], 0)
                row = rows[name] = {"step": checkpoint.progress.step, **summarize(totals, "eval_")}
                log.info(f"  evaluator: step {row['step']:,} has eval accuracy {row['eval_accuracy']:.3f}")
                write_curves(folder, [*rows.values()], "step")
                storage.write_json(f"{folder}/scores.json", [*rows.values()])
        yield
