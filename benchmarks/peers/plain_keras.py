"""What one would write with Keras alone.

plain_keras.py train INDEX_CSV OUTPUT   8 epochs on a frozen MobileNetV2; prints the test accuracy
plain_keras.py export BACKBONE OUTPUT   an untrained head on mobilenet_v2 or dinov2_small, to time serving
"""

import csv
import sys

import keras
import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

SIZE, MEAN, STD = 224, np.float32([0.485, 0.456, 0.406]) * 255, np.float32([0.229, 0.224, 0.225]) * 255


def mobilenet_v2() -> keras.Model:
    """Keras's own model with timm's weights, which expect padding on both sides."""
    tensors = load_file(hf_hub_download("timm/mobilenetv2_100.ra_in1k", "model.safetensors"))
    model = keras.applications.MobileNetV2((None, None, 3), include_top=False, weights=None, pooling="avg")
    modules = {name.rpartition(".")[0] for name in tensors}
    blocks = sorted({".".join(name.split(".")[:3]) for name in modules if name.startswith("blocks")})
    pairs = [("conv_stem", "bn1")]
    for block in blocks:
        convolutions = ("conv_pw", "conv_dw", "conv_pwl") if f"{block}.conv_pwl" in modules else ("conv_dw", "conv_pw")
        pairs += [(f"{block}.{name}", f"{block}.bn{number}") for number, name in enumerate(convolutions, 1)]
    names = [name for pair in [*pairs, ("conv_head", "bn2")] for name in pair]
    for layer, name in zip([layer for layer in model.layers if layer.weights], names, strict=True):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.epsilon = 1e-5
            layer.set_weights([tensors[f"{name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")])
        else:
            layer.set_weights([tensors[f"{name}.weight"].transpose((2, 3, 0, 1) if "dw" in name else (2, 3, 1, 0))])
    for layer in model.layers:
        if isinstance(layer, keras.layers.ZeroPadding2D):
            layer.padding = ((1, 1), (1, 1))
    model.get_layer("Conv1").padding = "valid"
    return keras.Sequential([keras.Input((SIZE, SIZE, 3)), keras.layers.ZeroPadding2D(1), model])


def dinov2_small() -> keras.Model:
    import keras_hub

    images = keras.Input((SIZE, SIZE, 3))
    backbone = keras_hub.models.Backbone.from_preset("hf://facebook/dinov2-small", image_shape=(SIZE, SIZE, 3))
    return keras.Model(images, backbone({"images": images})[:, 0])


def classifier(backbone: keras.Model, classes: int) -> keras.Model:
    backbone.trainable = False
    return keras.Sequential([keras.Input((SIZE, SIZE, 3)), backbone, keras.layers.Dense(classes, "softmax")])


def prepare(data: tf.Tensor) -> tf.Tensor:
    return (tf.image.resize(tf.io.decode_jpeg(data, 3), (SIZE, SIZE)) - MEAN) / STD


def export(model: keras.Model, output: str) -> None:
    def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": model(tf.map_fn(prepare, image_bytes, fn_output_signature=tf.float32))}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None], tf.string, "image_bytes")])
    archive.write_out(output, verbose=False)


def train(index: str, output: str) -> None:
    with open(index, newline="") as file:  # noqa: PTH123
        rows = [row for row in csv.DictReader(file) if row["status"] == "accepted"]
    classes = sorted({row["label"] for row in rows})

    def photos(split: str) -> tf.data.Dataset:
        chosen = [(row["source"], classes.index(row["label"])) for row in rows if row["split"] == split]
        files = tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*chosen, strict=True))))
        decoded = files.map(lambda name, label: (prepare(tf.io.read_file(name)), label), tf.data.AUTOTUNE).cache()
        return (decoded.shuffle(len(chosen)) if split == "train" else decoded).batch(32).prefetch(2)

    model = classifier(mobilenet_v2(), len(classes))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=False)
    model.fit(photos("train"), validation_data=photos("eval"), epochs=8, verbose=0)
    accuracy = model.evaluate(photos("test"), verbose=0)[1]
    export(model, output)
    print(accuracy)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    if sys.argv[1] == "train":
        train(*sys.argv[2:])
    else:
        export(classifier({"mobilenet_v2": mobilenet_v2, "dinov2_small": dinov2_small}[sys.argv[2]](), 5), sys.argv[3])
