"""The training loop. Early stopping, checkpoints and logging are here, once, for every backend and strategy."""

import hashlib
import time
from collections.abc import Callable

import keras
import numpy as np

from ..core.data.reports import LoopStage
from ..core.runtime.errors import InputError, PhotomillError
from ..core.runtime.progress import bar, log
from ..core.runtime.user_code import load_named
from ..core.settings import TrainSettings
from .backend import Backend
from .calibration import kept_epoch
from .checkpoints import Checkpoint, Checkpoints, Progress, assign, values_of
from .classifier import TOTALS, Classifier, summarize
from .feed import Feed
from .job import Job
from .plan import Plan
from .tensorboard import write_curves

# Between rounds the loop looks at the loss and the clock. Within one, it never waits for the device.
ROUND_STEPS = 100


class Loop:
    """Trains `model` and leaves it with its best weights. Every worker runs this; only the chief writes."""

    def __init__(self, job: Job, backend: Backend, model: Classifier, feed: Feed, settings: TrainSettings) -> None:
        plan, name = Plan.of(settings, job.method.model), "head" if model.backbone is None else "network"
        self.backend, self.model, self.feed, self.plan, self.settings = backend, model, feed, plan, settings
        self.is_chief, self.curves = backend.rank == 0, f"{job.output}/tensorboard/{name}"
        self.steps = plan.steps(feed.steps_per_epoch)
        self.checkpoints, self.saved_at = Checkpoints(f"{job.output}/checkpoints/{name}"), time.monotonic()
        with backend.scope():
            self.optimizer = model.optimizer = plan.build_optimizer(self.steps, backend.replicas)
            self.optimizer.build(model.trainable_variables)
        self.progress = Progress(steps_per_epoch=feed.steps_per_epoch, totals=[0] * TOTALS)
        self.best: list[np.ndarray] = []
        if checkpoint := self.checkpoints.latest():
            self._resume(checkpoint)
        self.first_step = self.progress.step
        self.session = backend.session(model, self.optimizer, feed, range(self.first_step, self.steps))
        own = [load_named(callback)() for callback in settings.callbacks] if self.is_chief else []
        self.callbacks = keras.callbacks.CallbackList(own, model=model, epochs=plan.epochs, steps=feed.steps_per_epoch)
        self.seconds, self.timed_steps, self.waited = 0.0, 0, 0.0

    def run(self, starts_trained: bool = False) -> LoopStage:
        """With `starts_trained`, the starting weights compete too, so that training cannot make things worse."""
        self.model.stop_training = False
        self.callbacks.on_train_begin()
        if starts_trained and not self.progress.history and not self.first_step:
            self._end_epoch(0, {})
        with bar("Training", self.steps) as show:
            while self.progress.step < self.steps and not self.progress.stopped:
                self._epoch(show)
        self.callbacks.on_train_end()
        self.checkpoints.wait()
        self.session.synchronize()
        self._check_workers_agree()
        assign(self.model.weights, self.best)
        batch = self.feed.batch_size * self.backend.ranks
        return LoopStage(
            history=self.progress.history,
            epoch=kept_epoch(self.progress.history),
            steps=self.progress.step,
            resumed_from=self.first_step,
            batch_size=batch,
            learning_rate=self.plan.peak_rate(self.backend.replicas),
            photos_per_second=self.timed_steps * batch / self.seconds if self.seconds else None,
            input_wait_seconds=self.waited,
            flops_per_photo=self.session.forward_flops() if self.is_chief else None,
            precision=keras.config.dtype_policy().name,
        )

    def _resume(self, checkpoint: Checkpoint) -> None:
        saved, per_epoch = checkpoint.progress, self.feed.steps_per_epoch
        self.progress, self.best = saved, checkpoint.best
        saved.taken = max(saved.taken, saved.step)
        if saved.steps_per_epoch != per_epoch:
            # On another number of devices a step holds other photos, so only whole epochs carry over.
            epochs = int(max((row["epoch"] for row in saved.history), default=0))
            saved.step, saved.steps_per_epoch, saved.totals = epochs * per_epoch, per_epoch, [0] * TOTALS
        assign(self.model.weights, checkpoint.weights)
        # With float16 on only one of the two machines the optimisers differ, and this one starts afresh.
        if len(checkpoint.optimizer) == len(self.optimizer.variables):
            assign(self.optimizer.variables, checkpoint.optimizer)
        self.optimizer.iterations.assign(self.progress.step)
        log.info(f"  resuming from the checkpoint at step {self.progress.step:,}")

    def _epoch(self, show: Callable[[int], None]) -> None:
        per_epoch = self.feed.steps_per_epoch
        epoch = self.progress.step // per_epoch
        end = min(self.steps, (epoch + 1) * per_epoch)

        def after_step(step: int) -> None:
            show(step + 1)
            self.callbacks.on_train_batch_end(step % per_epoch)

        self.callbacks.on_epoch_begin(epoch)
        while (step := self.progress.step) < end:
            # The first step compiles, so it has a round of its own and is left out of the speed.
            steps = range(step, step + 1 if step == self.first_step else min(end, step + ROUND_STEPS))
            start, waited = time.perf_counter(), self.session.batches.waited
            totals = self.session.train(steps, after_step)
            if step != self.first_step:
                self.seconds += time.perf_counter() - start
                self.waited += self.session.batches.waited - waited
                self.timed_steps += len(steps)
            self._check_finite(totals, steps.stop)
            self.progress.taken += len(steps)
            self.progress.step, self.progress.totals = steps.stop, (totals + self.progress.totals).tolist()
            is_due = time.monotonic() - self.saved_at > self.settings.checkpoint_seconds
            if steps.stop < end and self._chief_says(is_due):
                self.session.synchronize()
                self._save()
        self._end_epoch(epoch + 1, summarize(np.array(self.progress.totals)))

    def _end_epoch(self, epoch: int, trained: dict[str, float]) -> None:
        self.session.synchronize()
        totals = self.session.evaluate()
        self._check_finite(totals, self.progress.step)
        figures = trained | summarize(totals, "eval_")
        self.progress.history.append({"epoch": epoch, **figures})
        self.session.synchronize()
        if kept_epoch(self.progress.history) == epoch:
            self.best = values_of(self.model.weights)
        if epoch:
            for_keras = {key.replace("eval_", "val_"): value for key, value in figures.items()}
            self.callbacks.on_epoch_end(epoch - 1, for_keras)
        # Fine-tuning often falls behind its start before it overtakes it, so epoch 0 sets no bar for patience.
        losses = {row["epoch"]: row["eval_loss"] for row in self.progress.history if row["epoch"]}
        is_stuck = epoch - min(losses, key=losses.__getitem__, default=0) >= self.plan.patience
        self.progress.totals = [0] * TOTALS
        self.progress.stopped = self._chief_says(is_stuck or self.model.stop_training)
        self._save()
        if self.is_chief:
            write_curves(self.curves, self.progress.history, "epoch")
            if self.model.backbone is not None:
                shown = (f"{key.replace('_', ' ')} {value:.3f}" for key, value in figures.items())
                log.info(f"  epoch {epoch}: {', '.join(shown)}")

    def _chief_says(self, answer: bool) -> bool:
        return bool(self.backend.total(np.array([answer and self.is_chief], np.float32))[0])

    def _save(self) -> None:
        self.saved_at = time.monotonic()
        if self.is_chief:
            weights, slots = values_of(self.model.weights), values_of(self.optimizer.variables)
            self.checkpoints.save(Checkpoint(self.progress, weights, slots, self.best))

    def _check_finite(self, totals: np.ndarray, step: int) -> None:
        if not np.isfinite(totals).all():
            advice = f"Lower train.learning_rate (now {self.plan.learning_rate:g})."
            raise InputError(f"The loss is no longer finite at step {step:,}. {advice}")

    def _check_workers_agree(self) -> None:
        if self.backend.ranks == 1:
            return
        fingerprint = hashlib.sha256(b"".join(value.tobytes() for value in values_of(self.model.weights))).digest()
        log.info(f"  worker {self.backend.rank} ends with weights {fingerprint.hex()[:16]}")
        table = np.zeros((self.backend.ranks, len(fingerprint)), np.float32)
        table[self.backend.rank] = list(fingerprint)
        if (self.backend.total(table) != table[self.backend.rank]).any():
            advice = "Check that they run the same code and devices."
            raise PhotomillError(f"The workers ended with different weights. {advice}")
