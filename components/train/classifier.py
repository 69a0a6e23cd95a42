"""The Keras model that is trained, with its loss. Every backend and strategy runs this one definition."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from ..core.models.catalog import ModelSettings
from ..core.models.on_keras import constant
from ..core.models.trained import Head
from ..core.photos.picture import Picture
from ..core.photos.pixels import centre, standardize
from ..core.settings import AugmentSettings
from .augment import StepSeed, augment
from .feed import Batch

Tensor = Any
# Epochs are compared by their loss at the best of these, since the chosen one will be calibrated anyway.
TEMPERATURES = np.geomspace(1 / 16, 8, 36, dtype=np.float32)
# Photos, correct answers, and the loss at each temperature.
TOTALS = 2 + len(TEMPERATURES)
# Keeps a network learning from photos that it already gets right. Calibration undoes the caution.
LABEL_SMOOTHING = 0.1


class ImageInput(NamedTuple):
    backbone: keras.Model
    picture: Picture
    augment: AugmentSettings


class Classifier(keras.Model):
    """Logits from pixels if `images` is given, otherwise from embeddings of size `features`."""

    def __init__(
        self, features: int, offsets: np.ndarray, settings: ModelSettings, images: ImageInput | None, head: Head | None
    ) -> None:
        super().__init__(autocast=False)
        self.backbone = images.backbone if images else None
        self.picture, self.augmentation = (images.picture, images.augment) if images else (None, AugmentSettings())
        self.offsets, self.settings = offsets, settings
        self.dense = []
        widths = [features, *settings.hidden, len(offsets)]
        for number, width in enumerate(widths[1:]):
            given = dict(zip(("kernel", "bias"), head[number], strict=True)) if head else {}
            start = {f"{name}_initializer": constant(name, value) for name, value in given.items()}
            self.dense.append(keras.layers.Dense(width, dtype="float32", **start))
            self.dense[-1].build((None, widths[number]))
        self.built = True

    def call(self, inputs: Tensor, draw: Tensor = None, training: bool = False) -> Tensor:
        x, seed = inputs, StepSeed(draw) if training else None
        if self.backbone is not None and self.picture is not None:
            size = self.picture.geometry.size
            x = augment(x, seed, size, self.augmentation, self.compute_dtype) if seed else centre(x, size)
            x = standardize(ops.cast(x, "float32"), self.picture.mean, self.picture.std, ops)
            x = self.backbone(x, training=training and self.backbone.trainable)
        x = ops.cast(x, "float32")
        for layer in self.dense[:-1]:
            x = ops.relu(layer(x))
        if training and self.settings.dropout:
            x = keras.random.dropout(x, self.settings.dropout, seed=seed)
        return self.dense[-1](x)

    def objective(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean loss with its penalties, and the batch's totals."""
        logits = self(batch.inputs, draw=batch.seeds[0], training=True)
        scores = ops.log_softmax(logits + self.offsets)
        loss = -ops.mean(ops.sum(scores * ops.one_hot(batch.labels, len(self.offsets), dtype="float32"), 1))
        photos, hits = self._counts(batch, logits)
        totals = ops.concatenate([ops.stack([photos, hits]), ops.ones(len(TEMPERATURES), "float32") * loss * photos])
        if self.backbone is not None and self.backbone.trainable:
            loss = (1 - LABEL_SMOOTHING) * loss - LABEL_SMOOTHING * ops.mean(scores)
        if self.settings.l1 or self.settings.l2:
            for kernel in (ops.convert_to_tensor(layer.kernel) for layer in self.dense):
                loss += self.settings.l1 * ops.sum(ops.abs(kernel)) + (self.settings.l2 or 0) * ops.sum(kernel * kernel)
        return loss, totals

    def score(self, batch: Batch) -> Tensor:
        logits = self(batch.inputs, training=False)
        scaled = ops.log_softmax((logits + self.offsets)[None] / TEMPERATURES[:, None, None])
        chosen = ops.one_hot(batch.labels, len(self.offsets), dtype="float32") * batch.weights[:, None]
        return ops.concatenate([ops.stack(self._counts(batch, logits)), -ops.sum(scaled * chosen, (1, 2))])

    def _counts(self, batch: Batch, logits: Tensor) -> list[Tensor]:
        is_right = ops.cast(ops.equal(ops.cast(ops.argmax(logits, 1), "int32"), batch.labels), "float32")
        return [ops.sum(batch.weights), ops.sum(batch.weights * is_right)]

    def current_head(self) -> Head:
        return [(np.array(layer.kernel.numpy()), np.array(layer.bias.numpy())) for layer in self.dense]


def summarize(totals: np.ndarray, prefix: str = "") -> dict[str, float]:
    # Below the floor, differences are rounding: a faultless split can even come out negative.
    loss = max(1e-5, float(totals[2:].min() / totals[0]))
    return {f"{prefix}loss": loss, f"{prefix}accuracy": float(totals[1] / totals[0])}
