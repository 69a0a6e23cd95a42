"""Analyses the training split with tf.Transform, and builds the served model's preprocessing graph."""

import functools
import tempfile
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..core.data.dataset import Dataset, Example
from ..core.data.reports import TransformReport
from ..core.photos.picture import FIXED_STATISTICS, Geometry, Picture, Standardization
from ..core.photos.pixels import standardize
from ..core.runtime import frameworks
from ..core.runtime.beam_jobs import beam_pipeline
from ..core.settings import BeamSettings
from ..core.store import storage

BATCH_ROWS = 50_000


def transform(
    dataset: Dataset, output: str, classes: Sequence[str], geometry: Geometry, standardization: Standardization
) -> TransformReport:
    """Write `output/transform_fn`. `classes` gives the ids, because tf.Transform's order by frequency would shift."""
    tft, tf = frameworks.tensorflow_transform(), frameworks.tensorflow()
    with tempfile.TemporaryDirectory(prefix="photomill-") as scratch:
        # The analysis reads 30 bytes per photo, so it stays on this machine whatever runner converts them.
        with beam_pipeline(BeamSettings()) as pipeline, tft.beam.Context(temp_dir=f"{scratch}/temp"):
            summaries = _summaries(pipeline, dataset.examples("train"), f"{scratch}/summaries.arrow")
            transform_fn = summaries | tft.beam.AnalyzeDataset(_preprocessing(classes, geometry, standardization))
            _ = transform_fn | tft.beam.WriteTransformFn(f"{scratch}/output")
        nothing = {"image_bytes": tf.zeros(0, tf.string), "label": tf.zeros(1, tf.string), "moments": tf.zeros((1, 6))}
        learned = tf.saved_model.load(f"{scratch}/output/transform_fn").transform_fn(nothing)
        storage.copy_folder(f"{scratch}/output", output)

    mean, std = (learned[name][0].numpy().tolist() for name in ("channel_mean", "channel_std"))
    picture = Picture.of(geometry, standardization, mean, std)
    counts = learned["class_counts"][0].numpy().tolist()
    return TransformReport(classes=list(classes), counts=counts, channel_mean=mean, channel_std=std, picture=picture)


def _summaries(pipeline: Any, examples: list[Example], file: str) -> tuple[Any, Any]:
    """Each photo's label and channel moments. They give the same statistics as its pixels, without decoding."""
    from tfx_bsl.public import tfxio

    tft, tf = frameworks.tensorflow_transform(), frameworks.tensorflow()

    def lists(values: Any, width: int) -> Any:
        return pa.LargeListArray.from_arrays(np.arange(len(examples) + 1) * width, values)

    files = lists(pa.array([b""] * len(examples), pa.large_binary()), 1)
    labels = lists(pa.array([example.label.encode() for example in examples], pa.large_binary()), 1)
    moments = lists(np.frombuffer(b"".join(example.moments for example in examples), np.float32), 6)
    table = pa.table({"image_bytes": files, "label": labels, "moments": moments})
    text = tf.io.FixedLenFeature([], tf.string)
    features = {"image_bytes": text, "label": text, "moments": tf.io.FixedLenFeature([6], tf.float32)}
    schema = tft.DatasetMetadata.from_feature_spec(features).schema
    adapter = tfxio.TFExampleBeamRecord("inmem", ["photomill"], schema).TensorAdapterConfig()
    # Through a file, since Beam would compress whatever it is handed, several times over.
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, BATCH_ROWS)
    return pipeline | beam.Create([file], reshuffle=False) | beam.FlatMap(pa.ipc.open_stream), adapter


def _preprocessing(classes: Sequence[str], geometry: Geometry, standardization: Standardization) -> Any:
    # Beam pickles this function, so it holds nothing but plain values.
    def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
        tft, tf = frameworks.tensorflow_transform(), frameworks.tensorflow()
        is_class = inputs["label"][:, None] == tf.constant(classes)
        labels, counts = tft.count_per_key(inputs["label"])
        counts = tf.reduce_sum(tf.cast(labels[:, None] == tf.constant(classes), tf.int64) * counts[:, None], 0)
        sums = tft.sum(tf.cast(inputs["moments"], tf.float64), reduce_instance_dims=False)
        mean, square = tf.split(tf.cast(sums / tf.cast(tf.reduce_sum(counts), tf.float64), tf.float32), 2)
        std = tf.sqrt(tf.maximum(square - mean**2, 255.0**-2))
        centre, scale = FIXED_STATISTICS.get(standardization, (mean, std))

        def per_row(value: Any) -> Any:
            return tf.repeat(value[None], tf.shape(inputs["label"])[0], 0)

        return {
            "image": standardize(_decoder(geometry)(inputs["image_bytes"]), centre, scale, tf.experimental.numpy),
            "label_id": tf.where(tf.reduce_any(is_class, 1), tf.argmax(is_class, 1), -1),
            "class_counts": per_row(counts),
            "channel_mean": per_row(mean),
            "channel_std": per_row(std),
        }

    return preprocessing_fn


@functools.cache
def _decoder(geometry: Geometry) -> Any:
    """tf.Transform traces the preprocessing several times. As a function of their own, the decoders are traced once."""
    tf = frameworks.tensorflow()
    from ..core.photos.graph import to_pixels

    return tf.function(lambda files: to_pixels(files, geometry), [tf.TensorSpec([None], tf.string)], autograph=False)
