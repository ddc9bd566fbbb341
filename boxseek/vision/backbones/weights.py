"""Finds a backbone's weights: in a folder, in the Hugging Face cache, or on the Hub."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boxseek.common.errors import ModelError
from boxseek.common.files import digest
from boxseek.runs.model import Card

WEIGHTS_FILE = "model.safetensors"


class Pin(NamedTuple):
    revision: str  # a commit of the model's repository on the Hub
    sha256: str  # of its weights


# The presets' backbones, held to one commit so that a later upload changes nothing.
PINS = {
    "vit_small_patch14_reg4_dinov2.lvd142m": Pin(
        "c04b5193082a8d5b0c4856c7937384a48136c5de",
        "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
    ),
    "vit_base_patch14_reg4_dinov2.lvd142m": Pin(
        "3b06466a5548c52b8b98822e1390987695fcbf82",
        "c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    ),
    "resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def read_checkpoint(name: str) -> bytes:
    """The weights in the folder `name`, or those of the timm model `name`, downloaded once."""
    if _is_folder(name):
        return _from_folder(name)
    return _from_hub(name, *PINS[name]) if name in PINS else _from_hub(name, "main")


def checkpoint_of(card: Card, folder: str | Path | None = None) -> bytes:
    """The very weights that a model was trained on: from `folder`, or else found by digest."""
    name, sha256 = card.config.backbone.name, card.backbone_sha256
    if folder:
        content = read_checkpoint(str(folder))
        if digest(content) != sha256:
            raise ModelError(
                f"{folder}: these are not the backbone's weights that the model was trained on. "
                "Pass the folder that holds those as --backbone."
            )
        return content
    for path in _local_candidates(name, sha256):
        with suppress(OSError, ValueError):
            if digest(content := path.read_bytes()) == sha256:
                return content
    for pinned, pin in PINS.items():
        if pin.sha256 == sha256:
            return _from_hub(pinned, *pin)
    if _is_folder(name):
        raise ModelError(
            f"{name}: is gone, or its files are not the backbone's weights that the model was "
            "trained on. Pass the folder that holds those as --backbone."
        )
    return _from_hub(name, card.backbone_revision or "main", sha256)


def revision_of(name: str, sha256: str) -> str | None:
    """The Hub commit of the weights that `read_checkpoint(name)` gave, where it is known."""
    for pin in PINS.values():
        if pin.sha256 == sha256:
            return pin.revision
    cached = None if name in PINS or _is_folder(name) else _cached(name, "main")
    return cached.parent.name if cached else None  # a snapshot's folder is named for its commit


def _is_folder(name: str) -> bool:
    return "/" in name or "\\" in name or Path(name).is_dir()


def _from_folder(name: str) -> bytes:
    try:
        return (Path(name) / WEIGHTS_FILE).read_bytes()
    except OSError as error:
        raise ModelError(
            f"{error.filename}: {error.strerror}. A backbone is a timm model's name, or a folder "
            f"that holds its {WEIGHTS_FILE}."
        ) from error


def _local_candidates(name: str, sha256: str) -> Iterator[Path]:
    """Files on this machine that may have that digest, the likeliest first."""
    if _is_folder(name):
        yield Path(name) / WEIGHTS_FILE
    from huggingface_hub import constants

    cache = Path(constants.HF_HUB_CACHE)
    yield from (blob for blob in cache.glob("models--*/blobs/*") if blob.name == sha256)
    # Where links can't be made, as on Windows, the cache has no files named for their digests.
    snapshots = cache.glob(f"models--timm--*/snapshots/*/{WEIGHTS_FILE}")
    yield from (path for path in snapshots if not path.is_symlink())


def _from_hub(name: str, revision: str, sha256: str | None = None) -> bytes:
    """A machine that has the file whole never asks the network. A damaged one is fetched again."""
    if cached := _cached(name, revision):
        with suppress(OSError):
            content = cached.read_bytes()
            if sha256 is None or digest(content) == sha256:
                return content
    remedy = (
        f"put https://huggingface.co/timm/{name}/resolve/{revision}/{WEIGHTS_FILE} in a folder, "
        "and pass that folder as --backbone."
    )
    try:
        content = _download(name, revision, again=cached is not None).read_bytes()
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        is_disk = isinstance(error, OSError) and error.strerror
        raise ModelError(
            f"The backbone {name} could not be downloaded "
            f"({error if is_disk else type(error).__name__}). Check its name, the network and the "
            f"disk. Or {remedy}"
        ) from error
    if sha256 is not None and digest(content) != sha256:
        raise ModelError(
            f"The Hub's {name} is not the backbone's weights that are needed, whose SHA-256 is "
            f"{sha256}. Pass a folder that holds those as --backbone."
        )
    return content


def _cached(name: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError):  # a name that no repository could have
        found = try_to_load_from_cache(f"timm/{name}", WEIGHTS_FILE, revision=revision)
        return Path(found) if isinstance(found, str) else None
    return None


def _download(name: str, revision: str, *, again: bool) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    def fetch(token: bool | None) -> Path:
        repository = f"timm/{name}"
        return Path(
            hf_hub_download(
                repository, WEIGHTS_FILE, revision=revision, force_download=again, token=token
            )
        )

    try:
        return fetch(token=None)  # the user's, if there is one
    except Exception as error:
        if not any(isinstance(one, HfHubHTTPError) for one in (error, error.__cause__)):
            raise
    return fetch(token=False)  # the Hub refuses an expired token even for a public file
