"""The rows of `make bench`. Each comparison prepares its inputs, and then times its sides."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import requests
from photo_sets import CAMERA, groups, originals, photo_set

from photomill.components.core.photos.picture import LEAST_DECODED_SIDE, reduction
from photomill.components.core.store.keys import digest
from photomill.pipeline.launchers.processes import child

HERE = Path(__file__).resolve().parent
SCRATCH, PEERS = HERE.parent / "build/bench", HERE / "peers"
WORK, OUTPUT = SCRATCH / "work", SCRATCH / "output"
PHOTOMILL, PEER_PYTHON = Path(sys.executable).with_name("photomill"), HERE.parent / ".venv-peers/bin/python"
MOBILENET, BACKBONES = "model.backbone=mobilenet_v2", ("mobilenet_v2", "dinov2_small")


class Row(NamedTuple):
    work: str
    ours: list[float]
    peer: str = ""
    theirs: Sequence[float] = ()


class Bench(NamedTuple):
    source: Path
    repeats: int

    def photos(self, number: int, from_camera: bool = False) -> Path:
        name = f"{number}-{digest(str(self.source), from_camera)[:8]}"
        return photo_set(self.source, SCRATCH / name, number, from_camera)

    def in_turns(self, inputs: Path | None, *sides: Callable[[], float]) -> list[list[float]]:
        """Each side's seconds. Each starts with `inputs` in the page cache, and with nothing left to flush."""
        seconds: list[list[float]] = [[] for _ in sides]
        for _ in range(self.repeats):
            for side, found in zip(sides, seconds, strict=True):
                for file in inputs.rglob("*.jpg") if inputs else ():
                    file.read_bytes()
                os.sync()
                found.append(side())
        return seconds


class Timed(NamedTuple):
    seconds: float
    output: str


def timed(*command: Any, fresh: Path | None = None, environment: dict[str, str] | None = None) -> Timed:
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=os.environ | (environment or {}))
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Timed(time.perf_counter() - start, done.stdout)


def photomill(command: str, photos: Any, *settings: str, cold: bool = True, **options: Any) -> Timed:
    arguments = [f"--images={photos}", f"--workdir={WORK}", *(f"--set={setting}" for setting in settings), "--json"]
    return timed(PHOTOMILL, *command.split(), *arguments, fresh=WORK if cold else None, **options)


def peer(script: str, *arguments: Any, **options: Any) -> Timed:
    return timed(PEER_PYTHON, PEERS / script, *arguments, **options)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def convert(bench: Bench) -> Iterator[Row]:
    photos = bench.photos(15_000)
    ours, theirs, bare = bench.in_turns(
        photos,
        lambda: photomill("split", photos).seconds,
        lambda: peer("convert_with_img2dataset.py", photos, OUTPUT, fresh=OUTPUT).seconds,
        lambda: timed(sys.executable, PEERS / "pillow_decode.py", photos).seconds,
    )
    yield Row("Convert and split 15,000 photos", ours, "img2dataset", theirs)
    yield Row("The same", ours, "A bare Pillow decode", bare)


def camera(bench: Bench) -> Iterator[Row]:
    photos, side = bench.photos(200, from_camera=True), min(CAMERA) // reduction(*CAMERA, LEAST_DECODED_SIDE)
    ours, theirs = bench.in_turns(
        photos,
        lambda: photomill("convert", photos).seconds,
        lambda: peer("convert_with_img2dataset.py", photos, OUTPUT, side, fresh=OUTPUT).seconds,
    )
    yield Row("Convert 200 photos of 12 megapixels", ours, "img2dataset", theirs)


def chain(bench: Bench) -> Iterator[Row]:
    photos, results, scores = bench.photos(3_700), [], []

    def run() -> float:
        # One split's accuracy is off by two points as often as not, so each repeat has another.
        seconds, output = photomill("run", photos, MOBILENET, groups(len(results)))
        results.append(json.loads(output))
        return seconds

    def refit() -> float:
        seconds, output = peer("plain_keras.py", "train", results[-1]["index"], OUTPUT, fresh=OUTPUT)
        scores.append(float(output.split()[-1]))
        return seconds

    ours, theirs = bench.in_turns(photos, run, refit)
    accuracy, plain = mean(result["accuracy"] for result in results), mean(scores)
    work = f"3,700 photos to a SavedModel, `mobilenet_v2`: {accuracy:.1%}"
    yield Row(work, ours, f"Plain Keras: {plain:.1%}", theirs)


def next_day(bench: Bench) -> Iterator[Row]:
    days = SCRATCH / "days"
    shutil.rmtree(days, ignore_errors=True)
    for number, file in enumerate(originals(bench.photos(3_700))):
        folder = days / ("2026-01-01" if number % 21 else "2026-01-02") / file.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file.name).hardlink_to(file)
    cold, ours, again = bench.in_turns(
        days,
        lambda: photomill("run --date=2026-01-01", days / "{date}", groups()).seconds,
        *[lambda: photomill("run --date=2026-01-02", days / "{date}", groups(), cold=False).seconds] * 2,
    )
    yield Row("The next day, with 5% more photos, defaults", ours, "Its own cold run of 3,523", cold)
    yield Row("An unchanged rerun", again)


