"""The structured SVM: oracles find the most violated boxes, and the learner solves."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boxseek.actors.oracle import Oracle, SvmEvaluator
from boxseek.cluster.pool import Replaced, Worker
from boxseek.config.schema import Config
from boxseek.data.dataset import Dataset
from boxseek.learner.svm_learner import SolverLost, SvmLearner, SvmRound
from boxseek.methods.structured.corpus import Corpus, DenseCorpus, labelled
from boxseek.methods.structured.features import LabelledImage
from boxseek.methods.structured.model import ClassModel, StructuredModel
from boxseek.methods.structured.oracle import Constraints
from boxseek.methods.structured.recipes import recipe_for
from boxseek.methods.structured.selection import train_with_best_c
from boxseek.methods.structured.word_encoding import make_words
from boxseek.training import neck
from boxseek.training.inputs import Inputs
from boxseek.training.minutes import SVM_SHARE
from boxseek.training.results import Outcome
from boxseek.training.session import Session

IMAGES_PER_JOB = 32
Weights = NDArray[np.float64]


def read_backbone(config: Config) -> bytes:
    return neck.read_backbone(config) if config.uses_neck else b""


def train(session: Session, inputs: Inputs) -> Outcome:
    """The checkpoint keeps each class's weights as they are solved."""
    config, pool, plan = session.config, session.pool, session.plan
    (dataset, corpus), (held_out, held_corpus), parts = _features(session, inputs)
    shared = pool.engine.share(corpus)
    oracles = [
        pool.start("actor", index, Oracle, lambda: (config, shared, dataset), plan.worker)
        for index in range(plan.encoders)
    ]
    classes = np.flatnonzero(dataset.object_counts()).tolist()
    trained = {
        "final": _ConstraintGeneration(session, oracles, labelled(corpus, dataset.samples)).solve(
            classes
        )
    }
    if config.structured.baseline:
        weights = session.map_each("baseline", oracles, classes, Oracle.train_baseline)
        trained["binary"] = dict(zip(classes, weights, strict=True))
        parts["binary"] = _tensors({str(k): value for k, value in trained["binary"].items()})

    search, models = recipe_for(config.structured).search, {}
    for kind, by_class in trained.items():
        finished = session.map_each("rerank", oracles, classes, partial(_finish, by_class))
        models[kind] = StructuredModel(dict(zip(classes, finished, strict=True)), search)
    parts["svm"] = _tensors(models["final"].arrays())
    pool.stop(*oracles)

    arguments = (pool.engine.share(models), pool.engine.share(held_corpus), held_out)
    evaluators = [
        pool.start("evaluator", index, SvmEvaluator, lambda: arguments, plan.worker)
        for index in range(config.cluster.evaluators or plan.encoders)
    ]
    found = session.map_in_jobs(
        "evaluate",
        evaluators,
        range(len(held_out)),
        IMAGES_PER_JOB,
        lambda worker, rows: pool.submit(worker, SvmEvaluator.detect, rows),
    )
    return Outcome(parts, held_out, found, session.checkpoint.svm_rounds)


def _features(
    session: Session, inputs: Inputs
) -> tuple[tuple[Dataset, Corpus], tuple[Dataset, Corpus], dict[str, dict[str, torch.Tensor]]]:
    """Each split with its corpus, and the parts of the model that make such features."""
    if not session.config.uses_neck:
        words, held_words, codebook = make_words(session, inputs.data)
        parts = {"features": _tensors({"codebook": codebook})}
        return (inputs.data.train, words), (inputs.data.held_out, held_words), parts
    train, held_out, weights = neck.make_maps(session, inputs)
    moments = DenseCorpus.moments_of(train.images)
    return (
        (train.dataset, DenseCorpus(train.images, moments)),
        (held_out.dataset, DenseCorpus(held_out.images, moments)),
        {"neck": weights, "features": _tensors({"moments": moments})},
    )


class _ConstraintGeneration:
    """The driver's end of constraint generation."""

    def __init__(
        self, session: Session, oracles: Sequence[Worker[Oracle]], images: list[LabelledImage]
    ) -> None:
        self._session, self._oracles, self._images = session, oracles, images
        self._settings = session.config.structured
        self._deadline = float("inf")

    def solve(self, classes: Sequence[int]) -> dict[int, Weights]:
        session, settings = self._session, self._settings
        solved = session.checkpoint.svm
        end = time.monotonic() + SVM_SHARE * session.seconds_left
        learner = session.pool.start("learner", 0, SvmLearner, tuple, session.plan.learner)
        with session.stage("svm") as advance:
            for class_id in (k for k in classes if k not in solved):
                now = time.monotonic()
                self._deadline = now + (end - now) / (len(classes) - len(solved))
                progress = partial(advance, len(solved) / len(classes))
                train = partial(self._train, learner, progress, class_id)
                solved[class_id] = train_with_best_c(
                    self._images, class_id, train, settings.c, settings.folds, session.config.seed
                )
                session.save()
        session.pool.stop(learner)
        return solved

    def _train(
        self,
        learner: Worker[SvmLearner],
        progress: Callable[[str], None],
        class_id: int,
        images: Sequence[LabelledImage],
        c_values: Sequence[float],
    ) -> list[Weights]:
        session, pool, count = self._session, self._session.pool, len(self._oracles)
        rows = [image.index for image in images]
        shards = [rows[start::count] for start in range(count)]
        dimensions = images[0].features.cells().shape[1]
        while True:
            with suppress(Replaced, SolverLost):
                pool.call(learner, SvmLearner.begin, dimensions, c_values, self._settings.tolerance)
                weights = np.zeros(dimensions)
                while True:
                    session.check()
                    ask = partial(self._ask, class_id, weights)
                    parts = [part for _, part in pool.spread(self._oracles, shards, ask)]
                    is_late = time.monotonic() > self._deadline
                    report = pool.call(learner, SvmLearner.update, parts, is_late)
                    progress(f"duality gap {report.gap:.1%}")
                    self._record(report)
                    if report.trained:
                        return report.trained
                    weights = report.weights

    def _ask(
        self, class_id: int, weights: Weights, oracle: Worker[Oracle], rows: list[int]
    ) -> Future[Constraints]:
        return self._session.pool.submit(oracle, Oracle.most_violated, rows, class_id, weights)

    def _record(self, report: SvmRound) -> None:
        session = self._session
        session.checkpoint.svm_rounds += 1
        session.metrics("learner_updates", "svm").inc()
        session.metrics.update("learner_loss", report.objective, "svm")
        session.log("svm", updates=session.checkpoint.svm_rounds, duality_gap_ratio=report.gap)


def _finish(weights: dict[int, Weights], oracle: Oracle, class_id: int) -> ClassModel:
    return oracle.finish(class_id, weights[class_id])


def _tensors(arrays: dict[str, NDArray[Any]]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(value) for name, value in arrays.items()}
