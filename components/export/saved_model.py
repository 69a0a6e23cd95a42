"""Writes the SavedModel: tf.Transform's graph, the backbone and the head behind one signature."""

from functools import partial
from typing import Any

from PIL import Image

from ..core.models.architectures import apply_architecture
from ..core.models.catalog import BACKBONES
from ..core.models.encoder import Encoder
from ..core.models.trained import TrainedModel
from ..core.models.views import View, joined, own_width
from ..core.models.weights import load_tensors
from ..core.photos.pixels import encoded
from ..core.runtime import frameworks
from ..core.store import storage, tfrecord
from ..core.store.tfrecord import field


def write_saved_model(model: TrainedModel, transform_fn: str, folder: str, filename_signature: bool) -> None:
    tf = frameworks.tensorflow()
    from ..core.photos.admission import within_limits

    module = tf.Module()
    module.preprocessing = tf.saved_model.load(transform_fn)
    embed, module.weights = _embedding(model.encoder, pools_patches=model.width > own_width(model.encoder.views))

    def to_images(files: Any) -> Any:
        unused = {"label": tf.zeros(0, tf.string), "moments": tf.zeros((0, 6))}
        return module.preprocessing.transform_fn({"image_bytes": files, **unused})["image"]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def serve(image_bytes: Any) -> dict[str, Any]:
        images = within_limits(image_bytes, model.encoder.picture.geometry, to_images)
        probabilities = tf.nn.softmax(model.logits(embed(images), tf))
        label_id = tf.argmax(probabilities, 1)
        return {
            "label": tf.gather(tf.constant(model.classes), label_id),
            "label_id": label_id,
            "probability": tf.reduce_max(probabilities, 1),
            "probabilities": probabilities,
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "filenames")], autograph=False)
    def from_files(filenames: Any) -> dict[str, Any]:
        return serve(tf.map_fn(tf.io.read_file, filenames))

    signatures = {"serving_default": serve} | ({"from_files": from_files} if filename_signature else {})
    tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    live = model.live_classes
    labels = [name if name in live else f"(unused id {number})" for number, name in enumerate(model.classes)]
    storage.write(f"{folder}/assets.extra/labels.txt", "".join(f"{name}\n" for name in labels).encode())
    storage.write(f"{folder}/assets.extra/tf_serving_warmup_requests", _warm_up_requests())


def _embedding(encoder: Encoder, pools_patches: bool) -> tuple[Any, list[Any]]:
    """A function from images to features, and its variables."""
    views = encoder.views
    backbones, variables = zip(*(_backbone(encoder, view, pools_patches) for view in views), strict=True)

    def embed(images: Any) -> Any:
        each = [view.features(backbone, images) for view, backbone in zip(views, backbones, strict=True)]
        return joined(views, each, frameworks.tensorflow().concat)

    return embed, [variable for of_view in variables for variable in of_view]


def _backbone(encoder: Encoder, view: View, pools_patches: bool) -> tuple[Any, list[Any]]:
    tf, size = frameworks.tensorflow(), encoder.picture.geometry.size
    if view.backbone not in BACKBONES:
        frameworks.keras("tensorflow")
        own = encoder.build(view)
        return partial(own, training=False), [variable.value for variable in own.variables]
    from ..core.models.on_tensorflow import TensorFlowLayers

    layers = TensorFlowLayers(load_tensors(view.backbone, view.weights), pools_patches)
    # Unlike `tf.function`, this traces only once, so the layers can make their variables as they go.
    apply = partial(apply_architecture, view.backbone, layers, view=view)
    return tf.compat.v1.wrap_function(apply, [tf.TensorSpec((None, size, size, 3))], "backbone"), layers.variables


def _warm_up_requests() -> bytes:
    """`PredictionLog` records for TensorFlow Serving, on a made-up image so that no user's photo ships."""
    tf = frameworks.tensorflow()
    image, pieces = encoded(Image.radial_gradient("L").convert("RGB"), "JPEG"), []
    for batch in (1, 4):
        tensor = tf.make_tensor_proto([image] * batch).SerializeToString()
        request = field(1, field(3, b"serving_default")) + field(2, field(1, b"image_bytes") + field(2, tensor))
        pieces += tfrecord.frame(field(6, field(1, request)))
    return b"".join(pieces)
