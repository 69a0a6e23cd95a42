"""One training, in up to two stages: the head on embeddings, then the network on photos."""

from typing import Any, NamedTuple

import numpy as np

from ..core.data.canvases import CanvasReader
from ..core.data.dataset import Dataset, Example
from ..core.models.catalog import ModelSettings
from ..core.models.embeddings import Embeddings
from ..core.models.encoder import Encoder
from ..core.models.trained import Head
from ..core.models.weights import load_tensors
from ..core.runtime import frameworks
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import current_device
from ..core.runtime.errors import InputError
from ..core.settings import AugmentSettings, TrainSettings
from .engine import Engine
from .feed import Feed, PhotoLoader, Rows, memory_for_photos
from .plan import Plan, uses_probe
from .probe import Labelled, fit_probe
from .spread import Spread

# A fitted head is so sure of its training photos that the backbone would get almost no gradient from them.
HEAD_SOFTENING = 0.3


class Job(NamedTuple):
    dataset: Dataset
    embeddings: Embeddings
    encoder: Encoder
    train: list[Example]
    held_out: list[Example]
    labels: np.ndarray
    """Of `train`, then of `held_out`."""
    offsets: np.ndarray
    """Added to the logits while fitting, so that the model need not learn how common each class is."""
    model: ModelSettings
    settings: TrainSettings
    augment: AugmentSettings
    cluster: Cluster
    output: str

    @property
    def trains_on_photos(self) -> bool:
        return self.settings.mode != "frozen" or self.augment != AugmentSettings()

    @property
    def trains_on_embeddings(self) -> bool:
        return self.settings.mode == "fine_tune" or not self.trains_on_photos

    @property
    def head_settings(self) -> TrainSettings:
        """Before fine-tuning, the head is fitted with the defaults of the frozen mode."""
        return self.settings if self.settings.mode == "frozen" else TrainSettings(seed=self.settings.seed)

    @property
    def head_uses_probe(self) -> bool:
        has_servers = self.cluster.has_servers and self.settings.mode == "frozen"
        return uses_probe(self.head_settings, self.model) and not has_servers

    @property
    def only_probes(self) -> bool:
        return self.head_uses_probe and not self.trains_on_photos

    def divided(self, features: np.ndarray) -> tuple[Labelled, Labelled]:
        cut = len(self.train)
        return Labelled(features[:cut], self.labels[:cut]), Labelled(features[cut:], self.labels[cut:])

    def head_feed(self, features: np.ndarray, engine: Engine | None) -> Feed:
        train, held_out = (Rows(part.features.__getitem__, part.labels) for part in self.divided(features))
        return self._feed(train, held_out, engine)

    def photo_feed(self, engine: Engine | None) -> Feed:
        memory = memory_for_photos(self.cluster.local_place[1])
        decoder = CanvasReader(
            self.dataset.store, self.encoder.picture.geometry, in_processes=current_device().kind != "cpu"
        )
        loaders = [
            PhotoLoader(decoder, part, memory * len(part) // len(self.labels)) for part in (self.train, self.held_out)
        ]
        train, held_out = map(Rows, loaders, np.split(self.labels, [len(self.train)]))
        feed = self._feed(train, held_out, engine)
        if decoder.in_processes and not self.cluster.has_servers:
            loaders[0].fill(feed.order(0))
        return feed

    def _feed(self, train: Rows, held_out: Rows, engine: Engine | None) -> Feed:
        if engine is None:
            return Feed(train, held_out, self.settings.batch_size, self.settings.seed)
        if len(self.train) < engine.ranks:
            raise InputError(f"{len(self.train)} training photos are too few for {engine.ranks} workers.")
        batch_size = self.settings.batch_size * engine.local_replicas
        return Feed(train, held_out, batch_size, self.settings.seed, engine.rank, engine.ranks)

    def head_model(self, features: int) -> Any:
        frameworks.keras().utils.set_random_seed(self.settings.seed)
        from .classifier import Classifier

        return Classifier(features, self.offsets, self.model, None, None)

    def network(self, head: Head | None) -> tuple[Any, Any]:
        """The whole model, and a function that gives its backbone's tensors."""
        keras, mode, picture = frameworks.keras(), self.settings.mode, self.encoder.picture
        from ..core.models.backbones import build_backbone
        from .classifier import Classifier, ImageInput

        keras.utils.set_random_seed(self.settings.seed if mode == "scratch" else 0)
        tensors = None if mode == "scratch" else load_tensors(self.encoder.backbone, self.encoder.weights)
        backbone, current_tensors = build_backbone(self.encoder.backbone, picture.geometry.size, tensors)
        if mode == "frozen":
            backbone.trainable = False
        images = ImageInput(backbone, picture, self.augment)
        return Classifier(backbone.output_shape[-1], self.offsets, self.model, images, head), current_tensors

    def fit_head(self, features: np.ndarray, spread: Spread, engine: Engine | None) -> tuple[Head, dict[str, Any]]:
        plan = Plan.of(self.head_settings, self.model)
        if self.head_uses_probe or engine is None:
            probe = fit_probe(*self.divided(features), spread, self.offsets, plan.epochs, self.model.l2)
            return probe.head, probe.summary | {"whole_fit": len(self.train)}
        with engine.scope():
            model = self.head_model(features.shape[1])
        from .loop import Loop

        summary = Loop(
            engine, model, self.head_feed(features, engine), plan, self.head_settings, self.output, "head"
        ).run()
        return model.current_head(), summary

    def fit_network(self, head: Head | None, engine: Engine) -> tuple[Head, dict[str, np.ndarray], dict[str, Any]]:
        keras, precision = frameworks.keras(), self.settings.precision
        from .loop import Loop

        if precision == "auto":
            mixed = "mixed_bfloat16" if engine.device.has_bfloat16 else "mixed_float16"
            precision = "float32" if engine.device.kind == "cpu" else mixed
        if head:
            head = [*head[:-1], (head[-1][0] * HEAD_SOFTENING, head[-1][1] * HEAD_SOFTENING)]
        keras.config.set_dtype_policy(precision)
        try:
            with engine.scope():
                model, current_tensors = self.network(head)
            plan = Plan.of(self.settings, self.model)
            loop = Loop(engine, model, self.photo_feed(engine), plan, self.settings, self.output, "network")
            summary = loop.run(starts_trained=head is not None)
        finally:
            keras.config.set_dtype_policy("float32")
        return model.current_head(), current_tensors(), summary | {"precision": precision}
