"""Precision at the equal error rate for a single class, by 5-fold cross-validation.

python -m benchmarks.cows DATA

The paper's features. The codebook and C are chosen inside each fold, and three boxes an image are
ranked by their scores.
"""

import sys
from functools import partial

import numpy as np

import boxseek
from benchmarks.common import show
from boxseek.common.boxes import iou
from boxseek.common.images import read_image
from boxseek.config.presets import build_config
from boxseek.methods.structured.binary import train_binary
from boxseek.methods.structured.corpus import WordCorpus, labelled
from boxseek.methods.structured.features import weight_maps
from boxseek.methods.structured.proposals import propose
from boxseek.methods.structured.recipes import WORDS
from boxseek.methods.structured.regularisation_path import train_structured
from boxseek.methods.structured.selection import train_with_best_c
from boxseek.methods.structured.words import assign_words, describe, learn_codebook

FOLDS = 5


def main(path: str) -> None:
    settings, dataset = build_config("structured-paper").structured, boxseek.load_dataset(path)
    trainers = {
        "Structured": (partial(train_structured, tolerance=settings.tolerance), settings.c),
        "Binary": (train_binary, settings.binary_c),
    }
    described = [describe(np.asarray(read_image(sample.path)[0])) for sample in dataset]
    found = {name: [] for name in trainers}
    for held in np.array_split(np.random.default_rng(0).permutation(len(dataset)), FOLDS):
        rows = np.setdiff1d(np.arange(len(dataset)), held)
        codebook = learn_codebook((described[row] for row in rows), len(rows))
        points = [assign_words(one, codebook, settings.grid) for one in described]
        images = labelled(WordCorpus.of(points, settings.grid, settings.words), dataset.samples)
        for name, (train, c_values) in trainers.items():
            fit = partial(lambda train, part, c: train(part, 0, c), train)
            weights = train_with_best_c(
                [images[row] for row in rows], 0, fit, c_values, settings.folds, seed=0
            )
            for image in (images[row] for row in held):
                boxes, scores = propose(weight_maps(image.features, weights[None])[0], WORDS.search)
                hit = iou(boxes.astype(np.float32), image.xyxy[0]) > 0.5
                found[name] += zip(scores, hit & (hit.cumsum() == 1), strict=True)
    for name, pairs in found.items():
        scores, hits = map(np.array, zip(*pairs, strict=True))
        # Precision equals recall where there are as many detections as cows.
        kept = np.argsort(-scores, kind="stable")[: len(dataset)]
        show(f"{name} training", 100 * hits[kept].sum() / len(dataset), "%")


if __name__ == "__main__":
    main(sys.argv[1])
