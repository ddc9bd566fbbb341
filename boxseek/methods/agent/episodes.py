"""Training episodes, hundreds at once, with fixed shapes and no synchronisation."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from boxseek.common.boxes import area
from boxseek.config.schema import Config
from boxseek.methods.agent.environment import BoxEnv, Clock, State
from boxseek.methods.agent.moves import Moves, remember
from boxseek.methods.agent.rewards import (
    TRIGGER_REWARD,
    action_rewards,
    choose_targets,
    guided_actions,
)
from boxseek.methods.agent.starts import Starts


class Transitions(NamedTuple):
    """B steps, by default in 56 bytes each: the learner observes each state again."""

    image: Tensor  # [B] int32
    class_id: Tensor  # [B] int32
    box: Tensor
    history: Tensor
    marks: Tensor
    glimpse: Tensor
    next_glimpse: Tensor
    action: Tensor  # [B] uint8
    reward: Tensor  # [B]
    target: Tensor  # [B, 4], the object that the reward was measured against
    first: Tensor  # [B] whether the step began a search

    def state(self) -> State:
        class_id = self.class_id.long()
        return State(self.image, class_id, self.box, self.history, self.marks, self.glimpse)

    def next_state(self, moves: Moves) -> State:
        return self.state()._replace(
            box=moves.apply(self.box, self.action.long()),
            history=remember(self.history, self.action),
            glimpse=self.next_glimpse,
        )


def play(
    look: Callable[[State], State],
    q_values: Callable[[State], Tensor],
    starts: Starts,
    env: BoxEnv,
    epsilon: Tensor,
    config: Config,
    generator: torch.Generator,
) -> Transitions:
    """Step `rollout.episodes` episodes `rollout.chunk_steps` times, ε-greedily.

    An episode ends after `rollout.searches` searches, or with the last object of its image, and a
    new one follows at once. Those that the end of the chunk cuts short need no special care,
    because Q-learning bootstraps from the next state.
    """
    settings, count, device = config.rollout, config.rollout.episodes, generator.device
    # An episode takes more than four steps, so this many starts are seldom used twice.
    pool = starts.draw(count * (1 + settings.chunk_steps // 4), generator)
    row = torch.arange(count, device=device)
    state = look(State.begin(pool.image[row], pool.class_id[row], pool.box[row], config.agent))
    clock, unfound, steps = Clock.begin(state), pool.objects[row], []
    places = torch.arange(unfound.shape[1], device=device)
    for _ in range(settings.chunk_steps):
        chosen = choose_targets(state.box, unfound)
        target = unfound.take_along_dim(chosen[:, None, None], dim=1)[:, 0]
        outcomes = env.moves.outcomes(state.box)
        rewards, _ = action_rewards(outcomes, target, config.agent.trigger_iou)
        explore = torch.rand(count, device=device, generator=generator) < epsilon
        action = torch.where(explore, guided_actions(rewards, generator), q_values(state).argmax(1))
        reward = rewards.gather(1, action[:, None])[:, 0]

        before, is_first = state, clock.age == 0
        state, clock = env.step(state, clock, action)
        found = (reward == TRIGGER_REWARD)[:, None] & (places == chosen[:, None])
        unfound = unfound.masked_fill(found[..., None], 0)
        spent = (clock.restarts >= settings.searches) | (area(unfound).amax(dim=1) == 0)
        over = (clock.age == 0) & spent
        row = (row + count * over) % len(pool.box)
        unfound = torch.where(over[:, None, None], pool.objects[row], unfound)
        clock = clock._replace(restarts=clock.restarts * ~over)
        box = torch.where(over[:, None], pool.box[row], state.box)
        marks = state.marks.masked_fill(over[:, None, None], 0)
        where = {"image": pool.image[row], "class_id": pool.class_id[row]}
        state = look(state._replace(**where, box=box, marks=marks))

        # Where a search ran out of steps, nobody looked at its last box. The one before is nearest.
        next_glimpse = torch.where(clock.age[:, None] == 0, before.glimpse, state.glimpse)
        seen = (before.image.int(), before.class_id.int(), *before[2:], next_glimpse)
        steps.append((*seen, action.byte(), reward, target, is_first))
    return Transitions(*(torch.cat(column) for column in zip(*steps, strict=True)))
