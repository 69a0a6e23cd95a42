import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from photomill.components.core.data.ledger import Ledger
from photomill.components.core.data.outcome_table import OutcomeTable
from photomill.components.core.models.embedding_store import EmbeddingStore
from photomill.components.core.models.trained import TrainedModel
from photomill.components.core.runtime import frameworks
from photomill.components.core.runtime.errors import PhotomillError
from photomill.components.core.serving.predictor import Predictor
from photomill.components.predict import predict
from photomill.components.publish.evidence import Witness
from tests import chain
from tests.components.core.photos.test_formats import heic
from tests.pictures import encode, scene, scene_image


def test_the_figures_are_the_exported_models(done):
    photos, scores = [photo for photo in done.index() if photo.split == "test"], done.scores
    answer = chain.serve(done.saved_model, [photo.original() for photo in photos])
    truth = [list(scores.per_class).index(photo.label) for photo in photos]
    assert scores.test_accuracy == (answer["label_id"] == truth).mean() > 0.9
    table = OutcomeTable.load(done.output("evaluate"))
    losses = table.outcomes["loss"][[table.ids.index(photo.id) for photo in photos]]
    assert losses == pytest.approx(-np.log(answer["probabilities"][range(len(photos)), truth]), abs=1e-3)


def test_only_the_embed_step_runs_the_backbone(done):
    assert done.embedded.new == done.embedder.new == 180


def test_tensorflow_can_fuse_its_layers(photos, work, scored, tiny_weights, tmp_path):
    """One op that fails shape inference anywhere in the graph would silently cost a third of the speed."""
    # With biases of zero there would be nothing to fuse.
    tensors = load_file(tiny_weights)
    save_file({name: tensor + 0.01 for name, tensor in tensors.items()}, tmp_path / "biased.safetensors")
    scored(photos, tmp_path / "biased.safetensors")()
    from tensorflow.python.eager.context import collect_graphs

    with collect_graphs() as graphs:
        chain.serve(work.saved_model, [scene(0)])
    convolutions = {node.op for graph in graphs for node in graph.node if "Conv2D" in node.op}
    assert convolutions == {"_FusedConv2D"}


def test_warm_up_requests_are_ones_that_the_model_answers(done):
    tf, folder = frameworks.tensorflow(), done.saved_model
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    records = tf.data.TFRecordDataset(f"{folder}/assets.extra/tf_serving_warmup_requests")
    requests = [PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
    assert {request.model_spec.signature_name for request in requests} == {"serving_default"}
    assert [
        len(chain.serve(folder, tf.make_ndarray(request.inputs["image_bytes"]))["label"]) for request in requests
    ] == [1, 4]


def test_a_predict_request_with_base64_bytes(done, photos):
    """No registry has the server, so this follows its `util/json_tensor.cc` and runs a session as it does."""
    tf = frameworks.tensorflow()
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    files = [(photos / name).read_bytes() for name in ("red/0-0.jpg", "blue/0-0.jpg")]
    body = json.dumps({"instances": [{"b64": base64.b64encode(file).decode()} for file in files]})
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], done.saved_model)
        signature = graph.signature_def["serving_default"]
        assert signature.method_name == "tensorflow/serving/predict"
        # A bare list of instances needs a single input, and `b64` needs it to be a string with only a batch axis.
        ((name, wanted),) = signature.inputs.items()
        assert (wanted.dtype, [axis.size for axis in wanted.tensor_shape.dim]) == (tf.string.as_datatype_enum, [-1])
        values = [base64.b64decode(instance["b64"]) for instance in json.loads(body)["instances"]]
        request = PredictRequest.FromString(
            PredictRequest(inputs={name: tf.make_tensor_proto(values)}).SerializeToString()
        )
        fetches = {key: output.name for key, output in signature.outputs.items()}
        answer = session.run(fetches, {wanted.name: tf.make_ndarray(request.inputs[name])})
        operations = {operation.type for operation in session.graph.get_operations()}
    operations |= {node.op for function in graph.graph_def.library.function for node in function.node_def}

    # Rows need every output to start with the batch axis. A name ending in `_bytes` would come back as base64.
    assert {key: (len(value), key.endswith("_bytes")) for key, value in answer.items()} == dict.fromkeys(
        ("label", "label_id", "probability", "probabilities"), (2, False)
    )
    assert [label.decode() for label in answer["label"]] == ["red", "blue"]
    # The server has no Python.
    assert not [operation for operation in operations if "PyFunc" in operation]