def start_up(bench: Bench) -> Iterator[Row]:
    # Airflow's DAG processor has imported this much before it forks to parse a file.
    parse = "import airflow.dag_processing.processor, runpy, sys, time; start = time.perf_counter()"
    parse += "; runpy.run_path(sys.argv[1]); print(time.perf_counter() - start)"
    words, home = (sys.executable, "-c", parse, HERE.parent / "dags/photomill_dags.py"), {"AIRFLOW_HOME": str(OUTPUT)}
    helps, parses = bench.in_turns(
        None,
        lambda: timed(PHOTOMILL, "--help").seconds,
        lambda: float(timed(*words, environment=home).output.split()[-1]),
    )
    yield Row("`--help`", helps)
    yield Row("Parsing the DAG, after Airflow's own import", parses)


def embedding(bench: Bench) -> Iterator[Row]:
    for backbone, number in zip(BACKBONES, (3_700, 1_000), strict=True):
        photos, setting = bench.photos(number), f"model.backbone={backbone}"

        def train(photos: Path = photos, setting: str = setting) -> float:
            photomill("transform", photos, setting)
            return photomill("train", photos, setting, cold=False).seconds

        graph = (sys.executable, PEERS / "embed_with_tensorflow.py", backbone, photos)
        ours, theirs = bench.in_turns(photos, train, lambda graph=graph: timed(*graph).seconds)
        yield Row(
            f"Embed {number:,} photos and fit the head, `{backbone}`",
            ours,
            "Embedding alone, as a TensorFlow graph",
            theirs,
        )


def serving(bench: Bench) -> Iterator[Row]:
    for backbone, number in zip(BACKBONES, (1_000, 300), strict=True):
        photos = bench.photos(number)
        model = json.loads(photomill("export", photos, f"model.backbone={backbone}").output)["saved_model"]
        peer("plain_keras.py", "export", backbone, OUTPUT, fresh=OUTPUT)
        for batch in (1, 32):
            sides = [
                lambda words=(which, photos, batch): float(peer("serve.py", *words).output) for which in (model, OUTPUT)
            ]
            ours, theirs = bench.in_turns(None, *sides)
            yield Row(f"100 photos at batch {batch}, `{backbone}`", ours, "A plain Keras export", theirs)
        commands = [
            (PHOTOMILL, "predict", photos, f"--model={model}", "--json"),
            (PEER_PYTHON, PEERS / "serve.py", OUTPUT, photos),
        ]
        ours, theirs = bench.in_turns(photos, *(lambda words=words: timed(*words).seconds for words in commands))
        yield Row(f"`predict` on {number:,} photos, `{backbone}`", ours, "A script on that export", theirs)


def airflow(bench: Bench) -> Iterator[Row]:
    photos, port = bench.photos(1_000), free_port()
    shutil.rmtree(OUTPUT, ignore_errors=True)
    command = [PHOTOMILL, "airflow", f"--images={photos}", f"--workdir={WORK}", f"--home={OUTPUT}", f"--port={port}"]
    command += [f"--set={MOBILENET}", "--set=airflow.schedule=null"]
    with child([*map(str, command)], {}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        password = next(found[1] for line in server.stdout or () if (found := re.search(r"password (\S+)", line)))
        login = requests.post(f"http://127.0.0.1:{port}/auth/token", json={"username": "admin", "password": password})
        runs = f"http://127.0.0.1:{port}/api/v2/dags/photomill/dagRuns"
        headers = {"Authorization": f"Bearer {login.json()['access_token']}"}

        def trigger() -> float:
            shutil.rmtree(WORK, ignore_errors=True)
            run = requests.post(runs, json={"logical_date": None}, headers=headers).json()
            while run["state"] != "success":
                if run["state"] == "failed":
                    raise SystemExit(f"The DAG failed. Its logs are in {OUTPUT}.")
                time.sleep(2)
                run = requests.get(f"{runs}/{run['dag_run_id']}", headers=headers).json()
            return (datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["queued_at"])).total_seconds()

        (ours,) = bench.in_turns(photos, trigger)
    # Once Airflow has stopped, since it keeps a part of the machine busy even when idle.
    (theirs,) = bench.in_turns(photos, lambda: photomill("run", photos, MOBILENET).seconds)
    yield Row("1,000 photos through Airflow, `mobilenet_v2`", ours, "The CLI", theirs)


def latency(bench: Bench) -> Iterator[Row]:
    photos, port = bench.photos(15_000), free_port()
    with child([sys.executable, f"{HERE}/slow_store.py", str(photos), str(port)], {}, stdout=subprocess.PIPE) as store:
        next(iter(store.stdout or ()))
        emulator = {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}"}
        ours, theirs = bench.in_turns(
            photos,
            lambda: photomill("convert", f"gs://photos/{photos.name}", environment=emulator).seconds,
            lambda: photomill("convert", photos).seconds,
        )
    yield Row("Convert 15,000 photos from a store with 50 ms latency", ours, "From local disk", theirs)


COMPARISONS = {
    comparison.__name__: comparison
    for comparison in (convert, chain, camera, next_day, start_up, embedding, serving, airflow, latency)
}
