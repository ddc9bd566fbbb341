import base64
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from boxseek import Detector
from boxseek.common.detections import Detections
from boxseek.common.errors import RunError
from boxseek.data.dataset import Sample
from boxseek.methods.paper.sections import paper_section
from boxseek.report import galleries, pictures, player
from boxseek.report.charts import Axis
from boxseek.report.page import write_report
from boxseek.report.pictures import Gallery, Tile, close_up, embed, picture_section
from boxseek.report.wording import fixed, percent
from tests.report.runs import flawed, write_run


def sections(html):
    return re.findall(r'<section id="([^"]+)"', html)


def report(run, detect, **options):
    return write_report(run, detect, **options).read_text(encoding="utf-8")


def words(html):
    return " ".join(re.sub("<[^>]+>", "", html.partition("<body>")[2]).split())


def decoded(source):
    return base64.b64decode(source.partition(",")[2])


def test_a_trained_run_has_its_score_its_searches_and_its_curves(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    detector = Detector.load(run)
    html = report(run, lambda paths: detector.predict(list(paths), 0), images=3)
    score = json.loads((run / "eval/scores.json").read_text())["map"]
    assert f'id="map">{100 * score:.1f}<' in html
    assert {"player", "classes", "searches", "recall", "errors", "training"} <= set(sections(html))
    for title in ("Neck loss", "Agent loss", "Reward an episode", "IoU at the trigger", "ε", "mAP"):
        assert f"{title}</h3>" in html
    assert f">{100 * score:.1f}</text>" in html  # the end of the held-out curve
    assert "labels have changed" not in html


def test_the_papers_figures_appear_only_where_the_method_asks(shapes, tmp_path):
    detect = write_run(run := tmp_path / "run", shapes)
    assert "paper" not in words(report(run, detect)).lower()
    html = report(run, detect, comparison=paper_section)
    assert "<th>Median moves before a correct trigger</th><td>3</td><td>11</td>" in html


def test_the_header_says_who_chose_the_images_and_the_threshold(shapes, tmp_path):
    named = words(report(tmp_path / "named", write_run(tmp_path / "named", shapes)))
    assert "objects, in val." in named and "was chosen on the same images" in named
    data = shutil.copytree(shapes, tmp_path / "data", ignore=shutil.ignore_patterns("ImageSets"))
    seeded = words(report(tmp_path / "seeded", write_run(tmp_path / "seeded", data)))
    assert "boxseek set these images aside" in seeded and " in val" not in seeded


def test_a_model_that_is_always_right_has_no_shares_of_nothing(shapes, tmp_path):
    def perfect(sample):
        return Detections(sample.xyxy, np.ones(len(sample.xyxy), np.float32), sample.class_id)

    text = words(report(tmp_path, write_run(tmp_path, shapes, perfect)))
    assert "False detections None. Missed objects None." in text


def test_rounding_never_turns_nearly_into_exactly():
    assert [*map(percent, (0, 0.004, 0.5, 0.996, 1))] == ["0%", "<1%", "50%", ">99%", "100%"]
    assert [*map(fixed, (0, 0.001, 0.498, 0.5))] == ["0.00", "<0.01", "0.49", "0.50"]


def test_the_model_runs_on_no_more_images_than_allowed(shapes, tmp_path):
    detect = write_run(tmp_path, shapes)
    html = report(tmp_path, detect, images=5)
    assert len(detect.calls) == len(set(detect.calls)) == html.count('<image id="picture-') == 5
    assert "<th>Median</th><td>3</td>" in html


def test_another_method_brings_its_own_curves_and_pictures(shapes, tmp_path):
    log = [{"kind": "solver", "seconds": t, "duality_gap": 1 / t} for t in (1, 2, 3)]
    log.append({"kind": "solver", "seconds": 4, "duality_gap": float("nan")})
    detect = write_run(tmp_path, shapes, lambda s: replace(flawed(s), trajectories=None), log)
    tile = Tile(embed(Image.new("RGB", (8, 8))), "A weight map")
    extra = picture_section("weights", "Weights", [Gallery("By class", "", [tile])])
    html = report(tmp_path, detect, extra=lambda _: extra)
    assert not {"player", "searches"} & set(sections(html))
    assert len(detect.calls) == 1
    assert "weights" in sections(html) and tile.source in html
    assert "Solver: duality gap" in html and "Neck loss" not in html


def test_a_model_that_finds_nothing_misses_everything(shapes, tmp_path):
    html = report(tmp_path, write_run(tmp_path, shapes, lambda _: Detections.empty()))
    assert 'id="map">0.0<' in html and "player" not in sections(html)
    assert set(re.findall(r'<b class="key">(\w+)</b>', html)) == {"Unseen"}


def test_only_the_images_that_were_scored_count(shapes, tmp_path):
    detect = write_run(tmp_path, shapes, scored=4)
    html = report(tmp_path, detect)
    assert "Scored on 4 images" in html and "labels have changed" not in html
    assert len(detect.calls) == 4


def test_changed_labels_are_pointed_out_and_moved_data_is_an_error(shapes, tmp_path):
    data, run = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "run"
    detect = write_run(run, data)
    for file in sorted(data.glob("Annotations/val_*"))[:8]:
        file.write_text(file.read_text().replace("<difficult>0", "<difficult>1", 1))
    assert "labels have changed" in report(run, detect)

    data.rename(tmp_path / "elsewhere")
    with pytest.raises(RunError, match=f"moved or changed. Put it back at {re.escape(str(data))}"):
        write_report(run, detect)


def test_an_unfinished_run_says_how_to_finish(shapes, tmp_path):
    detect = write_run(tmp_path, shapes)
    shutil.rmtree(tmp_path / "eval")
    with pytest.raises(RunError, match="--resume"):
        write_report(tmp_path, detect)


def test_pictures_keep_to_budgets_that_leave_the_file_under_ten_megabytes():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(600, 800, 3), dtype="u1"))
    assert len(decoded(embed(noise))) <= pictures.TILE_BYTES
    assert len(decoded(embed(noise, 720, player.PICTURE_BYTES))) <= player.PICTURE_BYTES
    tiles = 2 * galleries.MAX_TILES * pictures.TILE_BYTES + galleries.SCENES_BYTES
    assert 4 / 3 * (tiles + player.MAX_IMAGES * player.PICTURE_BYTES) < 7.5e6


def test_a_close_up_of_a_large_photograph_shows_the_box(tmp_path):
    photo, box = Image.new("RGB", (4000, 3000)), np.array([[3600, 100, 3900, 400]], np.float32)
    photo.paste("red", (3600, 100, 3900, 400))
    photo.save(path := tmp_path / "photo.jpg")
    source, view = close_up(Sample(path, 4000, 3000, box, np.zeros(1, int), np.zeros(1, bool)), box)
    red = Image.open(io.BytesIO(decoded(source))).getchannel("R").point(lambda v: v > 128)
    shown = np.array(red.getbbox()) * (view[2] - view[0]) / red.width + view[:2] * 2
    np.testing.assert_allclose(shown, box[0], atol=6)


@pytest.mark.parametrize("values", [[], [0], [3e-7], [-5.2, 4.6], [-3, -1], [12_345]])
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    ticks = Axis.covering("", values).ticks
    assert 2 <= len(ticks) <= 7
    assert all(ticks[0] <= value <= ticks[-1] for value in values)
