"""A published model in a process that has nothing but TensorFlow."""

import json
import subprocess
import sys

from PIL import Image

from tests.components.test_served_limits import blank_png
from tests.pictures import encode

ALONE = """
import json, sys
import tensorflow as tf
sys.modules.update(dict.fromkeys(["photomill", "keras", "tf_keras", "tensorflow_transform"]))
model = tf.saved_model.load(sys.argv[1])
answer = model.signatures["serving_default"](image_bytes=tf.stack([tf.io.read_file(name) for name in sys.argv[2:]]))
shapes = {name: (value.dtype.name, list(value.shape)) for name, value in answer.items()}
print(json.dumps([list(model.signatures), shapes, [label.decode() for label in answer["label"].numpy()]]))
"""
PEAK = """
import json, sys
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
answers = [len(serve(image_bytes=tf.constant([open(name, "rb").read()] * 3))["label"]) for name in sys.argv[2:]]
print(json.dumps([answers, int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024]))
"""


def test_it_loads_with_tensorflow_alone(finished, photos):
    files = [photos / "red/0-0.jpg", photos / "blue/0-0.jpg"]
    output = subprocess.run(
        [sys.executable, "-c", ALONE, finished[1]["saved_model"], *files], capture_output=True, check=True
    )
    assert json.loads(output.stdout) == [
        ["serving_default"],
        {
            "label": ["string", [2]],
            "label_id": ["int64", [2]],
            "probability": ["float32", [2]],
            "probabilities": ["float32", [2, 3]],
        },
        ["red", "blue"],
    ]


def many_frames(side, frames):
    one = encode(Image.new("P", (side, side)), "GIF")
    return one[:-1] + one[one.index(b",\0\0\0\0") : -1] * frames + b";"


def test_the_largest_files_that_it_accepts_take_under_2_gb(finished, tmp_path):
    files = {
        "alpha.png": blank_png(7200, 7200, has_alpha=True),
        "strip.png": blank_png(18_700, 639, has_alpha=True),
        "frames.gif": many_frames(3000, 300),
        "baseline.jpg": encode(Image.new("L", (15_800, 15_800))),
        "progressive.jpg": encode(Image.new("CMYK", (7200, 7200)), progressive=True),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-c", PEAK, finished[1]["saved_model"], *(tmp_path / name for name in files)]
    answers, peak = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert answers == [3] * len(files)
    assert peak < 2 * 10**9
