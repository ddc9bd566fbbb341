"""A split of the data, with what a method has made of each of its images."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from boxseek.common.files import cache_home
from boxseek.data.dataset import Dataset
from boxseek.training.session import Session

IMAGES_PER_CALL = 128
Images = TypeVar("Images", bound=Any)
Item = TypeVar("Item")


class Split(NamedTuple, Generic[Images]):
    dataset: Dataset
    images: Images


def divide(
    images: Images, train: Dataset, held_out: Dataset
) -> tuple[Split[Images], Split[Images]]:
    """`images` are those of `train`, followed by those of `held_out`."""
    return Split(train, images[: len(train)]), Split(held_out, images[len(train) :])


def spool(
    session: Session, items: Sequence[Item], make: Callable[[Sequence[Item]], NDArray[Any]]
) -> NDArray[Any]:
    """The `map` stage: `make`'s arrays, concatenated in a file since they may outgrow memory."""
    cache_home().mkdir(parents=True, exist_ok=True)
    with session.stage("map") as advance, tempfile.TemporaryFile(dir=cache_home()) as file:
        for start in range(0, len(items), IMAGES_PER_CALL):
            session.check()
            part = make(items[start : start + IMAGES_PER_CALL])
            try:
                file.write(part.data)
                file.flush()
            except OSError as error:  # the file has no name of its own
                raise OSError(error.errno, error.strerror, str(cache_home())) from error
            done = min(start + IMAGES_PER_CALL, len(items))
            advance(done / len(items), f"{done:,} images")
        return np.memmap(file, part.dtype, "r").reshape(-1, *part.shape[1:])
