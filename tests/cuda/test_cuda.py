"""The CUDA path against the CPU's results. Resources no Ray, Redis or network."""

import numpy as np
import pytest
import torch

import boxseek
from boxseek.actors.rollout import RolloutActor
from boxseek.common.boxes import pairwise_iou
from boxseek.methods.agent.moves import Moves
from boxseek.methods.agent.rewards import action_rewards
from boxseek.replay.messages import ChunkId, Weights
from boxseek.replay.transport import MemoryTransport
from tests.agent.worlds import small_world
from tests.cuda.roles import config_on, learn, roles

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_a_replayed_rollout_acts_and_is_rewarded_as_on_the_cpu():
    config, transport = config_on("cuda"), MemoryTransport()
    builder, maps, objects = small_world(config)
    actor = RolloutActor(builder, maps, objects, transport, ChunkId(0, 0, 0))
    observe, boxes = builder.make_observer(CPU, torch.float32).on(maps.to(CPU)), set()
    for version in range(6):  # past the point where the graph is captured
        network = builder.make_network()
        transport.publish(Weights(version, 0.0, network.state_dict()))
        actor.refresh()
        steps = actor.collect(version)
        steps = type(steps)(*(column.cpu() for column in steps))
        q = network(observe(steps.state()), steps.class_id.long()).q
        assert (q.argmax(dim=1) == steps.action).float().mean() > 0.99
        rewards, _ = action_rewards(
            Moves(0.2, 0.02, CPU).outcomes(steps.box), steps.target, config.agent.trigger_iou
        )
        assert (
            rewards.gather(1, steps.action.long()[:, None])[:, 0] == steps.reward
        ).float().mean() > 0.999
        boxes.add(float(steps.box[:128].sum()))
    assert len(boxes) == 6, "each replay draws new starts"


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_learner_learns_as_on_the_cpu_and_checkpoints_cross_over(precision):
    on_cpu, on_cuda = roles(config_on("cpu")), roles(config_on("cuda", precision))
    expected = learn(*on_cpu, 200).loss
    assert learn(*on_cuda, 200).loss == pytest.approx(expected, rel=0.1)
    for (learner, _), device in ((on_cpu, "cuda"), (on_cuda, "cpu")):
        state = learner.state()
        state.replay.latest = {}
        assert learn(*roles(config_on(device), state), 240).loss == pytest.approx(expected, rel=0.2)


def test_stepping_and_updating_never_synchronise():
    learner, actor = roles(config_on("cuda", "bf16"))
    learn(learner, actor, 100)
    torch.cuda.set_sync_debug_mode("error")
    try:
        steps, loss = actor._play_chunk(), learner._update()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert steps.box.is_cuda and torch.isfinite(loss)


def test_a_model_trained_on_cuda_detects_the_same_on_the_cpu(shapes, tiny_settings, tmp_path):
    longer = {"neck.updates": 400, "learner.updates": 600, "cluster.device": "cuda"}
    boxseek.train(
        shapes, tmp_path / "run", settings=tiny_settings | longer, engine="inline", quiet=True
    )
    images = [sample.path for sample in boxseek.load_dataset(shapes, "train")]
    on_cpu, on_cuda = (
        boxseek.Detector.load(tmp_path / "run", device=device, precision="fp32").predict(
            images, 0.3
        )
        for device in ("cpu", "cuda")
    )
    best = [
        pairwise_iou(a.xyxy, b.xyxy).max(axis=1, initial=0)
        for a, b in zip(on_cpu, on_cuda, strict=True)
    ]
    assert len(np.concatenate(best)) > 30
    assert np.mean(np.concatenate(best) > 0.95) > 0.95
