"""From images to visual words, with the describers sharing the work."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxseek.actors.describer import Describer, File
from boxseek.data.dataset import Sample
from boxseek.data.loading import TrainingData
from boxseek.methods.structured.corpus import WordCorpus
from boxseek.training.session import Session

IMAGES_PER_JOB = 8
CODEBOOK_IMAGES = 400  # the descriptors that are clustered come from this many, at most


def make_words(
    session: Session, data: TrainingData
) -> tuple[WordCorpus, WordCorpus, NDArray[np.float32]]:
    """The training and the held-out corpus, and the codebook, which the checkpoint keeps."""
    pool, settings, seed = session.pool, session.config.structured, session.config.seed
    workers = [
        pool.start("encoder", index, Describer, tuple, session.plan.worker)
        for index in range(session.plan.encoders)
    ]
    if session.checkpoint.codebook is None:
        chosen = data.train.samples[:: -(-len(data.train) // CODEBOOK_IMAGES)]
        each = -(-settings.descriptors // len(chosen))
        sampled = session.map_in_jobs(
            "sample",
            workers,
            chosen,
            IMAGES_PER_JOB,
            lambda worker, part: pool.submit(worker, Describer.sample, _read(part), each, seed),
        )
        session.checkpoint.codebook = pool.retry(
            workers[0], Describer.cluster, sampled, settings.words, seed
        )
        session.save()
    codebook = session.checkpoint.codebook
    points = session.map_in_jobs(
        "encode",
        workers,
        [*data.train, *data.held_out],
        IMAGES_PER_JOB,
        lambda w, part: pool.submit(w, Describer.assign, _read(part), codebook, settings.grid),
    )
    pool.stop(*workers)
    parts = points[: len(data.train)], points[len(data.train) :]
    train, held_out = (WordCorpus.of(part, settings.grid, settings.words) for part in parts)
    return train, held_out, codebook


def _read(samples: Sequence[Sample]) -> list[File]:
    return [(str(sample.path), sample.path.read_bytes()) for sample in samples]
