"""`evaluate(..., report=)`."""

import re
import shutil

import pytest

import boxseek
from boxseek.common.errors import DataError
from boxseek.data.synthetic import write_shapes
from tests.report.runs import write_run


@pytest.fixture
def detections(shapes, tmp_path):
    write_run(tmp_path / "run", shapes)
    return tmp_path / "run/eval/detections.json"


def test_a_model_gets_a_report_on_new_data(tiny_run, tmp_path):
    data, page = tmp_path / "new", tmp_path / "reports/new.html"
    write_shapes(data, train=1, val=4, size=128, seed=7)
    result = boxseek.evaluate(data, model=tiny_run, report=page, quiet=True)
    html = page.read_text(encoding="utf-8")
    assert f'id="map">{100 * result.map:.1f}<' in html and "is the model's own" in html
    sections = set(re.findall(r'<section id="([^"]+)"', html))
    assert {"player", "classes", "errors", "galleries"} <= sections and "training" not in sections


def test_a_file_of_detections_gets_one_and_may_replace_it(shapes, detections, tmp_path):
    for _ in range(2):
        result = boxseek.evaluate(shapes, detections=detections, report=tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert f'id="map">{100 * result.map:.1f}<' in html and 'id="player"' not in html
    assert "threshold, 0.75, was chosen on the same images" in html


def test_a_picture_that_cannot_be_decoded_is_left_out_of_the_galleries(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    broken = data / "JPEGImages/val_000000.jpg"
    broken.write_bytes(broken.read_bytes()[:900])
    (tmp_path / "none.json").write_text("[]")
    boxseek.evaluate(data, detections=tmp_path / "none.json", report=tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "val_000001.jpg" in html and broken.name not in html


@pytest.mark.parametrize(("name", "cause"), [("a.html", "not written by"), ("a.json", ".html")])
def test_a_users_file_is_never_replaced(shapes, detections, tmp_path, name, cause):
    (page := tmp_path / name).write_text("mine")
    with pytest.raises(DataError, match=cause):
        boxseek.evaluate(shapes, detections=detections, report=page)
    assert page.read_text() == "mine"
