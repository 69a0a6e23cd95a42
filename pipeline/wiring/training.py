"""Starts a run's training: in this process, or as a group of processes that is restarted when one dies."""

import os
import sys
import uuid
from typing import Any

from ...components.core.models.encoder import FEATURE_CODE, Encoder
from ...components.core.models.weights import weights_identity
from ...components.core.photos.picture import Picture
from ...components.core.runtime import cluster, progress
from ...components.core.runtime.devices import choose_backend
from ...components.core.runtime.errors import DamagedFile, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.store import storage
from ...components.core.store.code_versions import code_tag
from ...components.core.store.digests import digest
from ..config import Config
from ..launchers import meeting
from ..launchers.local import run_group, run_here
from ..launchers.outcome import error_of, train_with_retries
from ..runs import caches, lineage
from ..runs.run import Run

# Set for a process that was started only to train. It names the launch.
LAUNCH = "PHOTOMILL_LAUNCH"


def execute(run: Run, output: str) -> dict[str, Any] | None:
    settings, place = run.config.train, cluster.find_place(run.config.train)
    if place or settings.workers > 1 or settings.parameter_servers or choose_backend(settings) != "tensorflow":
        report = _supervise(run, output, place)
    else:
        report = _train(run, output, cluster.Cluster())._asdict()
    if report is None:
        return None
    early = 0 if run.record.steps["transform"]["reused"] else run.report("transform").get("embedded", 0)
    return report | {"recipe": lineage.recipe(run), "embedded": report["embedded"] + early}


def be_member(run: Run) -> None:
    """What a process that was started only to train does."""
    if choose_backend(run.config.train) == "jax":
        # Keras would import it just because it is there, which costs seconds and could claim the GPU.
        sys.modules["tensorflow"] = None  # pyright: ignore[reportArgumentType]
    output = run.output("train")
    folder, place = f"{output}/launches/{os.environ[LAUNCH]}", cluster.find_place(run.config.train)
    progress.shows_bars = not (place and place.rank)
    try:
        with meeting.join(place, folder) as group:
            if report := _train(run, output, group):
                storage.write_json(f"{output}/report.json", report._asdict())
    except PhotomillError as error:
        if isinstance(error, DamagedFile):
            caches.discard(run.config.workdir, error.location)
        storage.write(f"{folder}/error", str(error).encode())
        raise SystemExit(error.exit_code) from None


def _supervise(run: Run, output: str, place: cluster.Place | None) -> Any:
    """Under mpirun, Slurm or TF_CONFIG, each rank supervises its own member. Otherwise we start them all."""
    settings = run.config.train
    config_file = f"{output}/launches/config-{place.rank if place else 0}.json"
    storage.write_json(config_file, run.config.model_dump(mode="json"))
    arguments = ["train", "--config", config_file, "--run-id", run.record.id]

    def attempt(number: int) -> Any:
        launch = f"{digest(place.launch)}-{number}" if place else uuid.uuid4().hex[:12]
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
    identity, code = weights_identity(backbone, weights), code_tag(*FEATURE_CODE)
    return Encoder(backbone=backbone, weights=weights, weights_identity=identity, picture=picture, code=code)


def _train(run: Run, output: str, group: cluster.Cluster) -> Any:
    from ...components.core.models.trained import TrainedModel
    from ...components.train import train
    from ...components.train.plan import augmentation

    config, analysed, seen = run.config, run.report("transform"), frozenset[str]()
    encoder = published_encoder(config, Picture.model_validate(analysed["picture"]))
    if start := lineage.served_backbone(run):
        log.info(f"  starting from served version {run.record.served_number}")
        served = TrainedModel.load(start)
        encoder = served.encoder.model_copy(update={"picture": encoder.picture, "code": encoder.code})
        seen = frozenset(served.seen)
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
        # Only a key that names a base may stand for a head that was updated from it.
        lineage.served_head(run) if run.key("train") != lineage.recipe(run) else None,
    )
