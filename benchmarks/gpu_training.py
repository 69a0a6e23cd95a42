"""Training speed on one accelerator: Photomill on JAX beside timm with a PyTorch DataLoader.

    python benchmarks/gpu_training.py PHOTOS [--photos 25600] [--backbones mobilenet_v2 resnet_50]

PHOTOS holds class folders of JPEGs, from which distinct crops are made. Every side trains at 224 px in bfloat16 with
AdamW, random crops and flips. `scratch` normalises by the batch. `fine_tune` keeps BatchNorm's
statistics on every side; it starts from the scratch run's weights, so it needs no download.

timm runs twice: `timm` with the usual loader, whose processes make float tensors, and `timm_uint8` with a loader
that sends bytes and scales them on the device. TensorFlow and Beam are not needed.
"""

import argparse
import hashlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from photomill.components.core.photos.picture import Geometry, Picture

TIMM_NAMES = {"mobilenet_v2": "mobilenetv2_100", "resnet_50": "resnet50", "resnet_18": "resnet18"}
STEP_ONLY_STEPS = 50


def make_photo(number: int, originals: list[Path], folder: Path) -> None:
    draw = random.Random(number)
    original = draw.choice(originals)
    image = Image.open(original).convert("RGB")
    width, height = image.size
    box = [draw.uniform(0, 0.1) * side for side in (width, height)] + [
        draw.uniform(0.9, 1) * side for side in (width, height)
    ]
    (folder / original.parent.name).mkdir(parents=True, exist_ok=True)
    image.resize(image.size, box=tuple(box)).save(folder / original.parent.name / f"{number}.jpg", quality=90)


def write_records(folder: Path) -> None:
    """The records that `photomill convert` would write, made without Beam."""
    from photomill.components.core.data.dataset import Example
    from photomill.components.core.runtime.parallel import chunks
    from photomill.components.core.store import formats, storage, tfrecord

    examples = []
    for number, files in enumerate(chunks(sorted(folder.glob("photos/*/*.jpg")), 1000)):
        photos = [(hashlib.sha256(data := file.read_bytes()).hexdigest(), file.parent.name, data) for file in files]
        pieces, offsets = tfrecord.shard(photos)
        storage.write(f"{folder}/shards/{number}.tfrecord", *pieces)
        for (identity, label, data), offset in zip(photos, offsets, strict=True):
            examples.append(Example(identity, label, f"{number}.tfrecord", offset, len(data), b""))
    formats.write_table(f"{folder}/train.parquet", Example, sorted(examples))


