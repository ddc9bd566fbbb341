"""From images to the maps that an agent searches: encode, train the neck, and apply it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor

from boxseek.cluster.pool import Replaced, T, Worker
from boxseek.common.errors import DataError
from boxseek.common.files import cache_home
from boxseek.common.images import read_image, square_pixels
from boxseek.compute.threads import map_on_cores
from boxseek.config.data_defaults import neck_updates
from boxseek.data.dataset import Dataset, Sample
from boxseek.data.objects import Objects
from boxseek.learner.neck_learner import FeaturesMissing, NeckLearner
from boxseek.training.encoding import encode_missing
from boxseek.training.inputs import Inputs
from boxseek.training.learning import learn
from boxseek.training.session import Session
from boxseek.vision.cache import cache_name
from boxseek.vision.maps import FeatureMaps

SHARE_OF_MINUTES = 0.55  # of what encoding leaves
IMAGES_A_CALL = 128


@dataclass(frozen=True)
class Mapped:
    """A split, and the map of each of its images."""

    dataset: Dataset
    scenes: FeatureMaps


def make_maps(session: Session, inputs: Inputs) -> tuple[Mapped, Mapped]:
    """The training and the held-out split, less any image that could not be encoded."""
    config, state, pool = session.config, session.state, session.pool
    data, keys, backbone = inputs.data, inputs.keys, inputs.backbone
    cache, objects = cache_name(inputs.backbone_sha256, config), Objects.of(data.train.samples)

    def arguments() -> Sequence[object]:
        train_keys = [keys[sample.path] for sample in data.train]
        return config, cache, train_keys, objects, len(data.train.classes)

    learner = pool.start("learner", 0, NeckLearner, arguments, session.plan.lone_learner)
    while True:
        try:
            files = {
                key: path for path, key in keys.items() if key not in state.get("left_out", ())
            }
            left_out = encode_missing(session, learner, files, backbone)
            state["left_out"] = dict.fromkeys([*state.get("left_out", ()), *sorted(left_out)])
            train, held_out = (
                replace(part, samples=[s for s in part if keys[s.path] not in state["left_out"]])
                for part in (data.train, data.held_out)
            )
            if not train.object_counts().any() or not held_out.samples:
                raise DataError("Too few images could be encoded to train and score. Allow more.")
            _train_neck(session, learner, len(train), inputs.head_start.get("neck", {}))
            every = [keys[sample.path] for sample in (*train, *held_out)]
            maps = _gather(
                session, every, lambda part: pool.call(learner, NeckLearner.scenes, part)
            )
        except (Replaced, FeaturesMissing):
            continue  # the new learner may be on a node with an empty cache
        pool.stop(learner)
        return Mapped(train, maps[: len(train)]), Mapped(held_out, maps[len(train) :])


def _train_neck(
    session: Session, learner: Worker[NeckLearner], images: int, start: dict[str, Tensor]
) -> None:
    state = session.state
    session.pool.call(learner, NeckLearner.begin, set(state["left_out"]), start, state.get("neck"))
    updates = neck_updates(session.config.neck, images, has_head_start=bool(start))
    budget = session.budget("neck", updates, SHARE_OF_MINUTES * session.seconds_left)
    learn(session, "neck", learner, budget)


def make_pictures(session: Session, inputs: Inputs) -> tuple[Mapped, Mapped]:
    """For the crop observer, whose scenes are the pictures themselves."""
    train, held_out, size = inputs.data.train, inputs.data.held_out, session.config.backbone.size
    reader = load(inputs.backbone)

    def squash(sample: Sample) -> NDArray[np.uint8]:
        return square_pixels(read_image(sample.path, at_least=size)[0], size)

    def pictures(samples: Sequence[Sample]) -> FeatureMaps:
        return FeatureMaps(
            np.stack(list(map_on_cores(squash, samples))), reader, len(train.classes)
        )

    scenes = _gather(session, [*train, *held_out], pictures)
    return Mapped(train, scenes[: len(train)]), Mapped(held_out, scenes[len(train) :])


def _gather(
    session: Session, items: Sequence[T], make: Callable[[Sequence[T]], FeatureMaps]
) -> FeatureMaps:
    """The maps go to a file with no name: they may outgrow memory, and nothing is left behind."""
    cache_home().mkdir(parents=True, exist_ok=True)
    with session.stage("map") as advance, tempfile.TemporaryFile(dir=cache_home()) as file:
        for start in range(0, len(items), IMAGES_A_CALL):
            session.check()
            part = make(items[start : start + IMAGES_A_CALL])
            file.write(part.maps.data)
            advance((start + len(part)) / len(items), f"{start + len(part):,} images")
        file.flush()
        maps = np.memmap(file, part.maps.dtype, "r", shape=(len(items), *part.maps.shape[1:]))
    return replace(part, maps=maps)
