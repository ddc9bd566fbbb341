"""A learner and its actor on a small world, on either device."""

from boxseek.actors.rollout import RolloutActor
from boxseek.config.presets import build_config
from boxseek.learner.q_learner import QLearner
from boxseek.learner.schedules import TrainingBudget
from boxseek.replay.messages import ChunkId
from boxseek.replay.transport import MemoryTransport
from tests.agent.worlds import small_world
from tests.support import TINY


def config_on(device, precision="fp32"):
    return build_config(overrides=TINY | {"cluster.device": device, "cluster.precision": precision})


def roles(config, state=None):
    (builder, maps, objects), transport = small_world(config), MemoryTransport()
    learner = QLearner(builder, maps, transport, state)
    return learner, RolloutActor(builder, maps, objects, transport, ChunkId(0, 0, 0))


def learn(learner, actor, updates):
    while (report := learner.run(TrainingBudget(1000))).updates < updates:
        actor.run()
    return report
