"""Run folders with known detections, written without training."""

import json

import numpy as np
import torch

from boxseek.common.detections import Detections, Trajectory
from boxseek.config.schema import Config
from boxseek.data.loading import load_for_training
from boxseek.data.results import to_records
from boxseek.evaluation.result import Result
from boxseek.methods.agent.actions import TRIGGER
from boxseek.runs.folder import RunFolder
from boxseek.runs.model import Card, StoredModel

RIGHT, BIGGER = 0, 4
ACTIONS = [RIGHT, RIGHT, BIGGER, TRIGGER]


def search_ending_at(box):
    """Comes in from the left. At step t the chosen action is worth t + 1, and the others -1."""
    shifts = np.array([0.6, 0.4, 0.2, 0])[:, None] * (box[2] - box[0]) * [1, 0, 1, 0]
    q = np.full((4, 9), -1, np.float32)
    q[range(4), ACTIONS] = range(1, 5)
    return Trajectory((box - shifts).astype(np.float32), np.array(ACTIONS), q)


def flawed(sample):
    """Finds the first object twice, and misses the rest."""
    boxes, class_id = sample.xyxy[:1].repeat(2, axis=0), sample.class_id[:1].repeat(2)
    confidence = np.array([0.9, 0.6], np.float32)[: len(boxes)]
    return Detections(boxes, confidence, class_id, [search_ending_at(box) for box in boxes])


def write_run(path, data, find=flawed, log=(), scored=None):
    """Returns the run's `detect`, whose `calls` lists the images that it was given."""
    folder, held_out = RunFolder(path), load_for_training([data]).held_out
    by_path = {sample.path: sample for sample in held_out}
    if scored:
        held_out = type(held_out)(held_out.classes, held_out.samples[:scored], held_out.split)
    found = [find(sample) for sample in held_out]
    record = {
        "data": [str(data)],
        "split": None,
        "preset": "default",
        "train_images": 6,
        "separate_copies": True,
    }
    folder.begin(Config(), record | {"boxseek": "0"})
    card = Card(classes=held_out.classes, confidence=0.5, backbone_sha256="", config=Config())
    StoredModel(card, {"part": {"weight": torch.zeros(1)}}).save(folder.model)
    folder.scores.parent.mkdir()
    folder.scores.write_text(json.dumps(Result.of(held_out, found).to_json()))
    records = [
        row
        for sample, one in zip(held_out, found, strict=True)
        for row in to_records(sample.path, one, held_out.classes)
    ]
    folder.detections.write_text(json.dumps(records))
    if scored:
        folder.images.write_text(json.dumps([str(sample.path) for sample in held_out]))
    for row in log:
        folder.log(row)

    def detect(paths):
        detect.calls += paths
        return [find(by_path[path]) for path in paths]

    detect.calls = []
    return detect
