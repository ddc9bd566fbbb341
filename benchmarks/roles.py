"""Each role's work alone, and the learner on Ray.

python -m benchmarks.roles
"""

import io
import time
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.common import CLASSES, median_seconds, random_world, show
from boxseek.actors.encoder import Encoder
from boxseek.actors.rollout import RolloutActor
from boxseek.common.detections import Detections
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.config.presets import build_config
from boxseek.config.schema import Config
from boxseek.data.dataset import Dataset, Sample
from boxseek.evaluation.average_precision import score
from boxseek.learner.q_learner import QLearner
from boxseek.learner.schedules import TrainingBudget
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.replay.messages import ChunkId
from boxseek.replay.transport import MemoryTransport
from boxseek.vision.backbones.weights import read_checkpoint

ENDLESS = TrainingBudget(10**9)
WIDE_NETWORK = {"agent.lattice": 7, "agent.hidden": 416}  # 1.6M parameters


def inline_roles(config: Config) -> tuple[QLearner, RolloutActor]:
    (builder, maps, objects), transport = random_world(config), MemoryTransport()
    learner = QLearner(builder, maps, transport)
    learner.run(ENDLESS)  # publishes the first weights
    return learner, RolloutActor(builder, maps, objects, transport, ChunkId(0, 0, 0))


def rollout_rate(config: Config) -> float:
    _, actor = inline_roles(config)
    actor.refresh()
    steps = config.rollout.episodes * config.rollout.chunk_steps
    return steps / median_seconds(lambda: actor.collect(0), warm_ups=5)


def learner_rate(config: Config) -> float:
    """With the actor taking turns in the same process."""
    learner, actor = inline_roles(config)
    marks = []
    for seconds in (3, 5):  # the first stretch warms up
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            actor.run()
            updates = learner.run(ENDLESS).updates
        marks.append((time.perf_counter(), updates))
    (began, before), (ended, after) = marks
    return (after - before) * config.learner.batch / (ended - began)


def search_rate(config: Config) -> float:
    """Seeds included, 64 images at once, as an evaluator searches."""
    (builder, maps, _), device = random_world(config, images=64), pick_device()
    weights = builder.make_network().state_dict()
    agent, maps = Agent(builder, {"agent": weights}, device, pick_dtype(device)), maps.to(device)
    steps = sum(len(attended.box) for attended in agent.attend(maps))
    return steps / median_seconds(lambda: agent.attend(maps))


def encoding_rate(config: Config) -> float:
    encoder = Encoder(config, read_checkpoint(config.backbone.name), "auto")
    Image.effect_noise((500, 375), 30).convert("RGB").save(file := io.BytesIO(), "JPEG")
    return 4 / median_seconds(lambda: encoder.encode([("noise", file.getvalue())] * 4), repeats=3)


def scoring_rate(images: int = 2000) -> float:
    random = np.random.default_rng(0)

    def boxes(count: int) -> tuple[np.ndarray, np.ndarray]:
        corners = np.sort(random.uniform(0, 500, (count, 2, 2)), axis=1).astype(np.float32)
        return corners.reshape(count, 4), random.integers(CLASSES, size=count)

    samples = [Sample(Path(), 500, 500, *boxes(3), np.zeros(3, bool)) for _ in range(images)]
    guesses = (boxes(100) for _ in samples)
    found = [Detections(xyxy, random.random(100, np.float32), ids) for xyxy, ids in guesses]
    dataset = Dataset([str(index) for index in range(CLASSES)], samples, "random")
    return images / median_seconds(lambda: score(dataset, found), repeats=3)


def ray_rates(config: Config, seconds: float = 12) -> tuple[float, float]:
    """The learner's samples/s, and its samples per insert, with one actor and a real Redis."""
    from boxseek.cluster.launch import Services, open_engine

    with open_engine("ray", Services(), config) as engine:
        plan, (builder, maps, objects) = engine.reserve(config.cluster), random_world(config)
        maps, first = engine.share(maps), ChunkId(0, 0, 0)
        learner = engine.start(QLearner, (builder, maps, engine.transport), plan.learner)
        actor = engine.start(
            RolloutActor, (builder, maps, objects, engine.transport, first), plan.worker
        )
        acting, marks = actor.call(RolloutActor.run), []
        while len(marks) < 2 or marks[-1][0] - marks[0][0] < seconds:
            learning = learner.call(QLearner.run, ENDLESS)
            while not learning.done():
                wait([acting, learning], return_when=FIRST_COMPLETED)
                acting = actor.call(RolloutActor.run) if acting.done() else acting
            if (report := learning.result()).updates >= 100:
                marks.append((time.perf_counter(), report.figures["learner_samples"]))
    (began, before), (ended, after) = marks[0], marks[-1]
    return (after - before) / (ended - began), report.figures["replay_samples_per_insert"]


def main() -> None:
    config, threads = build_config(), torch.get_num_threads()
    torch.set_num_threads(1)
    show("Encoding, one core", encoding_rate(config), "images/s")
    show("Scoring, 100 boxes an image, one core", scoring_rate(), "images/s")
    show("Search, one core", search_rate(config), "steps/s")
    show("Rollout, one core", rollout_rate(config), "steps/s")
    torch.set_num_threads(threads)
    for each in (config, build_config(overrides=WIDE_NETWORK)):
        network = AgentBuilder(each, CLASSES, {}).make_network()
        size = sum(value.numel() for value in network.parameters())
        rate, ratio = ray_rates(each)
        note = f"{size / 1e6:.1f}M parameters, {ratio:.2f} samples an insert"
        show(f"Learner on Ray and Redis, {threads} cores", rate, "samples/s", note)


if __name__ == "__main__":
    main()
