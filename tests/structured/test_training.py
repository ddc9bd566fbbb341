import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.metrics.pairwise import additive_chi2_kernel

from boxseek.common.boxes import iou, pairwise_iou
from boxseek.common.windows import Grid, Window
from boxseek.methods.structured.binary import sample_negatives, train_binary
from boxseek.methods.structured.chi_squared import chi_squared
from boxseek.methods.structured.features import snap
from boxseek.methods.structured.model import StructuredModel
from boxseek.methods.structured.proposals import Search, propose
from boxseek.methods.structured.recipes import DENSE, WORDS, finish_class
from boxseek.methods.structured.regularisation_path import train_structured
from boxseek.methods.structured.selection import cross_validate


def trained(images, recipe, class_ids=(0, 1)):
    weights = {k: train_structured(images, k, [10])[0] for k in class_ids}
    classes = {k: finish_class(images, k, weights[k], recipe) for k in class_ids}
    return StructuredModel(classes, recipe.search)


@pytest.mark.parametrize("recipe", [DENSE, WORDS])
def test_a_model_finds_unseen_objects_and_survives_saving(scenes, recipe):
    model = trained(scenes[:30], recipe)
    restored = StructuredModel.from_arrays(load(save(model.arrays())))
    for image in scenes[30:]:
        found = model.detect(image.features, Window.whole((200, 100)))
        assert found.class_id[0] == image.class_id[0]
        assert iou(found.xyxy[0], image.xyxy[0] * (20, 10, 20, 10)) > 0.5
        assert 0.5 < found.confidence[0] <= 1
        np.testing.assert_equal(
            vars(restored.detect(image.features, Window.whole((200, 100)))), vars(found)
        )


def test_one_image_is_enough_to_train_on(scenes):
    image = scenes[0]
    found = trained([image], WORDS, class_ids=[0]).detect(image.features, Window.whole((10, 10)))
    assert iou(found.xyxy, image.xyxy).max() > 0.5


@pytest.mark.parametrize("train", [train_structured, train_binary])
def test_cross_validation_prefers_a_c_that_can_fit(scenes, train):
    quality = cross_validate(scenes, 0, lambda part: train(part, 0, [1e-4, 100]), folds=2)
    assert quality[1] >= quality[0]
    assert quality[1] > 0.8


def test_cross_validation_holds_each_image_out_once(scenes):
    held_out = []

    def train(part):
        held_out.extend(set(range(40)) - {image.index for image in part})
        return [np.ones(part[0].features.cells().shape[1])]

    cross_validate(scenes, 0, train)
    assert sorted(held_out) == list(range(0, 40, 2))


def test_negatives_overlap_nothing_by_more_than_a_fifth():
    truths = np.array([[4, 4, 20, 20], [18, 2, 30, 12]], float)
    boxes = sample_negatives(truths, Grid(32, 32), 10, np.random.default_rng(0))
    assert len(boxes) == 10
    assert pairwise_iou(boxes, truths).max() <= 0.2
    assert np.triu(pairwise_iou(boxes, boxes), 1).max() <= 0.2


def test_boxes_come_best_first_until_nothing_positive_is_left():
    values = np.full((8, 8), -5.0)
    values[:2, :2], values[5:, 5:] = 1, 2
    boxes, scores = propose(values, Search())
    assert boxes.tolist() == [[5, 5, 8, 8], [0, 0, 2, 2]]
    assert scores.tolist() == [18, 4]


def test_a_higher_level_parts_neighbours():
    values = np.full((8, 8), -1.0)
    values[:2] = 1, 1, 0, 0, 0, 0, 1, 1
    assert propose(values, Search())[0].tolist() == [[0, 0, 8, 2]]
    parted = propose(values, Search(levels=(0.6,)))[0]
    assert sorted(parted.tolist()) == [[0, 0, 2, 2], [6, 0, 8, 2]]


def test_slices_part_neighbours_that_touch():
    values = np.full((8, 8), -1.0)
    values[:4, :4] = values[2:6, 4:] = 3
    boxes, _ = propose(values, Search(slices=2))
    assert boxes.tolist() == [[0, 0, 8, 6], [0, 0, 4, 4], [4, 2, 8, 6]]


def test_an_image_without_evidence_gives_no_detections(scenes):
    model = trained(scenes[:10], DENSE, class_ids=[0])
    assert len(model.detect(scenes[1].features, Window.whole((10, 10)))) == 0


def test_snapping_keeps_every_box_inside_and_not_empty():
    boxes = np.array([[0.4, 0.6, 3.4, 3.6], [2.6, 2.1, 2.9, 2.3], [7.8, -1, 9, 0.2]])
    assert snap(boxes, Grid(8, 8)).tolist() == [[0, 1, 3, 4], [2, 2, 3, 3], [7, 0, 8, 1]]


def test_chi_squared_agrees_with_scikit_learn():
    a, b = np.split(np.random.default_rng(0).normal(size=(50, 20)).clip(0).astype("f4"), [7])
    np.testing.assert_allclose(chi_squared(a, b), -additive_chi2_kernel(a, b), rtol=1e-4)
