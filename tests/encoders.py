"""Features of a file, through the same path that embeds photos."""

import tempfile

from photomill.components.core.data.dataset import Example
from photomill.components.core.data.records import RecordStore
from photomill.components.core.models.catalog import ModelSettings
from photomill.components.core.models.embedder import Embedder
from photomill.components.core.models.embedding_store import EmbeddingStore
from photomill.components.core.models.encoder import Encoder
from photomill.components.core.photos.picture import Picture
from photomill.components.core.settings import BeamSettings, ImageSettings
from photomill.components.core.store import storage


def encoder_of(backbone, weights=None):
    picture = Picture.of(ModelSettings(backbone=backbone).geometry(ImageSettings()), "backbone")
    return Encoder(backbone=backbone, weights=weights, weights_identity=str(weights), picture=picture)


def features_of(backbone, data, weights=None):
    with tempfile.TemporaryDirectory() as folder:
        storage.write(f"{folder}/shards/photo", data)
        example = Example("0" * 64, "", "photo", 0, len(data), b"")
        embedder = Embedder(EmbeddingStore(folder), RecordStore(folder), BeamSettings())
        return embedder.features(encoder_of(backbone, weights), [example])[0]