def scale_head(monkeypatch, factor):
    """Stands for a fault in the code that writes the model."""
    right = TrainedModel.logits
    monkeypatch.setattr(
        TrainedModel, "logits", lambda model, x, ops=np: right(model, x, ops) * (1 if ops is np else factor)
    )


def test_an_export_that_disagrees_is_not_finished(photos, work, scored, monkeypatch):
    scale_head(monkeypatch, 1.2)
    with pytest.raises(PhotomillError, match="exported model disagrees"):
        scored(photos)()
    assert not Path(work.output("export")).exists()


def test_file_names_are_taken_only_on_request(photos, work, scored):
    scored(photos)(filename_signature=True)
    tf = frameworks.tensorflow()
    model = tf.saved_model.load(work.saved_model)
    assert model.signatures["from_files"](filenames=tf.constant([str(photos / "green/0-0.jpg")]))["label"] == [b"green"]


def test_predict_reads_every_format_and_names_what_it_cannot(done, tmp_path):
    files = {
        "a.heic": heic(scene_image(1, colour="red")),
        "b.tif": encode(scene_image(2, colour="green"), "TIFF"),
        "c.jpg": encode(scene_image(3, colour="blue"), "WEBP"),
        "d.jpg": scene(4)[:700],
        "e.txt": b"notes",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    rows = predict(done.saved_model, [str(tmp_path)])
    assert [row.label or row.error for row in rows] == ["red", "green", "blue", "the JPEG is truncated"]


def test_a_predictor_answers_in_order_and_fails_a_bad_photo_alone(done):
    predictor = Predictor(done.saved_model)
    red, bad, blue = predictor.probabilities([scene(1, colour="red"), b"<html>", scene(1, colour="blue")])
    assert [predictor.classes[row.argmax()] for row in (red, blue)] == ["red", "blue"]
    assert str(bad) == "it is an HTML page, not an image"


def test_a_witness_says_the_same_with_and_without_stored_embeddings(done, tmp_path):
    examples = done.dataset.examples("test")
    photos = Ledger.unjudged(*zip(*((one.id, one.label, "") for one in examples), strict=True))
    stores = done.embedder.store, EmbeddingStore(str(tmp_path))
    stored, afresh = (Witness(done.saved_model, {}, done.dataset, store).answers(photos, examples) for store in stores)
    stored, afresh = stored.beside(afresh)
    assert len(stored) == len(examples)
    assert stored.suspicion == pytest.approx(afresh.suspicion, abs=1e-4)


def test_predict_gives_the_same_with_and_without_the_backbones_weights(done, photos, tmp_path):
    model = shutil.copytree(done.saved_model, tmp_path / "model")
    quick = predict(str(model), [str(photos / "red")])
    description = model / "assets.extra/photomill/model.json"
    description.write_text(description.read_text().replace("model.safetensors", "gone.safetensors"))
    served = predict(str(model), [str(photos / "red")])
    assert [row[:2] for row in quick] == [row[:2] for row in served]
    assert [row.probability for row in quick] == pytest.approx([row.probability for row in served], abs=1e-4)


@pytest.fixture
def re_encoded(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for seed, colour in enumerate(["red", "green"] * 50):
        (tmp_path / "in" / colour).mkdir(parents=True, exist_ok=True)
        image = scene_image(seed, colour=colour)
        photo = (
            encode(image, "WEBP", exif=exif)
            if seed % 3
            else encode(image.convert("CMYK" if seed % 2 else "RGB"), exif=exif)
        )
        (tmp_path / "in" / colour / f"{seed}.jpg").write_bytes(photo)
    return tmp_path / "in"


def test_the_figures_hold_for_photos_that_conversion_re_encodes(re_encoded, work, scored):
    # Some of the test photos were stored for training, with loss.
    work.split(re_encoded, test=15)
    assert scored(re_encoded, test=30)().largest_difference < 1e-4


def test_re_encoded_photos_are_checked_as_strictly_as_others(re_encoded, scored, monkeypatch):
    scale_head(monkeypatch, 1.1)
    with pytest.raises(PhotomillError, match="3% is allowed"):
        scored(re_encoded, test=30)()
