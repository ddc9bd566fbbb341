"""The first stage: fill the learner's feature cache, with the encoders sharing the work."""

import random
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from boxseek.actors.encoder import Encoder
from boxseek.cluster.pool import Worker
from boxseek.common.errors import DataError
from boxseek.learner.neck_learner import NeckLearner
from boxseek.training.session import Session
from boxseek.vision.backbones.weights import digest

IMAGES_A_JOB = 8
SHARE_OF_MINUTES = 0.6
MIN_IMAGES = 64  # encoded however short the time is


def encode_missing(
    session: Session, learner: Worker[NeckLearner], files: Mapping[str, Path], backbone: bytes
) -> set[str]:
    """Encode what the cache lacks of `files`, by key. Returns the keys that have to be left out.

    Each image is stored as it arrives, so an interrupted pass goes on where it stopped.
    """
    pool = session.pool
    missing = pool.call(learner, NeckLearner.missing, list(files))
    if not missing:
        return set()
    random.Random(session.config.seed).shuffle(missing)  # so that a part of it is a fair sample
    shared = pool.engine.share(backbone)
    encoders = [
        pool.start("encoder", index, Encoder, lambda: (session.config, shared), session.plan.worker)
        for index in range(session.plan.encoders)
    ]

    def submit(encoder: Worker[Encoder], keys: list[str]) -> Future[list[Any]]:
        return pool.submit(encoder, Encoder.encode, [_read(files[key], key) for key in keys])

    left_out, done = set(missing), 0
    jobs = _jobs(missing, _time_is_up(session, len(files) - len(missing)))
    try:
        with session.stage("encode") as advance:
            for keys, outcomes in pool.spread(encoders, jobs, submit):
                good = {}
                for key, outcome in zip(keys, outcomes, strict=True):
                    if isinstance(outcome, DataError):
                        session.note(f"Left out: {outcome}")
                    else:
                        good[key] = outcome
                pool.call(learner, NeckLearner.store, good)
                left_out -= good.keys()
                done += len(keys)
                session.metrics("encoded_images").inc(len(good))
                advance(done / len(missing), f"{done:,} of {len(missing):,} images")
                if session.checkpoint_is_due():
                    session.checkpoint()
                session.check()
    finally:
        pool.stop(*encoders)
    if done < len(missing):
        session.note(
            f"--minutes leaves no time to encode {len(missing) - done:,} of {len(files):,} images. "
            "Training and scores use a random sample: the rest."
        )
    return left_out


def _time_is_up(session: Session, cached: int) -> Callable[[int], bool]:
    if session.config.minutes is None:
        return lambda _: False
    reserved = 60 * session.config.minutes * (1 - SHARE_OF_MINUTES)
    return lambda done: cached + done >= MIN_IMAGES and session.seconds_left < reserved


def _jobs(keys: list[str], time_is_up: Callable[[int], bool]) -> Iterator[list[str]]:
    for start in range(0, len(keys), IMAGES_A_JOB):
        if time_is_up(start):
            return
        yield keys[start : start + IMAGES_A_JOB]


def _read(path: Path, key: str) -> tuple[str, bytes]:
    content = path.read_bytes()
    if digest(content) != key:
        raise DataError(f"{path}: changed while the run was reading it. Start the run again.")
    return str(path), content
