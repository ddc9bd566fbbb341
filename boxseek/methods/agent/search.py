"""Lets a trained agent search from every seed at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.config.schema import Config
from boxseek.methods.agent.environment import BoxEnv, Clock, State
from boxseek.methods.agent.network import Judgement, padded_rows
from boxseek.methods.agent.seeds import Seeds

Policy = Callable[[Tensor], Tensor]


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


def greedy(q: Tensor) -> Tensor:
    return q.argmax(dim=1)


def search(
    judge: Callable[[State], Judgement],
    seeds: Seeds,
    config: Config,
    policy: Policy = greedy,
    *,
    restarts: bool = False,
) -> Attended:
    """Search once from each seed or, with `restarts`, over and over for `search.steps`."""
    env = BoxEnv(config.agent, seeds.box.device)
    state = State.begin(seeds.image, seeds.class_id, seeds.box, config.agent)
    seed = torch.arange(len(seeds.box), device=seeds.box.device)
    clock, steps = Clock.begin(state), []
    for _ in range(config.search.steps):
        padded = judge(state.rows(padded_rows(torch.arange(len(seed), device=seed.device))))
        judged = [part[: len(seed)] for part in padded if part is not None]
        action = policy(judged[0])
        steps.append((seed, clock.restarts, state.box, action, *judged))
        state, clock = env.step(state, clock, action)
        if not restarts:
            going = clock.age.nonzero()[:, 0]
            if not len(going):
                break
            seed, state, clock = seed[going], state.rows(going), Clock(*(c[going] for c in clock))

    order = torch.cat([step[0] for step in steps]).argsort(stable=True)
    seed, attempt, *columns = (torch.cat(column)[order] for column in zip(*steps, strict=True))
    number = seed * config.search.steps + attempt
    from_seed = (seeds.image[seed], number, seeds.class_id[seed], seeds.evidence[seed])
    return Attended(*(column.cpu().numpy() for column in (*from_seed, *columns)))
