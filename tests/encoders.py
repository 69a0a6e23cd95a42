"""Features of a file, through the same path that embeds photos."""

import tempfile

from photomill.components.core.data.dataset import Example
from photomill.components.core.data.records import RecordStore
from photomill.components.core.models.catalog import ModelSettings
from photomill.components.core.models.embeddings import Embeddings
from photomill.components.core.models.encoder import Encoder
from photomill.components.core.photos.picture import Picture
from photomill.components.core.settings import ImageSettings
from photomill.components.core.store import storage
from photomill.components.transform import FIXED_STATISTICS


def encoder_of(backbone, weights=None):
    mean, std = FIXED_STATISTICS["backbone"]
    picture = Picture(geometry=ModelSettings(backbone=backbone).geometry(ImageSettings()), mean=mean, std=std)
    return Encoder(backbone=backbone, weights=weights, weights_identity=str(weights), picture=picture)


def features_of(backbone, data, weights=None):
    with tempfile.TemporaryDirectory() as folder:
        storage.write(f"{folder}/shards/photo", data)
        example = Example("0" * 64, "", "photo", 0, len(data), b"")
        return Embeddings(folder, RecordStore(folder)).of(encoder_of(backbone, weights), [example]).features[0]