def time_photomill(backbone: str, mode: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    sys.modules["tensorflow"] = None  # Makes importing it fail.
    import jax
    import numpy as np
    from safetensors.numpy import save_file

    from photomill.components.core.data.dataset import Dataset
    from photomill.components.core.data.records import RecordStore
    from photomill.components.core.models.catalog import ModelSettings
    from photomill.components.core.models.encoder import Encoder
    from photomill.components.core.models.method import Method
    from photomill.components.core.runtime.cluster import Cluster
    from photomill.components.core.settings import AugmentSettings, TrainSettings
    from photomill.components.train.backend import Staged
    from photomill.components.train.jax_backend import JaxBackend
    from photomill.components.train.job import Job

    dataset = Dataset(str(folder), RecordStore(str(folder)))
    examples, weights = dataset.examples("train"), folder / f"{backbone}.safetensors"
    held_out = examples[: options.batch]
    classes = sorted({example.label for example in examples})
    picture = Picture.of(Geometry(size=options.size, canvas=options.size, resize="stretch"), "backbone")
    settings = TrainSettings(mode=mode, epochs=options.epochs, batch_size=options.batch, backend="jax")
    augment = AugmentSettings(crop=0.6, flip="horizontal", contrast=0.2, brightness=0.1)
    job = Job(
        dataset=dataset,
        embedder=None,
        encoder=Encoder(backbone=backbone, weights=str(weights), weights_identity="", picture=picture),
        method=Method(ModelSettings(backbone=backbone), settings, augment),
        cluster=Cluster(),
        output=f"{folder}/output-{backbone}-{mode}",
        classes=classes,
        train=examples,
        held_out=held_out,
        offsets=np.zeros(len(classes), np.float32),
    )

    class Watched(JaxBackend):
        def session(self, *arguments: Any) -> Any:
            self.last = super().session(*arguments)
            return self.last

    backend = Watched(Cluster(), settings)
    from photomill.components.train.stepwise import fit_network, photo_feed

    start = time.perf_counter()
    _, stage, tensors = fit_network(job, backend, None)
    elapsed, session = time.perf_counter() - start, backend.last
    save_file(tensors, weights)

    # The same steps with nothing kept in memory, as for a data set that does not fit.
    os.environ["PHOTOMILL_MEMORY_MB"] = "0"
    steps = range(STEP_ONLY_STEPS + 10)
    session.batches = Staged(photo_feed(job, backend).train_batch, backend.to_device, steps)
    session.train(steps[:10], lambda _: None)
    start = time.perf_counter()
    session.train(steps[10:], lambda _: None)
    streaming = round(STEP_ONLY_STEPS * options.batch / (time.perf_counter() - start))

    state, batch = session.state, backend.to_device(session.feed.train_batch(0))
    for steps in (3, STEP_ONLY_STEPS):
        start = time.perf_counter()
        for _ in range(steps):
            state, totals = session.step(state, batch)
        jax.block_until_ready(totals)
    return {
        "device": str(backend.device),
        "rate": stage.photos_per_second,
        "step_only": STEP_ONLY_STEPS * options.batch / (time.perf_counter() - start),
        "loss": [round(row["loss"], 3) for row in stage.history],
        "input_wait": stage.input_wait_seconds,
        "elapsed": elapsed,
        "streaming": streaming,
        "flops": stage.flops_per_photo,
    }


def time_timm(backbone: str, mode: str, folder: Path, options: argparse.Namespace, uint8: bool) -> dict[str, Any]:
    import timm
    import torch
    from torchvision import datasets, transforms

    start_up = time.perf_counter()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    floats = [transforms.ToTensor(), transforms.Normalize(114 / 255, 58 / 255)]
    steps = [transforms.RandomResizedCrop(options.size, (0.36, 1)), transforms.RandomHorizontalFlip()]
    steps += [transforms.PILToTensor()] if uint8 else floats
    photos = datasets.ImageFolder(folder / "photos", transforms.Compose(steps))
    # One pass over all epochs, so that the loader never drains between two.
    sampler = torch.utils.data.RandomSampler(photos, num_samples=len(photos) * options.timm_epochs)
    workers = max(1, len(os.sched_getaffinity(0)) - 1)
    loader = torch.utils.data.DataLoader(
        photos, options.batch, sampler=sampler, num_workers=workers, pin_memory=True, drop_last=True
    )
    model = timm.create_model(TIMM_NAMES[backbone], num_classes=len(photos.classes)).to(
        device, memory_format=torch.channels_last
    )
    weights = folder / f"{backbone}.pt"
    if mode == "fine_tune":
        model.load_state_dict(torch.load(weights))
        model.eval()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3 if mode == "scratch" else 1e-5, fused=True)

    def step(pixels: Any, labels: Any) -> Any:
        images = pixels.to(device, non_blocking=True).contiguous(memory_format=torch.channels_last)
        images = (images.float() - 114) / 58 if uint8 else images
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = torch.nn.functional.cross_entropy(model(images), labels.to(device, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    batch = [part.to(device) for part in torch.utils.data.default_collate([photos[at] for at in range(options.batch)])]
    for steps in (3, STEP_ONLY_STEPS):
        start = time.perf_counter()
        [step(*batch) for _ in range(steps)][-1].item()
    step_only = STEP_ONLY_STEPS * options.batch / (time.perf_counter() - start)
    batches = iter(loader)
    step(*next(batches)).item()
    start = time.perf_counter()
    losses = torch.stack([step(*batch) for batch in batches]).cpu()
    seconds = time.perf_counter() - start
    torch.save(model.state_dict(), weights)
    return {
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
        "rate": len(losses) * options.batch / seconds,
        "step_only": step_only,
        "loss": [round(part.mean().item(), 3) for part in losses.chunk(options.timm_epochs)],
        "elapsed": time.perf_counter() - start_up,
    }


SIDES = {
    "photomill": time_photomill,
    "timm": partial(time_timm, uint8=False),
    "timm_uint8": partial(time_timm, uint8=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--photos", type=int, default=25_600)
    parser.add_argument("--backbones", nargs="+", default=["mobilenet_v2", "resnet_50"], choices=TIMM_NAMES)
    parser.add_argument("--sides", nargs="+", default=list(SIDES), choices=SIDES)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--timm-epochs", type=int, default=3, help="its epochs are all alike, so fewer will do")
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        side, backbone, mode, folder = options.one
        print(json.dumps(SIDES[side](backbone, mode, Path(folder), options)))
        return

    with tempfile.TemporaryDirectory() as scratch:
        make = partial(make_photo, originals=sorted(options.source.glob("*/*.jpg")), folder=Path(scratch, "photos"))
        with ProcessPoolExecutor() as pool:
            list(pool.map(make, range(options.photos), chunksize=200))
        write_records(Path(scratch))
        for backbone, mode in itertools.product(options.backbones, ("scratch", "fine_tune")):
            rates = {}
            for side in options.sides:
                command = [sys.executable, *sys.argv, "--one", side, backbone, mode, scratch]
                result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
                rate = rates[side] = result.pop("rate")
                step_only = result.pop("step_only")
                ratio = (
                    f"; Photomill is {rates['photomill'] / rate:.2f}x"
                    if side != "photomill" and "photomill" in rates
                    else ""
                )
                speed = f"{rate:,.0f} photos/s, {rate / step_only:.0%} of the step alone ({step_only:,.0f}/s)"
                print(f"{backbone} {mode} {side}: {speed}{ratio} {result}", flush=True)


if __name__ == "__main__":
    main()
