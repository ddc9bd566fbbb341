from dataclasses import replace

import numpy as np
import pytest

from boxseek.common.detections import Detections
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import Curve, score
from boxseek.evaluation.diagnosis import Fate, Verdict, diagnose
from boxseek.evaluation.sensitivity import normalised_ap, sensitivities
from tests.evaluation.scenes import found, random_scene, sample


def box(x, side=40):
    return [x, 0, x + side, side]


def data(*samples):
    return Dataset(["a", "b", "c"], list(samples), "val")


def test_each_detection_gets_hoiems_verdict_and_its_object():
    scene = sample([box(0), box(100), box(200)], [0, 1, 0], [False, False, True])
    guesses = found([box(0), box(2), box(25), box(100), box(200), box(400)], np.linspace(1, 0.5, 6))
    rows = diagnose(data(sample([box(0)]), scene), [Detections.empty(), guesses], 0.5).detections
    assert [Verdict(verdict).name for verdict in rows.verdict] == [
        *("CORRECT", "DUPLICATE", "MISPLACED", "CONFUSED", "IGNORED", "BACKGROUND")
    ]
    assert rows.target.tolist() == [1, 1, 1, 2, 3, -1]
    assert rows.iou[2:4] == pytest.approx([15 / 65, 1])


def test_each_object_gets_its_fate_and_the_detection_behind_it():
    places = [0, 20, 100, 200, 300, 400, 450]
    scene = sample([box(x) for x in places], difficult=[x == 450 for x in places])
    guesses = found([box(0), box(225), box(300), box(100)], [0.9, 0.8, 0.7, 0.2], [0, 0, 1, 0])
    rows = diagnose(data(sample([]), scene), [found([box(0)], [1]), guesses], 0.5).objects
    assert [Fate(fate).name for fate in rows.fate] == [
        *("FOUND", "CROWDED", "UNSURE", "MISPLACED", "CONFUSED", "UNSEEN", "IGNORED")
    ]
    assert rows.suspect.tolist() == [1, 1, 4, 2, 3, -1, -1]


def test_its_curves_are_those_of_the_scorer():
    rng = np.random.default_rng(0)
    scenes = [random_scene(rng) for _ in range(40)]
    dataset = data(*(sample(b, c, rng.random(len(b)) < 0.2) for b, c, _ in scenes))
    detections = [guesses for _, _, guesses in scenes]
    diagnosis = diagnose(dataset, detections, 0.5)
    aps = [diagnosis.curve(class_id).eleven_point_ap() for class_id in range(3)]
    assert aps == pytest.approx(list(score(dataset, detections).ap.values()))


def test_dropping_a_kind_of_mistake_gives_back_what_it_cost():
    guesses = found([box(400), box(0)], [0.9, 0.8])
    diagnosis = diagnose(data(sample([box(0)])), [guesses], 0.5)
    assert diagnosis.map_without(Verdict.MISPLACED) == pytest.approx(0.5)
    assert diagnosis.map_without(Verdict.BACKGROUND) == pytest.approx(1)


def test_recall_grows_with_the_proposals_of_the_right_class():
    scene = sample([box(0), box(100), box(200), box(300)])
    guesses = found([box(100), box(0), box(200)], [0.5, 0.9, 0.7], [0, 0, 1])
    recall = diagnose(data(scene), [guesses], 0.5).recall_at(np.array([1, 2, 3, 100]))
    assert recall.tolist() == [0.25, 0.25, 0.5, 0.5]


def test_a_box_that_covers_two_objects_recalls_one_as_in_the_curve():
    diagnosis = diagnose(data(sample([box(0), box(4)])), [found([box(1)], [0.9])], 0.5)
    assert diagnosis.recall_at(np.array([100]))[0] == diagnosis.curve(0).recall[-1] == 0.5


def test_normalised_ap_does_not_depend_on_how_common_a_group_is():
    def half_found_after_ten_mistakes(objects):
        outcome = np.repeat(np.int8([0, 1]), [10, objects // 2])
        return Curve.of(outcome, -np.arange(len(outcome), dtype=np.float32), objects)

    for objects in (4, 400):
        assert normalised_ap(half_found_after_ten_mistakes(objects), 20) == pytest.approx(0.25)


def test_sensitivity_finds_what_the_misses_have_in_common():
    sides = range(20, 120)
    samples = [
        replace(sample([box(0, side)]), attributes={"truncated": np.array([side % 2 == 0])})
        for side in sides
    ]
    guesses = [found([box(0, side)], [0.9]) if side >= 50 else Detections.empty() for side in sides]
    dataset = data(*samples)
    size, truncated = sensitivities(dataset, diagnose(dataset, guesses, 0.5))
    assert (size.characteristic, size.worst, size.best) == ("size", 0, pytest.approx(1))
    assert [group.objects for group in size.groups] == [10, 20, 40, 20, 10]
    assert [group.ap for group in size.groups] == pytest.approx([0, 0, 1, 1, 1])
    assert {g.name: g.ap for g in truncated.groups} == pytest.approx({"no": 0.7, "yes": 0.7})
