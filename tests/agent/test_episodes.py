import numpy as np
import pytest
import torch

from boxseek.actors.rollout import RolloutActor
from boxseek.common.boxes import iou
from boxseek.config.presets import build_config
from boxseek.config.schema import RolloutSettings, SearchSettings
from boxseek.data.objects import Objects
from boxseek.methods.agent.actions import NO_ACTION, TRIGGER
from boxseek.methods.agent.moves import Moves
from boxseek.methods.agent.seeds import Seeds, find_seeds
from boxseek.methods.agent.starts import Starts
from boxseek.replay.messages import ChunkId, Weights
from boxseek.replay.transport import MemoryTransport
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Heads
from tests.agent.worlds import small_world
from tests.support import TINY

CONFIG = build_config(overrides=TINY | {"rollout.chunk_steps": 30})
EPISODES = CONFIG.rollout.episodes


def actor_with(epsilon, producer=0):
    builder, maps, objects = small_world(CONFIG)
    transport = MemoryTransport()
    transport.publish(Weights(0, epsilon, builder.make_network().state_dict()))
    actor = RolloutActor(builder, maps, objects, transport, ChunkId(producer, 0, 0))
    assert actor.refresh()
    return actor


def test_the_learner_derives_the_very_state_that_the_actor_saw_next():
    steps = actor_with(epsilon=0.5).collect(0)
    derived = steps.next_state(Moves(0.2, 0.02, torch.device("cpu")))
    goes_on = ~steps.first[EPISODES:]
    for ours, theirs in zip(derived, steps.state(), strict=True):
        torch.testing.assert_close(ours[:-EPISODES][goes_on], theirs[EPISODES:][goes_on])


def test_an_episode_ends_at_its_trigger_or_its_last_step_and_the_next_starts_clean():
    steps = actor_with(epsilon=0.5).collect(0)
    assert steps.first[EPISODES:][steps.action[:-EPISODES] == TRIGGER].all()
    assert (steps.history[steps.first] == NO_ACTION).all()
    windows = steps.first.view(-1, EPISODES).unfold(0, CONFIG.agent.max_steps, 1)
    assert windows.any(dim=-1).all()


def test_targets_are_counted_objects_of_the_episodes_image_and_class():
    steps, (*_, objects) = actor_with(epsilon=1).collect(0), small_world(CONFIG)
    real = {(i, c, *box.tolist()) for i, c, box, hard in zip(*objects, strict=True) if not hard}
    rows = zip(steps.image.tolist(), steps.class_id.tolist(), steps.target.tolist(), strict=True)
    assert {(i, c, *box) for i, c, box in rows if any(box)} <= real
    good = iou(steps.box, steps.target) >= CONFIG.agent.trigger_iou
    assert torch.equal(steps.reward == 3, good & (steps.action == TRIGGER))


def test_a_chunk_depends_only_on_the_weights_and_its_name():
    one, again, other = actor_with(0.5), actor_with(0.5), actor_with(0.5, producer=1)
    one.collect(0)
    assert torch.equal(one.collect(1).box, again.collect(1).box)
    assert not torch.equal(one.collect(1).box, one.collect(2).box)
    assert not torch.equal(one.collect(1).box, other.collect(1).box)


def test_no_episode_starts_on_a_difficult_object():
    boxes = np.float32([[0, 0, 0.3, 0.3], [0.6, 0.6, 1, 1]])
    objects = Objects(np.zeros(2, int), np.zeros(2, int), boxes, np.array([False, True]))
    seeds = Seeds(torch.zeros(2).long(), torch.zeros(2).long(), torch.tensor(boxes), torch.ones(2))
    starts = Starts(objects, seeds, 1, RolloutSettings(seed_share=1, jitter_share=0))
    assert starts.draw(50, torch.Generator().manual_seed(0)).box.max() == pytest.approx(0.3)


def test_seeds_follow_the_evidence_and_lie_on_the_fixed_grid():
    heads, maps = Heads(channels=1, classes=1).requires_grad_(False), torch.zeros(2, 16, 16, 1)
    heads.evidence.weight.fill_(8)
    heads.side.bias.copy_(torch.tensor([0, 9, 0]))
    maps[1, 1::4, 1::4] = 1
    seeds = find_seeds(
        FeatureMaps.of([*maps.half().numpy(), np.zeros((4, 9, 1), np.float16)]).to("cpu"),
        heads,
        SearchSettings(),
    )
    assert torch.bincount(seeds.image).tolist() == [1, 16, 1]
    crowd = seeds.box[seeds.image == 1]
    assert (crowd[:, 2:] - crowd[:, :2] == 1 / 8).all()
    assert set((8 * (crowd[:, 0] + crowd[:, 2])).tolist()) == {1.5, 5.5, 9.5, 13.5}
