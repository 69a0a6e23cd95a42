"""Calls the steps directly, without the runner."""

from collections import Counter

from photomill.components.convert import convert
from photomill.components.convert.batch import Target
from photomill.components.core.data.dataset import Buckets, Dataset
from photomill.components.core.data.photo_index import read_index
from photomill.components.core.data.records import RecordStore
from photomill.components.core.data.reports import TransformReport
from photomill.components.core.models.catalog import ModelSettings
from photomill.components.core.models.embedder import Embedder
from photomill.components.core.models.embedding_store import EmbeddingStore
from photomill.components.core.models.encoder import Encoder
from photomill.components.core.models.method import Method
from photomill.components.core.models.weights import weights_identity
from photomill.components.core.photos.picture import Geometry, Picture
from photomill.components.core.runtime.cluster import Cluster
from photomill.components.core.settings import (
    BeamSettings,
    ConvertSettings,
    ExportSettings,
    SourceSettings,
    SplitSettings,
    TrainSettings,
)
from photomill.components.core.sources import list_source
from photomill.components.embed import embed
from photomill.components.evaluate import evaluate
from photomill.components.split import split
from photomill.components.train import train
from photomill.components.train.job import Start

GEOMETRY = Geometry(size=32, canvas=32, resize="stretch")


class Work:
    """Each step writes to a folder of its own, which the next call of that step replaces."""

    def __init__(self, folder):
        self.folder, self.previous = str(folder), []
        self.store = RecordStore(f"{folder}/records")
        self.dataset = Dataset(self.output("split"), self.store)
        self.embedder = Embedder(EmbeddingStore(f"{folder}/embeddings"), self.store, BeamSettings())

    def output(self, step):
        return f"{self.folder}/{step}"

    def convert(self, source, max_rejected=0.05, buckets=SplitSettings(), **reading):  # noqa: B008
        self.listing = list_source(
            str(source), None, SourceSettings(**reading), self.output("packs"), [], [self.folder]
        )
        given = (entry.split for entry in self.listing.entries)
        target = Target(self.store, Buckets.of(buckets, given), GEOMETRY.decoded_side)
        limits = ConvertSettings(max_rejected=max_rejected)
        report = convert(
            self.listing.entries, target, self.output("convert"), limits, BeamSettings(), lambda: self.previous
        )
        self.previous = self.index("convert")
        return report

    def split(self, source, group_pattern=None, **settings):
        self.convert(source, buckets=SplitSettings(**settings), group_pattern=group_pattern)
        self.splits = split(self.output("convert"), self.store, self.output("split"), SplitSettings(**settings))
        return self.splits

    def transform(self, classes, standardization="backbone"):
        from photomill.components.transform import transform

        return transform(self.dataset, self.output("transform"), classes, GEOMETRY, standardization)

    def evaluate(self, weights, classes, l2=None):
        """Embeds with the small CNN, fits a head and scores it."""
        picture, model = (
            Picture.of(GEOMETRY, "backbone"),
            ModelSettings(backbone="small_cnn", weights=str(weights), l2=l2),
        )
        identity, method = weights_identity(model.backbone, model.weights), Method(model, TrainSettings(), None)
        encoder = Encoder(backbone=model.backbone, weights=model.weights, weights_identity=identity, picture=picture)
        counts = Counter(example.label for example in self.dataset.examples("train"))
        analysis = TransformReport.model_construct(classes=classes, counts=[counts[name] for name in classes])
        self.embedded = embed(self.dataset, self.embedder, encoder, method, Cluster())
        train(self.dataset, analysis, self.embedder, Start(encoder), method, self.output("train"), Cluster())
        return evaluate(
            self.dataset, self.output("train"), self.embedder, self.output("evaluate"), self.splits.is_test_given
        )

    def export(self, transformed, **settings):
        """The graph depends on no photo, so any `transformed` folder will do."""
        from photomill.components.export import export

        folders = map(self.output, ("train", "evaluate", "export"))
        return export(self.dataset, transformed, *folders, ExportSettings(**settings))

    @property
    def saved_model(self):
        return f"{self.output('export')}/saved_model"

    def index(self, step="split"):
        return read_index(self.output(step))

    def photo(self, name, step="convert"):
        return next(photo for photo in self.index(step) if photo.source.endswith(name))
