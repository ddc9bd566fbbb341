"""Searches from every seed at once. The loop takes tensors and NumPy arrays alike."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.config.schema import Config

Columns = Sequence[Any]  # arrays with a row for each search
STATE_COLUMNS = 8  # those of a `State`, and then those of its `Clock`


class Attended(NamedTuple):
    """Every box that the agent looked at, ordered by image, then by search, then by step."""

    image: NDArray[np.int64]
    search: NDArray[np.int64]
    class_id: NDArray[np.int64]
    evidence: NDArray[np.float32]  # of the search's seed
    box: NDArray[np.float32]  # [N, 4]
    action: NDArray[np.int64]
    q: NDArray[np.float32]  # [N, 9]
    quality: NDArray[np.float32]  # as the network judges it
    offsets: NDArray[np.float32] | None = None  # [N, 4]

    def by_image(self) -> list["Attended"]:
        edges = np.searchsorted(self.image, np.arange(self.image[-1] + 2))
        rows = map(slice, edges[:-1], edges[1:])
        columns: list[Any] = [column for column in self if column is not None]
        return [Attended(*(column[part] for column in columns)) for part in rows]


def search(
    step: Callable[..., Columns], start: Columns, config: Config, xp: ModuleType, *, restarts: bool
) -> Attended:
    """Search once from each seed or, with `restarts`, over and over for `search.steps`.

    `start` has each seed's evidence, and then its state. `step` takes a state, and returns the
    next one followed by `Attended`'s columns from the action on. `xp` is torch or numpy.
    """
    evidence, *state = start
    image, class_id = state[:2]
    seed, steps = xp.arange(len(image), device=image.device), []
    rows = seed
    for _ in range(config.search.steps):
        padded = padded_rows(rows, xp)
        state = [column[padded] for column in state]
        box, attempt = state[2][: len(seed)], state[-1][: len(seed)]
        stepped = [column[: len(seed)] for column in step(*state)]
        state = stepped[:STATE_COLUMNS]
        steps.append((seed, attempt, box, *stepped[STATE_COLUMNS:]))
        [rows] = xp.where((state[-2] > 0) | restarts)  # a search that has ended has an age of 0
        if not len(seed := seed[rows]):
            break

    seed, attempt, *columns = (xp.concatenate(column) for column in zip(*steps, strict=True))
    number, order = seed * config.search.steps + attempt, xp.argsort(seed, stable=True)
    columns = [image[seed], number, class_id[seed], evidence[seed], *columns]
    on_host: list[Any] = [np.asarray(xp.asarray(one[order], device="cpu")) for one in columns]
    return Attended(*on_host)


def padded_rows(rows: Any, xp: ModuleType) -> Any:
    """Repeat the last row up to one of a few lengths: a CPU compiles kernels anew for each."""
    unit = max(16, 2 ** (len(rows).bit_length() - 3))
    return xp.concatenate([rows, xp.tile(rows[-1:], (-len(rows) % unit,))])
