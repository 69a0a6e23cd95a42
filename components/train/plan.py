"""Turns the training settings into concrete numbers. The defaults of each mode live here."""

import math
from typing import Any, NamedTuple

from ..core.models.catalog import ModelSettings, describe
from ..core.runtime import frameworks
from ..core.settings import TrainSettings

EPOCHS = {"frozen": 100, "fine_tune": 10, "scratch": 50}
PATIENCE = {"frozen": 10, "fine_tune": 5, "scratch": 10}
# How each optimiser's usual rate compares with Adam's.
RATE_FACTORS = {"sgd": 30.0, "adadelta": 1000.0}
WARM_UP_SHARE = 0.1


class Plan(NamedTuple):
    epochs: int
    max_steps: int | None
    patience: int
    optimizer: str
    learning_rate: float
    schedule: str

    @classmethod
    def of(cls, train: TrainSettings, model: ModelSettings) -> "Plan":
        optimizer = "adamw" if train.optimizer == "auto" else train.optimizer
        rate = describe(model.backbone).fine_tune_rate if train.mode == "fine_tune" else 2e-3
        rate = train.learning_rate or rate * RATE_FACTORS.get(optimizer, 1)
        epochs, patience = train.epochs or EPOCHS[train.mode], train.patience or PATIENCE[train.mode]
        return cls(epochs, train.max_steps, patience, optimizer, rate, train.schedule)

    def steps(self, steps_per_epoch: int) -> int:
        return min(self.epochs * steps_per_epoch, self.max_steps or 2**62)

    def peak_rate(self, replicas: int) -> float:
        """The batch grows with the replicas. SGD's rate follows it; adaptive rates follow its square root."""
        return self.learning_rate * (replicas if self.optimizer == "sgd" else math.sqrt(replicas))

    def build_optimizer(self, steps: int, replicas: int) -> Any:
        keras = frameworks.keras()
        rate: Any = self.peak_rate(replicas)
        if self.schedule == "cosine":
            warm_up = max(1, round(WARM_UP_SHARE * steps))
            rate = keras.optimizers.schedules.CosineDecay(
                rate / warm_up, max(1, steps - warm_up), 0.01, warmup_target=rate, warmup_steps=warm_up
            )
        options = {"sgd": {"momentum": 0.9, "nesterov": True}, "adamw": {"weight_decay": 0.05}}.get(self.optimizer, {})
        optimizer = keras.optimizers.get({"class_name": self.optimizer, "config": {"learning_rate": rate, **options}})
        if self.optimizer == "adamw":
            optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "value"])
        if keras.config.dtype_policy().compute_dtype == "float16":
            return keras.optimizers.LossScaleOptimizer(optimizer)
        return optimizer
