"""The paper's protocol: restarts, marks, crops, separate networks and the SVM."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save, save_file

import boxseek
from boxseek.actors.rollout import RolloutActor
from boxseek.config.presets import build_config
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.methods.agent.environment import CORNERS, WHOLE_IMAGE, State
from boxseek.methods.agent.ranking import proposal_order
from boxseek.methods.paper.builder import CropBuilder, PaperBuilder
from boxseek.methods.paper.crops import CropObserver, under_crosses
from boxseek.replay.messages import ChunkId, Weights
from boxseek.replay.transport import MemoryTransport
from tests.agent.worlds import small_world

CPU = torch.device("cpu")
FAST = build_config(
    "paper-fast", overrides={"neck.channels": 16, "rollout.episodes": 32, "cluster.device": "cpu"}
)


def attend(policy):
    builder, maps, _ = small_world(FAST, images=1, classes=1, builder=PaperBuilder)
    agent = Agent(builder, {"agent": builder.make_network().state_dict()}, CPU, torch.float32)
    return agent.attend(maps.to(CPU), policy)[0]


@pytest.mark.parametrize(("action", "period"), [(TRIGGER, 1), (0, 40)])
def test_a_search_restarts_in_each_corner_in_turn_for_200_steps(action, period):
    attended = attend(lambda q: torch.full((len(q),), action))
    assert len(attended.box) == 200 and len(set(attended.search)) == 200 // period
    assert np.array_equal(attended.box[::period][:5], [WHOLE_IMAGE, *CORNERS])


def test_proposals_go_by_q_value_with_triggers_first():
    attended = attend(lambda q: torch.randint(9, (len(q),)))
    order = proposal_order(attended)
    assert len(order) == len(np.unique(attended.box, axis=0)) < len(attended.box)
    triggers = len(np.unique(attended.box[attended.action == TRIGGER], axis=0))
    assert triggers and (attended.action[order[:triggers]] == TRIGGER).all()
    assert (np.diff(attended.q[order[triggers:]].max(axis=1)) <= 0).all()


def test_a_trigger_leaves_a_mark_and_a_found_object_is_no_longer_a_target():
    builder, maps, objects = small_world(FAST, classes=1, builder=PaperBuilder)
    transport = MemoryTransport()
    transport.publish(Weights(0, 1.0, builder.make_network().state_dict()))
    actor = RolloutActor(builder, maps, objects, transport, ChunkId(0, 0, 0))
    actor.refresh()
    steps = actor.collect(0)
    found = (steps.reward[:-32] == 3).nonzero()[:, 0]
    found = found[(steps.box[found + 32] != torch.tensor(WHOLE_IMAGE)).any(dim=1)]
    assert len(found) > 10
    assert torch.equal(steps.marks[found + 32, 0], steps.box[found])
    assert (steps.target[found + 32] != steps.target[found]).any(dim=1).all()


def test_a_cross_covers_a_third_of_its_box():
    places = (torch.arange(1000) + 0.5)[None] / 1000
    covered = under_crosses(places, places, torch.tensor([[[0.1, 0.2, 0.6, 1.0], [0, 0, 0, 0]]]))[0]
    assert covered[200:, 100:600].float().mean() == pytest.approx(1 / 3, abs=0.01)
    assert covered.sum() == covered[200:, 100:600].sum()


def test_a_crop_has_16_pixels_of_context_and_black_crosses():
    picture = torch.full((1, 384, 384, 3), 100, dtype=torch.uint8)
    picture[0, 96:288, 48:240] = 255
    settings, box = build_config("paper").agent, torch.tensor([[48, 96, 240, 288]]) / 384
    observer = CropObserver(None, settings, torch.float32).on(picture)
    state = State.begin(torch.zeros(1).long(), torch.zeros(1).long(), box, settings)
    expected = torch.full((224, 224), 100.0)
    expected[16:-16, 16:-16] = 255
    torch.testing.assert_close(observer.crops(state)[0, 0], expected, atol=0.1, rtol=0)
    state.marks[0, 0] = box
    assert observer.crops(state)[0, :, 112, 20].tolist() == [0, 0, 0]


def test_a_box_that_comes_back_is_not_looked_at_again_until_it_is_marked():
    config = build_config("paper", overrides={"agent.crop_network": "test_resnet"})
    builder = CropBuilder(config, 1, save(timm.create_model("test_resnet").state_dict()))
    settings, boxes = config.agent, torch.tensor(CORNERS)
    pictures = torch.randint(256, (2, 1, 64, 64, 3), dtype=torch.uint8)
    observer, cropped = builder.make_observer(CPU, torch.float32).on(pictures[0]), []
    observer._cnn.register_forward_hook(lambda _, crops, __: cropped.extend(crops[0]))
    state = State.begin(torch.zeros(4).long(), torch.zeros(4).long(), boxes, settings)
    first = observer.look(state).glimpse
    assert torch.equal(observer.look(state._replace(box=boxes + 1e-4)).glimpse, first)
    assert len(cropped) == 4
    state.marks[2, 0] = boxes[2]
    assert (observer.look(state).glimpse != first).any(dim=1).tolist() == [0, 0, 1, 0]
    assert (observer.on(pictures[1]).look(state).glimpse != first).any(dim=1).all()


def test_only_the_papers_starts_cost_more_with_more_classes():
    def images(builder, classes):
        return builder(FAST, classes, {}).images_within(48)

    assert images(AgentBuilder, 2) == images(AgentBuilder, 80)
    assert images(PaperBuilder, 2) == pytest.approx(40 * images(PaperBuilder, 80), rel=0.02)


def test_each_class_has_a_network_of_its_own():
    network = PaperBuilder(FAST, 3, {}).make_network()
    inputs = torch.randn(5, network.networks[0][0].in_features)
    network(inputs, torch.tensor([2, 0, 2, 2, 0])).q.sum().backward()
    assert [one[0].weight.grad is not None for one in network.networks] == [True, False, True]
    mixed = network(inputs, torch.tensor([2, 0, 2, 2, 0])).q
    torch.testing.assert_close(mixed[[1, 4]], network.networks[0](inputs[[1, 4]]))


def test_paper_fast_learns_from_the_td_loss_alone(shapes, tiny_settings, tmp_path):
    longer = {"neck.updates": 300, "learner.updates": 800, "rollout.chunk_steps": 40}
    settings = tiny_settings | longer | {"scorer.images": 30, "scorer.c": 0.02}
    result = boxseek.train(
        shapes, tmp_path / "run", preset="paper-fast", settings=settings, quiet=True
    )
    assert result.map == result.boxes["attended"]["map"] > 0.05
    again = boxseek.evaluate(shapes, model=tmp_path / "run", quiet=True)
    assert again.map == pytest.approx(result.map, abs=0.005)


def test_the_paper_preset_runs_on_crops_and_a_sample_of_negatives(shapes, tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors")
    chosen = boxseek.load_dataset(shapes).classes[0]
    settings = {
        "classes": [chosen],
        "other_images": 2,
        "backbone": {"name": str(tmp_path), "size": 112},
        "agent": {"crop_network": "test_resnet", "crop_size": 32, "hidden": 32},
        "learner.updates": 20,
        "search.steps": 12,
    }
    result = boxseek.train(shapes, tmp_path / "run", preset="paper", settings=settings, quiet=True)
    positives = [s for s in boxseek.load_dataset(shapes, "val") if 0 in s.class_id]
    assert (list(result.ap), result.images) == ([chosen], len(positives) + 2)
    found = boxseek.Detector.load(tmp_path / "run").predict(positives[0].path, confidence=0)
    assert len(found) and found.trajectories
