"""The encoding stage: fill the feature store on the learner's node, with several encoders."""

import random
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from boxseek.actors.encoder import Encoder
from boxseek.cluster.pool import Worker
from boxseek.common.errors import DataError
from boxseek.common.files import digest
from boxseek.learner.neck_learner import NeckLearner
from boxseek.training import minutes
from boxseek.training.session import Session

IMAGES_PER_JOB = 8
KEYS_PER_CHECK = 512


def encode_missing(
    session: Session, learner: Worker[NeckLearner], files: Mapping[str, Path], backbone: bytes
) -> set[str]:
    """Encode what the store lacks of `files`, by key. Returns the keys that have to be left out.

    Each image is stored as it arrives, so an interrupted pass goes on where it stopped.
    """
    pool, config = session.pool, session.config
    missing = _find_missing(session, learner, list(files))
    cached = len(files) - len(missing)
    if config.minutes is not None and not session.checkpoint.deadlines:
        each = pool.call(
            learner, lambda _, weights: minutes.encoding_seconds(config, weights), backbone
        )
        images = min(len(missing), minutes.MIN_IMAGES) + minutes.LEARNING_IN_IMAGES
        minutes.refuse_too_short(config, 0, images * each)
    if not missing:
        return set()
    random.Random(config.seed).shuffle(missing)  # so that a part of it is a fair sample
    arguments = (
        config,
        pool.engine.share(backbone),
        pool.call(learner, lambda one: one.store.precision),
    )
    encoders = [
        pool.start("encoder", index, Encoder, lambda: arguments, session.plan.worker)
        for index in range(session.plan.encoders)
    ]

    def submit(encoder: Worker[Encoder], keys: list[str]) -> Future[list[Any]]:
        return pool.submit(encoder, Encoder.encode, [_read(files[key], key) for key in keys])

    left_out, done = set(missing), cached
    try:
        with session.stage("encode") as advance:
            for keys, outcomes in pool.spread(encoders, _jobs(session, missing, cached), submit):
                good = {}
                for key, outcome in zip(keys, outcomes, strict=True):
                    if isinstance(outcome, DataError):
                        session.note(f"Left out: {outcome}")
                    else:
                        good[key] = outcome
                pool.call(learner, lambda one, tokens: one.store.write(tokens), good)
                left_out -= good.keys()
                done += len(keys)
                session.metrics("encoded_images").inc(len(good))
                advance(done / len(files), f"{done:,} of {len(files):,} images")
                if session.save_is_due():
                    session.save()
                session.check()
    finally:
        pool.stop(*encoders)
    if done < len(files):
        session.note(
            f"--minutes leaves no time to encode {len(files) - done:,} of {len(files):,} images. "
            "Training and scores use a random sample: the rest."
        )
    return left_out


def _find_missing(session: Session, learner: Worker[NeckLearner], keys: Sequence[str]) -> list[str]:
    """In short calls, since checking a large cache reads all of it."""
    missing: list[str] = []
    with session.stage("cache") as advance:
        for start in range(0, len(keys), KEYS_PER_CHECK):
            part = keys[start : start + KEYS_PER_CHECK]
            missing += session.pool.call(learner, lambda one, k: one.store.cache.missing(k), part)
            advance((start + len(part)) / len(keys), "")
            session.check()
    return missing


def _jobs(session: Session, keys: list[str], cached: int) -> Iterator[list[str]]:
    """They stop early where --minutes leaves no time for more."""
    reserved = 60 * (session.config.minutes or 0) * (1 - minutes.ENCODING_SHARE)
    for start in range(0, len(keys), IMAGES_PER_JOB):
        if cached + start >= minutes.MIN_IMAGES and session.seconds_left < reserved:
            return
        yield keys[start : start + IMAGES_PER_JOB]


def _read(path: Path, key: str) -> tuple[str, bytes]:
    content = path.read_bytes()
    if digest(content) != key:
        raise DataError(f"{path}: changed while the run was reading it. Start the run again.")
    return str(path), content
