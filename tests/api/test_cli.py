import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image

from boxseek.api import drawn
from tests.data.writers import picture, write
from tests.support import BOXSEEK, run_boxseek, set_flags


def test_help_imports_nothing_heavy():
    script = "import sys, boxseek.cli; print({'torch', 'numpy', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_listing_and_writing_need_neither_torch_nor_a_video_decoder():
    modules = "boxseek.terminal, boxseek.api.folders, boxseek.data.export"
    script = f"import sys, {modules}; print('torch' in sys.modules or 'av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("words", ["predict {data} --model {run}", "report {run}"])
def test_a_missing_device_is_named(call, tiny_run, shapes, words):
    args = [word.format(data=shapes, run=tiny_run) for word in words.split()]
    assert "cuda:99" in call(*args, "--device", "cuda:99")[0]


def test_an_error_is_one_line_with_no_traceback(tmp_path):
    done = run_boxseek("check", tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert str(tmp_path) in done.stderr


def test_train_prints_only_json_when_asked(call, shapes, tiny_settings, tmp_path):
    flags = set_flags(tiny_settings | {"neck.updates": 2, "learner.updates": 2})
    code, out, notes = call("train", shapes, "--out", tmp_path / "run", "--json", *flags)
    assert code == 0 and "Engine: inline, because" in notes
    assert len(json.loads(out)["ap"]) == 3


def test_evaluate_reads_back_what_predict_prints(call, tiny_run, shapes, tmp_path):
    images = sorted(shapes.glob("JPEGImages/val_*"))
    _, out, _ = call("predict", *images, "--model", tiny_run, "--confidence", 0, "--json")
    assert set(json.loads(out)[0]) == {"image", "class", "confidence", "xyxy"}
    (tmp_path / "found.json").write_text(out)
    _, from_file, _ = call("evaluate", shapes, "--detections", tmp_path / "found.json", "--json")
    _, from_model, _ = call("evaluate", shapes, "--model", tiny_run, "--json")
    assert json.loads(from_file) == json.loads(from_model)
    assert "mAP" in call("evaluate", shapes, "--detections", tmp_path / "found.json")[1]


def test_predict_names_a_bad_image_and_does_the_rest(call, tiny_run, shapes, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(shapes / "JPEGImages/val_000001.jpg", photos / "[b]猫.JPG")
    (photos / "broken.jpg").write_bytes(b"not a picture")
    outputs = ["--draw", tmp_path / "drawn", "--gif", "--export", tmp_path / "labels"]
    code, out, notes = call("predict", photos, "--model", tiny_run, "--confidence", 0, *outputs)
    assert code == 1 and "broken.jpg" in notes and "[b]猫.JPG" in out
    assert Image.open(tmp_path / "drawn/[b]猫.jpg").size == Image.open(photos / "[b]猫.JPG").size
    assert Image.open(tmp_path / "drawn/[b]猫.gif").n_frames > 1
    assert list((tmp_path / "labels").glob("*.json"))


def test_predict_never_draws_over_its_input(call, tiny_run, shapes):
    code, _, _ = call(
        "predict", shapes / "JPEGImages", "--model", tiny_run, "--draw", shapes / "JPEGImages"
    )
    assert "Choose another folder" in code


@pytest.mark.parametrize("name", ["IMG.jpg", "IMG.gif", "IMG.xml"])
def test_predict_refuses_before_it_replaces_a_users_file(call, tiny_run, tmp_path, name):
    photos, mine = picture(tmp_path / "a/IMG.jpg").parent, write(tmp_path / "b" / name, "mine")
    outputs = ["--draw", mine.parent, "--gif", "--export", mine.parent, "--format", "voc"]
    code, out, _ = call("predict", photos, "--model", tiny_run, *outputs)
    assert str(mine) in code and not out
    assert (list(mine.parent.iterdir()), mine.read_text()) == ([mine], "mine")


def test_predict_can_be_repeated_with_its_outputs_among_its_inputs(call, tiny_run, tmp_path):
    picture(tmp_path / "a.jpg")
    outputs = ["--draw", tmp_path / "drawn", "--export", tmp_path / "set", "--format", "yolo"]
    first = call("predict", tmp_path, "--model", tiny_run, *outputs)
    assert first[0] == 0 and call("predict", tmp_path, "--model", tiny_run, *outputs) == first


def test_later_frames_are_named(call, tiny_run, tmp_path):
    first, second = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
    for name in ("moving.gif", "pages.tif"):
        first.save(tmp_path / name, save_all=True, append_images=[second])
    first.save(tmp_path / "still.gif")
    code, out, notes = call("predict", tmp_path, "--model", tiny_run)
    assert code == 0 and out.count(" found") == 3 and "still.gif" not in notes
    assert all(name in notes for name in ("moving.gif", "pages.tif"))


def test_a_picture_too_large_to_draw_costs_only_its_drawing(call, tiny_run, tmp_path, monkeypatch):
    def draw_boxes(image, *_):
        if image.width > 64:
            raise MemoryError
        return image

    monkeypatch.setattr(drawn, "draw_boxes", draw_boxes)
    files = picture(tmp_path / "large.png", size=(99, 99)), picture(tmp_path / "small.png")
    code, out, notes = call("predict", *files, "--model", tiny_run, "--draw", tmp_path / "out")
    assert code == 1 and out.count(" found") == 2 and "large.png: there is not enough" in notes
    assert [file.name for file in tmp_path.glob("out/*.jpg")] == ["small.jpg"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_predict_leaves_valid_results(tiny_run, shapes, tmp_path, stop):
    args = [
        "predict",
        shapes,
        "--model",
        tiny_run,
        "--confidence=0",
        "--json",
        "--export",
        tmp_path,
    ]
    # The pipe fills while it is not read, so the run can't end before the signal.
    with subprocess.Popen(
        [*BOXSEEK, *map(str, args)],
        stdout=subprocess.PIPE,
        text=True,
        pipesize=4096,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        first = process.stdout.readline()
        process.send_signal(stop)
        records = json.loads(first + process.stdout.read())
    assert process.returncode == 128 + stop
    exported = json.loads((tmp_path / "annotations.json").read_text())
    assert len(exported["annotations"]) == len(records) and 0 < len(exported["images"]) < 80


def test_only_coco_results_keep_what_is_under_the_threshold(call, tiny_run, shapes, tmp_path):
    command = ["predict", *shapes.glob("JPEGImages/val_00000*"), "--model", tiny_run, "--json"]
    kept, everything = (json.loads(call(*command, *more)[1]) for more in ([], ["--confidence=0"]))
    assert len(json.loads(call(*command, "--export", tmp_path)[1])) == len(kept)
    results = json.loads((tmp_path / "results.json").read_text())
    annotations = json.loads((tmp_path / "annotations.json").read_text())["annotations"]
    assert len(annotations) == len(kept) < len(results) == len(everything)


def test_classes_keeps_only_those_named(call, tiny_run, shapes, tmp_path):
    command = ["predict", *shapes.glob("JPEGImages/val_00000*"), "--model", tiny_run, "--json"]
    command += ["--confidence=0", "--export", tmp_path]
    everything = json.loads(call(*command)[1])
    first, second, third = sorted({record["class"] for record in everything})
    chosen = json.loads(call(*command, "--classes", f" {first.upper()} ", "--classes", third)[1])
    assert chosen == [record for record in everything if record["class"] != second]

    exported = (tmp_path / "results.json").read_bytes()
    code, out, _ = call(*command, "--classes", "yeti")
    assert not out and all(name in code for name in ("yeti", first, second, third))
    assert (tmp_path / "results.json").read_bytes() == exported


def test_a_sheet_replaces_only_a_sheet(call, shapes, tmp_path):
    sheet = tmp_path / "sheet.jpg"
    assert [call("check", shapes, "--sheet", sheet)[0] for _ in range(2)] == [0, 0]
    mine = picture(sheet).read_bytes()
    assert "won't be replaced" in call("check", tmp_path / "unread", "--sheet", sheet)[0]
    assert sheet.read_bytes() == mine


def test_check_shows_the_splits_and_draws_a_sheet(call, shapes, tmp_path):
    code, out, _ = call("check", shapes, "--sheet", tmp_path / "sheet.jpg")
    assert code == 0 and "VOC XML, 80 images" in out and (tmp_path / "sheet.jpg").exists()
    assert json.loads(call("check", shapes, "--json")[1])["splits"]["val"]["images"] == 20


def test_report_writes_the_page_again(call, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "report.html").unlink()
    assert call("report", run)[0] == 0 and (run / "report.html").exists()
    assert "is not a run's folder" in call("report", tmp_path)[0]
