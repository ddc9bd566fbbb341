"""Lets a trained agent search from every seed at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseek.config.schema import Config
from boxseek.methods.agent.environment import BoxEnv, Clock, State
from boxseek.methods.agent.network import Outputs, rounded_up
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
    hit: NDArray[np.float32]  # the chance that its IoU is over 0.5
    iou: NDArray[np.float32]  # the IoU that the network expects
    offsets: NDArray[np.float32]  # [N, 4]

    def by_image(self, images: int) -> list["Attended"]:
        edges = np.searchsorted(self.image, np.arange(images + 1))
        rows = map(slice, edges[:-1], edges[1:])
        return [Attended._make(column[part] for column in self) for part in rows]


def greedy(q: Tensor) -> Tensor:
    return q.argmax(dim=1)


def search(
    judge: Callable[[State], Outputs], seeds: Seeds, config: Config, policy: Policy = greedy
) -> Attended:
    """Search once from each seed or, from the paper's starts, over and over for `search.steps`."""
    env, again = BoxEnv(config.agent, seeds.box.device), config.agent.starts == "paper"
    state = State.begin(seeds.image, seeds.class_id, seeds.box, config.agent)
    seed = torch.arange(len(seeds.box), device=seeds.box.device)
    clock, steps = Clock.begin(state), []
    for _ in range(config.search.steps):
        count = len(seed)
        padded = judge(state.rows(rounded_up(torch.arange(count, device=seed.device))))
        q, _, hit, iou, offsets = (part[:count] for part in padded)
        action = policy(q)
        steps.append((seed, clock.restarts, state.box, action, q, hit, iou, offsets))
        state, clock = env.step(state, clock, action)
        if not again:
            going = clock.age.nonzero()[:, 0]
            if not len(going):
                break
            seed, state, clock = seed[going], state.rows(going), Clock(*(c[going] for c in clock))

    order = torch.cat([step[0] for step in steps]).argsort(stable=True)
    seed, restarts, box, action, q, hit, iou, offsets = (
        torch.cat(column)[order] for column in zip(*steps, strict=True)
    )
    number = seed * config.search.steps + restarts
    from_seed = (seeds.image[seed], number, seeds.class_id[seed], seeds.evidence[seed])
    columns = (*from_seed, box, action, q, hit[:, 0].sigmoid(), iou[:, 0].sigmoid(), offsets)
    return Attended(*(column.cpu().numpy() for column in columns))
