"""Run folders with known detections, written without training."""

import html
import json
import re
from dataclasses import replace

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

RIGHT, LEFT, BIGGER = 0, 1, 4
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


def weak(sample):
    """Four searches for the first object, and none for the rest.

    The first finds it at its third step, and then wanders off and triggers. The second runs out of
    steps beside it. The last two are duplicates, far under the threshold.
    """
    if not len(sample.xyxy):
        return Detections.empty()
    box = sample.xyxy[0]
    plain = search_ending_at(box)
    wandering = replace(plain, xyxy=plain.xyxy[[1, 2, 3, 0]], detection_step=2)
    stopped = replace(plain, xyxy=plain.xyxy[[3, 2, 1, 0]], action=np.full(4, LEFT))
    searches = [wandering, stopped, plain, plain]
    boxes = np.stack([search.xyxy[search.detection_step] for search in searches])
    confidence = np.array([0.9, 0.6, 0.002, 0.001], np.float32)
    return Detections(boxes, confidence, sample.class_id[:1].repeat(4), searches)


def rename_classes(data, names):
    texts = {file: file.read_text() for file in data.glob("Annotations/*.xml")}
    old_names = sorted(set(re.findall("<name>(.*?)</name>", "".join(texts.values()))))
    for file, text in texts.items():
        for old, new in zip(old_names, names, strict=True):
            text = text.replace(f"<name>{old}<", f"<name>{html.escape(new)}<")
        file.write_text(text, encoding="utf-8")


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
