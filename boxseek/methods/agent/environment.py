"""The decision process's dynamics, the same in training and in search (sections 3.1 and 4.3)."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.actions import NO_ACTION, TRIGGER
from boxseek.methods.agent.moves import Moves, empty_history, remember

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)
CORNERS = ((0, 0, 0.75, 0.75), (0.25, 0, 1, 0.75), (0, 0.25, 0.75, 1), (0.25, 0.25, 1, 1))


class State(NamedTuple):
    """Where each of B searches stands. The default agent has no marks and no glimpse."""

    image: Tensor  # [B] which image each is in
    class_id: Tensor  # [B]
    box: Tensor  # [B, 4]
    history: Tensor  # [B, H] uint8, the latest action first
    marks: Tensor  # [B, M, 4] the latest triggered boxes, padded with empty ones
    glimpse: Tensor  # [B, G] what an observer saw, if seeing it again would be costly

    @classmethod
    def begin(cls, image: Tensor, class_id: Tensor, box: Tensor, settings: AgentSettings) -> Self:
        count = box.shape[0]  # a trace would hold len() constant
        history = empty_history(count, settings.history, box.device)
        marks, glimpse = box.new_zeros(count, settings.marks, 4), box.new_zeros(count, 0)
        return cls(image, class_id, box, history, marks, glimpse)

    def rows(self, chosen: Tensor) -> Self:
        return type(self)(*(column[chosen] for column in self))


class Clock(NamedTuple):
    age: Tensor  # [B] steps since the search began
    restarts: Tensor  # [B] searches that have ended in this image

    @classmethod
    def begin(cls, state: State) -> Self:
        return cls(torch.zeros_like(state.class_id), torch.zeros_like(state.class_id))


class BoxEnv:
    """A search ends at its trigger, which leaves a mark, or when its steps run out.

    The next then begins in the next corner. Callers that want one search from each start leave at
    that point instead.
    """

    def __init__(self, settings: AgentSettings, device: torch.device) -> None:
        self.moves = Moves(settings.alpha, settings.least_side, device)
        self._corners, self._max_steps = torch.tensor(CORNERS, device=device), settings.max_steps

    def step(self, state: State, clock: Clock, action: Tensor) -> tuple[State, Clock]:
        """A search that has just ended has an age of 0."""
        triggered = action == TRIGGER
        ended = triggered | (clock.age + 1 >= self._max_steps)
        corner = self._corners[clock.restarts % len(CORNERS)]
        marked = torch.cat([state.box[:, None], state.marks], dim=1)[:, :-1]
        state = state._replace(
            box=torch.where(ended[:, None], corner, self.moves.apply(state.box, action)),
            history=remember(state.history, action).masked_fill(ended[:, None], NO_ACTION),
            marks=torch.where(triggered[:, None, None], marked, state.marks),
        )
        return state, Clock((clock.age + 1) * ~ended, clock.restarts + ended)
