from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from boxseek.common.detections import Detections
from boxseek.data.drawing import class_colour
from boxseek.report.animation import CAPTION_HEIGHT, MIN_WIDTH, SIDE, write_search_gif
from tests.report.runs import search_ending_at


def detections(boxes):
    boxes = np.array(boxes, np.float32)
    searches = [search_ending_at(box) for box in boxes]
    return Detections(boxes, np.ones(len(boxes), np.float32), np.arange(len(boxes)), searches)


@pytest.fixture
def film(tmp_path):
    def frames(found, size=(480, 360)):
        path = tmp_path / "search.gif"
        write_search_gif(Image.new("RGB", size, "teal"), found, ["two\nlines"] * len(found), path)
        with Image.open(path) as gif:
            return [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]

    return frames


def columns(frame, row, colour):
    return np.flatnonzero(np.abs(frame[row] - colour).max(axis=1) < 8)


def test_the_box_moves_to_the_object_and_found_boxes_stay(film):
    frames = film(detections([[200, 50, 300, 150], [100, 220, 200, 320]]))
    lefts = [white[0] for frame in frames if len(white := columns(frame, 100, 255))]
    assert lefts == sorted(lefts) and (lefts[0], lefts[-1]) == (140, 200)
    found = [len(columns(frame, 100, class_colour(0))) > 0 for frame in frames]
    assert found == [False] * len(lefts) + [True] * (len(frames) - len(lefts))
    first, last = frames[0], frames[len(lefts) - 1]
    assert (first[-CAPTION_HEIGHT:] != last[-CAPTION_HEIGHT:]).any()  # right, and then trigger


def test_a_move_that_is_never_made_is_not_named(film):
    def last_step(final_action):
        found = detections([[200, 50, 300, 150]])
        found.trajectories[0].action[-1] = final_action
        return film(found)[-3][-CAPTION_HEIGHT:, :-80]  # without the Q-values

    assert (last_step(0) == last_step(1)).all() and (last_step(0) != last_step(8)).any()


def test_no_detections_make_a_still(film):
    [frame] = film(Detections.empty())
    assert len(columns(frame, 100, (0, 128, 128))) == 480


def test_without_trajectories_the_boxes_just_appear(film):
    frames = film(replace(detections([[200, 50, 300, 150]]), trajectories=None))
    assert all(len(columns(frame, 100, class_colour(0))) for frame in frames)
    assert not any(len(columns(frame, 100, 255)) for frame in frames)


def test_a_crowd_in_a_large_photograph_stays_short_and_small(film, tmp_path):
    corners = np.random.default_rng(0).uniform(0, 2700, (100, 2))
    frames = film(detections(np.hstack([corners, corners + 300])), size=(4000, 3000))
    assert frames[0].shape[1] == SIDE and len(frames) < 60
    assert (tmp_path / "search.gif").stat().st_size < 500_000


def test_a_sliver_of_a_picture_leaves_room_for_the_caption(film):
    assert film(detections([[0, 0, 1, 5]]), size=(1, 2000))[0].shape[1] == MIN_WIDTH
