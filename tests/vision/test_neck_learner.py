import numpy as np

import boxseek
from boxseek.config.presets import build_config
from boxseek.data.objects import Objects
from boxseek.learner.neck_learner import NeckLearner
from boxseek.training.results import half_precision
from tests.support import TINY


def test_maps_come_from_the_weights_as_a_model_stores_them(shapes):
    dataset = boxseek.load_dataset(shapes, "val")
    objects, keys = Objects.of(dataset.samples[:1]), ["0" * 64]
    tokens = np.random.default_rng(0).integers(-127, 128, (65, 1, 128), dtype=np.int8)

    def learner_from(weights):
        learner = NeckLearner(
            build_config(overrides=TINY), "stored", keys, objects, len(dataset.classes)
        )
        learner.store({keys[0]: tokens})
        learner.begin(set(), weights, None)
        return learner

    learner = learner_from({})
    stored = learner_from(half_precision(learner.state()["network"]))
    assert np.array_equal(learner.scenes(keys).maps, stored.scenes(keys).maps)
