import numpy as np
import pytest
import torch
import torch.nn.functional as F

from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.actions import ACTION_NAMES, TRIGGER
from boxseek.methods.agent.environment import State
from boxseek.methods.agent.losses import td_loss
from boxseek.methods.agent.moves import Moves, empty_history, one_hot_history, remember
from boxseek.methods.agent.observer import MapObserver, lattice_width
from boxseek.methods.agent.rewards import action_rewards, choose_targets, guided_actions
from boxseek.vision.maps import FeatureMaps
from tests.agent.worlds import random_boxes

CPU = torch.device("cpu")
MOVES = Moves(alpha=0.2, least_side=0.02, device=CPU)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("right", [0.3, 0.4, 0.8, 0.6]),
        ("left", [0.1, 0.4, 0.6, 0.6]),
        ("up", [0.2, 0.36, 0.7, 0.56]),
        ("down", [0.2, 0.44, 0.7, 0.64]),
        ("bigger", [0.15, 0.38, 0.75, 0.62]),
        ("smaller", [0.25, 0.42, 0.65, 0.58]),
        ("fatter", [0.2, 0.42, 0.7, 0.58]),
        ("taller", [0.25, 0.4, 0.65, 0.6]),
        ("trigger", [0.2, 0.4, 0.7, 0.6]),
    ],
)
def test_each_action_moves_by_a_fifth_of_the_box(action, expected):
    box, index = torch.tensor([[0.2, 0.4, 0.7, 0.6]]), ACTION_NAMES.index(action)
    assert MOVES.apply(box, torch.tensor([index]))[0].tolist() == pytest.approx(expected)
    assert MOVES.outcomes(box)[0, index].tolist() == pytest.approx(expected)


def test_a_shift_stops_at_the_border_and_keeps_its_size():
    moved = MOVES.apply(torch.tensor([[0.45, 0.0, 0.95, 1.0]]), torch.tensor([0]))
    assert moved[0].tolist() == pytest.approx([0.5, 0, 1, 1])


def test_random_walks_stay_inside_the_image_and_keep_an_area():
    random = np.random.default_rng(0)
    boxes = torch.from_numpy(random_boxes(200, random))
    for _ in range(150):
        boxes = MOVES.apply(boxes, torch.from_numpy(random.integers(8, size=200)))
    assert boxes.min() >= 0 and boxes.max() <= 1
    assert (boxes[:, 2:] - boxes[:, :2]).min() >= 0.02 - 1e-5


def test_the_history_is_the_last_ten_actions_in_ninety_values():
    history = empty_history(1, 10, CPU)
    assert one_hot_history(history).shape == (1, 90) and not one_hot_history(history).any()
    for step in range(12):
        history = remember(history, torch.tensor([step % 8]))
    assert one_hot_history(history).view(10, 9).int().argmax(1).tolist() == [
        3,
        2,
        1,
        0,
        7,
        6,
        5,
        4,
        3,
        2,
    ]


def test_rewards_are_the_sign_of_the_change_in_iou_and_three_for_a_good_trigger():
    boxes = torch.tensor([[0.0, 0.0, 0.5, 1.0], [0.2, 0.0, 0.7, 1.0]])
    targets = torch.tensor([[0.25, 0.0, 0.75, 1.0]] * 2)
    rewards, overlaps = action_rewards(MOVES.outcomes(boxes), targets, trigger_iou=0.6)
    assert overlaps.tolist() == pytest.approx([1 / 3, 0.45 / 0.55])
    assert rewards[0, :4].tolist() == [1, -1, -1, -1], "a move that the border blocks is penalised"
    assert rewards[:, TRIGGER].tolist() == [-3, 3]


def test_the_target_is_the_object_that_overlaps_most():
    objects = torch.tensor([[[0, 0, 0, 0], [0, 0, 0.3, 0.3], [0.4, 0.4, 1, 1]]])
    assert choose_targets(torch.tensor([[0.2, 0.2, 0.9, 0.9]]), objects).tolist() == [2]


def test_guided_exploration_picks_among_rewarded_actions_or_else_among_all():
    generator, rewards = torch.Generator().manual_seed(0), -torch.ones(400, 9)
    assert set(guided_actions(rewards, generator).tolist()) == set(range(9))
    rewards[:, [2, 8]] = torch.tensor([1.0, 3.0])
    assert set(guided_actions(rewards, generator).tolist()) == {2, 8}


def test_the_td_target_stops_at_a_trigger():
    q, next_q = torch.zeros(2, 9), torch.full((2, 9), 10.0)
    q[0, 1], q[1, 8] = 1 + 0.7 * 10, 3
    rewards, discounts = torch.tensor([1.0, 3.0]), torch.tensor([0.7, 0.0])
    assert td_loss(q, torch.tensor([1, 8]), rewards, discounts, next_q) == 0


def test_the_observer_samples_as_grid_sample_does_and_sees_nothing_past_the_border():
    torch.manual_seed(0)
    maps, settings = torch.randn(3, 8, 11, 6).half(), AgentSettings(lattice=7)
    box = torch.tensor([[0.2, 0.3, 0.6, 0.8], [0.0, 0.1, 0.5, 0.4]])
    state = State.begin(torch.tensor([2, 1]), torch.tensor([0, 1]), box, settings)
    ragged = FeatureMaps.of([maps[0, :5, :3].numpy(), *maps[1:].numpy()]).to(CPU)
    seen = MapObserver(torch.nn.Linear(6, 2), settings, torch.float32).on(ragged)(state)
    assert seen.shape == (2, lattice_width(settings, channels=6) + 90)

    stops = torch.tensor([-0.2, 0.1, 0.3, 0.5, 0.7, 0.9, 1.2])
    lattice = torch.cartesian_prod(stops, stops).flip(1)
    points = box[:, None, :2] + lattice * (box[:, 2:] - box[:, :2])[:, None]
    images = maps[state.image].permute(0, 3, 1, 2).float()
    expected = F.grid_sample(
        images, 2 * points[:, None] - 1, padding_mode="border", align_corners=False
    )
    expected = expected[:, :, 0].mT * (points >= 0).all(dim=2, keepdim=True)
    torch.testing.assert_close(seen[:, : 49 * 6].view(2, 49, 6), expected, atol=0.01, rtol=0)
