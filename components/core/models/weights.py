"""Finds and reads a backbone's weights."""

import hashlib
import logging
import os
from typing import TYPE_CHECKING

from ..runtime.errors import InputError, PhotomillError
from ..runtime.progress import log
from ..runtime.user_code import source_digest
from ..store import storage
from .catalog import BACKBONES, describe

if TYPE_CHECKING:
    import numpy as np

FILE_NAME = "model.safetensors"


def weights_file(location: str) -> str:
    try:
        file = storage.stat(location) or storage.stat(f"{location}/{FILE_NAME}")
    except FileNotFoundError as error:
        raise InputError(f"model.weights: {error.filename} does not exist.") from None
    if file is None:
        raise InputError(f"model.weights: {location}/{FILE_NAME} is a folder.")
    return file.location


def weights_identity(backbone: str, location: str | None) -> str:
    """Names the weights, and a user's own model code, by content. It needs no download."""
    code = "" if backbone in BACKBONES else source_digest(backbone)
    if location:
        return hashlib.sha256(storage.read(weights_file(location))).hexdigest() + code
    return code or f"{describe(backbone).repository}@{describe(backbone).revision}"


def fetch_weights(backbone: str, location: str | None) -> str | None:
    """The weights file, downloaded if need be. A user's own model may bring its weights with it."""
    if location:
        return weights_file(location)
    if backbone not in BACKBONES:
        return None
    repository, revision = describe(backbone).repository, describe(backbone).revision
    if repository is None:
        raise InputError(f"{backbone} has no pretrained weights. Set train.mode=scratch.")
    if cached := _downloaded(backbone):
        return cached
    import huggingface_hub

    log.info(f"  downloading {repository} from Hugging Face")
    try:
        return huggingface_hub.hf_hub_download(repository, FILE_NAME, revision=revision)
    except Exception as error:  # The client passes on the errors of whichever transport it used.
        raise PhotomillError(
            f"Cannot download the weights of {backbone} ({type(error).__name__}). Check the connection, or fetch "
            f"https://huggingface.co/{repository}/resolve/{revision}/{FILE_NAME} and set model.weights to that file."
        ) from error


def has_weights(backbone: str, location: str | None, identity: str) -> bool:
    """Whether the weights with this identity can be loaded without a download."""
    try:
        return weights_identity(backbone, location) == identity and bool(location or _downloaded(backbone))
    except PhotomillError:
        return False


def _downloaded(backbone: str) -> str | None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repository, revision = describe(backbone).repository, describe(backbone).revision
    cached = repository and huggingface_hub.try_to_load_from_cache(repository, FILE_NAME, revision=revision)
    return cached if isinstance(cached, str) else None


def load_tensors(backbone: str, location: str | None) -> "dict[str, np.ndarray] | None":
    import safetensors.numpy

    if (file := fetch_weights(backbone, location)) is None:
        return None
    try:
        with storage.local_copy(file) as path:
            return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{file} is damaged or is not a .safetensors file ({error}).") from None
