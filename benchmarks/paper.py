"""The 2015 paper's other claims, for a run of a paper preset; or the crop observer's speed.

python -m benchmarks.paper [RUN]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import timm
import torch

from benchmarks.common import median_seconds, random_world, show
from benchmarks.runs import FinishedRun
from boxseek.actors.rollout import RolloutActor
from boxseek.common.boxes import pairwise_iou
from boxseek.config.presets import build_config
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.ranking import proposal_order
from boxseek.methods.paper.builder import CropBuilder
from boxseek.methods.paper.pictures import Pictures
from boxseek.replay.messages import ChunkId, Weights
from boxseek.replay.transport import MemoryTransport
from boxseek.vision.backbones.weights import read_checkpoint

PROPOSALS = 10


def claims(run: Path) -> None:
    recalled, attended_ever, from_search, from_image = [], [], [], []
    for sample, attended in FinishedRun(run).searches():
        boxes = attended.box * ([sample.width, sample.height] * 2)
        hits = (pairwise_iou(boxes, sample.xyxy) >= 0.5)[:, ~sample.difficult]
        recalled += list(hits[proposal_order(attended)[:PROPOSALS]].any(axis=0))
        attended_ever += list(hits.any(axis=0))
        own = attended.class_id[:, None] == sample.class_id[~sample.difficult]
        triggered = hits & own & (attended.action == TRIGGER)[:, None]
        first = triggered.argmax(axis=0)[triggered.any(axis=0)]
        for steps, column in ((from_search, attended.search), (from_image, attended.class_id)):
            steps += list(first - np.searchsorted(column, column[first]) + 1)
    show(f"Recall at {PROPOSALS} proposals an image", 100 * np.mean(recalled), "%")
    show("Recall of all attended regions", 100 * np.mean(attended_ever), "%")
    for since, steps in (("its search's start", from_search), ("the first box", from_image)):
        note = f"mean {np.mean(steps):.1f}"
        show(f"Steps to a detection from {since}, median", np.median(steps), "steps", note)


def crop_speed() -> None:
    torch.set_num_threads(1)
    config, transport = (
        build_config("paper", overrides={"rollout.chunk_steps": 8}),
        MemoryTransport(),
    )
    # So many pictures that no chunk meets the crops that an earlier one left in memory.
    *_, objects = random_world(config, images=1000)
    pictures = np.random.default_rng(0).integers(256, size=(1000, 448, 448, 3), dtype=np.uint8)
    builder = CropBuilder(config, 2, read_checkpoint(config.backbone.name))
    transport.publish(Weights(0, 0.1, builder.make_network().state_dict()))
    objects = objects._replace(class_id=objects.class_id % 2)
    actor = RolloutActor(builder, Pictures(pictures), objects, transport, ChunkId(0, 0, 0))
    actor.refresh()
    chunks = itertools.count()
    seconds = median_seconds(lambda: actor.collect(next(chunks)), repeats=3)
    ours = config.rollout.episodes * config.rollout.chunk_steps / seconds
    with torch.inference_mode():
        vgg, crop = timm.create_model("vgg16").eval(), torch.rand(1, 3, 224, 224)
        theirs = 1 / median_seconds(lambda: vgg(crop), repeats=3)
    show("VGG-16 on one crop at a time, fp32, one core", theirs, "steps/s")
    show("The paper preset, one core", ours, "steps/s", f"{ours / theirs:.1f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:]:
        claims(Path(sys.argv[1]))
    else:
        crop_speed()
