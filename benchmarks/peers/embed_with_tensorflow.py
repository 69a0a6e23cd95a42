"""Embeds a folder with Photomill's own Keras model as a TensorFlow graph: `BACKBONE PHOTOS`."""

import sys
from pathlib import Path

import tensorflow as tf

from photomill.components.core.models.on_keras import build_backbone
from photomill.components.core.models.weights import load_tensors

model = build_backbone(sys.argv[1], 224, load_tensors(sys.argv[1], None)).model
files = tf.data.Dataset.from_tensor_slices(sorted(map(str, Path(sys.argv[2]).glob("*/*.jpg"))))
photos = files.map(lambda name: tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(name), 3), (224, 224)) / 58 - 2)
forward = tf.function(model, [tf.TensorSpec((None, 224, 224, 3))], autograph=False)
print(sum(len(forward(batch)) for batch in photos.batch(8).prefetch(2)))
