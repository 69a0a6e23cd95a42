"""Starts a run's training: in this process, or as a group of processes that is restarted when one dies."""

import os
import sys
import uuid
from typing import TYPE_CHECKING, Any

from ..components import cluster, progress, storage
from ..components.devices import choose_backend
from ..components.digests import digest
from ..components.errors import PhotomillError
from ..components.models.encoder import Encoder
from ..components.models.weights import weights_identity
from ..components.photos.picture import Picture
from ..components.progress import log
from ..components.served import TRAINED_FOLDER, description
from ..components.user_code import source_digest
from .config import Config
from .launchers.local import run_group, run_here
from .launchers.outcome import error_of, train_with_retries
from .runs import Run, load_record

if TYPE_CHECKING:
    from ..components.train.update import Earlier

# Set for a process that was started only to train. It names the launch.
LAUNCH = "PHOTOMILL_LAUNCH"


def recipe(run: Run) -> str:
    """Digest of the data and the settings, whatever weights the training starts from."""
    config = run.config
    # Turning `incremental` off must not reuse an updated head.
    neutral = {"retries", "checkpoint_seconds", *(["incremental"] if config.train.incremental else [])}
    return digest(
        run.key("transform"),
        run.report("split")["content"]["eval"],
        config.model.model_dump(exclude={"weights"}),
        weights_identity(config.model.backbone, config.model.weights),
        config.augment,
        config.train.model_dump(exclude=neutral),
        [source_digest(name) for name in config.train.callbacks],
    )


def key(run: Run) -> str:
    ours = recipe(run)
    if _served_start(run) is None:
        return ours
    served = run.serving.version(run.record.served_number or 0)
    # With nothing new, the served model is the result already. It must not be trained further on every rerun.
    return served.training["key"] if served.training["recipe"] == ours else digest(ours, served.model)


def _served_start(run: Run) -> str | None:
    """The served model's folder, if training is to start from it. A backfill never starts from a later day."""
    number = run.record.served_number
    if not run.config.train.from_served or number is None or run.serving.version(number).data_day > run.record.data_day:
        return None
    same_backbone = description(run.serving.folder(number))["encoder"]["backbone"] == run.config.model.backbone
    return f"{run.serving.folder(number)}/{TRAINED_FOLDER}" if same_backbone else None


def _earlier(run: Run) -> "Earlier | None":
    """The served model's training, if it had the same settings and no later day, and is still in the work directory."""
    from ..components.train.update import Earlier

    number = run.record.served_number or 0
    # It may have been removed since the run began.
    is_wanted = run.config.train.incremental and number in run.serving.numbers()
    record = load_record(run.config.workdir, run.serving.version(number).run) if is_wanted else None
    if not (record and "export" in record.steps):
        return None
    before, ours = Run(run.config, record), run.record
    is_alike = all(record.settings[section] == ours.settings[section] for section in ("model", "train", "augment"))
    is_there = all(storage.exists(f"{before.output(step)}/manifest.json") for step in ("split", "train"))
    if not (is_alike and is_there) or record.data_day > ours.data_day:
        return None
    return Earlier(before.dataset, before.output("train"), before.report("train"))


def execute(run: Run, output: str) -> dict[str, Any] | None:
    settings, place = run.config.train, cluster.find_place(run.config.train)
    if place or settings.workers > 1 or settings.parameter_servers or choose_backend(settings) != "tensorflow":
        report = _supervise(run, output, place)
    else:
        report = _train(run, output, cluster.Cluster())._asdict()
    early = 0 if run.record.steps["transform"]["reused"] else run.report("transform").get("embedded", 0)
    return report and report | {"recipe": recipe(run), "embedded": report["embedded"] + early}


def be_member(run: Run) -> None:
    """What a process that was started only to train does."""
    if choose_backend(run.config.train) == "jax":
        # Keras would import it just because it is there, which costs seconds and could claim the GPU.
        sys.modules["tensorflow"] = None  # pyright: ignore[reportArgumentType]
    output = run.output("train", key(run))
    folder, place = f"{output}/launches/{os.environ[LAUNCH]}", cluster.find_place(run.config.train)
    progress.shows_bars = not (place and place.rank)
    try:
        with cluster.join(place, folder) as group:
            if report := _train(run, output, group):
                storage.write_json(f"{output}/report.json", report._asdict())
    except PhotomillError as error:
        storage.write(f"{folder}/error", str(error).encode())
        raise SystemExit(error.exit_code) from None


def _supervise(run: Run, output: str, place: cluster.Place | None) -> Any:
    """Under mpirun, Slurm or TF_CONFIG, each rank supervises its own member. Otherwise we start them all."""
    settings = run.config.train
    config_file = f"{run.folder}/config.json"
    storage.write_json(config_file, run.record.settings)
    arguments = ["train", "--config", config_file, "--run-id", run.record.id]

    def attempt(number: int) -> Any:
        launch = f"{place.job}-{number}" if place else uuid.uuid4().hex[:12]
        error_file = f"{output}/launches/{launch}/error"
        if place:
            storage.remove(error_file)
            code = run_here(arguments, [{LAUNCH: launch}])
        else:
            members = len(cluster.roles(settings.workers, settings.parameter_servers))
            code = run_group(arguments, members, settings.workers, {LAUNCH: launch})
        if code == 0:
            return None if place and place.rank else storage.read_json(f"{output}/report.json")
        cause = storage.read(error_file).decode() if storage.exists(error_file) else ""
        raise error_of(code, cause or f"A worker ended with status {code}.")

    return train_with_retries(attempt, 0 if cluster.CONTAINED in os.environ else settings.retries)


def published_encoder(config: Config, picture: Picture) -> Encoder:
    backbone, weights = config.model.backbone, config.model.weights
    return Encoder(
        backbone=backbone, weights=weights, weights_identity=weights_identity(backbone, weights), picture=picture
    )


def _train(run: Run, output: str, group: cluster.Cluster) -> Any:
    from ..components.models.trained import TrainedModel
    from ..components.train import train
    from ..components.train.plan import augmentation

    config, analysed, seen = run.config, run.report("transform"), frozenset[str]()
    encoder = published_encoder(config, Picture.model_validate(analysed["picture"]))
    if start := _served_start(run):
        log.info(f"  starting from served version {run.record.served_number}")
        served = TrainedModel.load(start)
        encoder, seen = served.encoder.model_copy(update={"picture": encoder.picture}), frozenset(served.seen)
    augment = augmentation(config.augment, config.train.mode)
    return train(
        run.dataset,
        run.embeddings,
        encoder,
        analysed["classes"],
        analysed["counts"],
        output,
        config.model,
        config.train,
        augment,
        group,
        seen,
        _earlier(run),
    )
