"""Runs Photomill as its users do, and reads what it leaves."""

import csv
import json
import socket
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import psutil

from photomill.components.core.runtime import frameworks
from photomill.components.core.store import formats, storage
from photomill.pipeline import runner
from photomill.pipeline.config import load_config

PHOTOMILL = str(Path(sys.executable).with_name("photomill"))


def run(images, workdir, *settings, day=None, **options):
    config = load_config(None, settings, images=images, workdir=workdir)
    return runner.run(config, day and date.fromisoformat(day), **options)


def arguments(images, workdir, *settings):
    return ["--images", str(images), "--workdir", str(workdir), *(f"--set={setting}" for setting in settings)]


def cli(*words, code=0, **options):
    done = subprocess.run([PHOTOMILL, *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done


def start(*words, **options):
    command = [PHOTOMILL, *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def result_of(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return json.loads(out), err


def read_json(location):
    return json.loads(storage.read(location))


def index(result):
    return list(csv.DictReader(storage.read(result["index"]).decode().splitlines()))


def predictions(result):
    return list(csv.DictReader(storage.read(result["predictions"]).decode().splitlines()))


def report_of(result, step):
    """What a step said in its manifest."""
    workdir = result["index"].partition("/steps/")[0]
    key = read_json(f"{workdir}/runs/{result['run']}/run.json")["steps"][step]["key"]
    return read_json(f"{workdir}/steps/{step}/{key}/manifest.json")["report"]


def serve(saved_model, files):
    tf = frameworks.tensorflow()
    answer = tf.saved_model.load(str(saved_model)).signatures["serving_default"](image_bytes=tf.constant(files))
    return {name: tensor.numpy() for name, tensor in answer.items()}


def served_accuracy(result):
    rows = [row for row in index(result) if row["split"] == "test" and row["status"] == "accepted"]
    labels = serve(result["saved_model"], [Path(row["source"]).read_bytes() for row in rows])["label"]
    return sum(label.decode() == row["label"] for label, row in zip(labels, rows, strict=True)) / len(rows)


def records_in(shards):
    """(id, label, image) of every record, as plain TensorFlow reads them."""
    tf = frameworks.tensorflow()
    examples = (
        tf.train.Example.FromString(record.numpy()).features.feature for record in tf.data.TFRecordDataset(shards)
    )
    values = (
        [example[f"image/{key}"].bytes_list.value[0] for key in ("id", "label", "encoded")] for example in examples
    )
    return [(identity.decode(), label.decode(), image) for identity, label, image in values]


def embedded_ids(workdir):
    segments = Path(workdir).glob("embeddings/*/*.npz")
    return [
        identity for segment in segments for identity in formats.unpack_ids(formats.read_arrays(str(segment))["ids"])
    ]


def versions(workdir):
    return sorted(int(path.name) for path in Path(workdir, "serving").glob("[0-9]*"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=300, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
