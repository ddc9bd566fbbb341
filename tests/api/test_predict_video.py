import json
import re
import shutil
import signal
import subprocess
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from boxseek import Detector, read_video
from boxseek.api import folders
from boxseek.api.drawn import DrawnFolder
from tests.data.writers import picture, write
from tests.report.test_browser import CHROMIUM, QUIET
from tests.support import BOXSEEK
from tests.videos import TENTHS, UNEVEN, truncate, video


@pytest.fixture
def predict(call, tiny_run):
    return lambda *args: call("predict", *args, "--model", tiny_run, "--confidence=0")


def on_its_side(stream):
    stream.set_display_rotation(-90)


def test_a_folder_gives_records_for_its_pictures_and_frames(predict, tiny_run, tmp_path):
    clip = video(tmp_path / "in/day/a.MOV", UNEVEN, edit=on_its_side)
    picture(tmp_path / "in/a.jpg")
    command = [tmp_path, "--json", "--draw", tmp_path / "out"]
    code, out, notes = predict(*command)
    assert (code, notes) == (0, "") and predict(*command) == (code, out, notes)

    records, frames = json.loads(out), list(read_video(clip))
    assert "frame" not in records[0]
    found = Detector.load(tiny_run).predict([frame.image for frame in frames], 0)
    assert [(r["frame"], r["seconds"], r["xyxy"]) for r in records if r["image"] == str(clip)] == [
        (number, seconds, pytest.approx(box))
        for number, seconds in enumerate(UNEVEN)
        for box in found[number].xyxy.tolist()
    ]
    drawn = list(read_video(tmp_path / "out/day/a.mp4"))
    assert [(f.seconds, f.image.size) for f in drawn] == [(time, (48, 64)) for time in UNEVEN]
    assert np.abs(np.asarray(drawn[0].image, float) - np.asarray(frames[0].image)).mean() > 15
    assert (tmp_path / "out/a.jpg").exists()


def test_bad_videos_are_named_and_cost_nothing_else(predict, tmp_path):
    write(tmp_path / "in/a.mp4", "not a video")
    truncate(video(tmp_path / "in/b.mkv"))
    video(tmp_path / "in/c.mp4", TENTHS[:2])
    code, out, notes = predict(tmp_path / "in", "--draw", tmp_path / "out")
    assert code == 1 and "a.mp4: is not a video" in notes and "c.mp4, frame 1 at 0.100 s" in out
    count = out.count("b.mkv, frame")
    assert f"b.mkv: is truncated or damaged. {count} frames" in notes
    drawn = {file.name: len([*read_video(file)]) for file in tmp_path.glob("out/[!.]*")}
    assert drawn == {"b.mp4": count, "c.mp4": 2}


def test_a_users_video_is_not_replaced(predict, tmp_path):
    mine = write(tmp_path / "out/a.mp4", "mine")
    code, out, _ = predict(video(tmp_path / "a.mkv"), "--draw", mine.parent)
    assert str(mine) in code and not out and mine.read_text() == "mine"


def test_export_is_for_the_pictures_alone(predict, tmp_path):
    clip, labels = video(tmp_path / "in/a.mp4", TENTHS[:2]), tmp_path / "labels"
    assert "--export is for images" in predict(clip, "--export", labels)[0]
    assert not labels.exists()
    picture(tmp_path / "in/b.jpg")
    code, out, notes = predict(clip.parent, "--export", labels)
    assert code == 0 and "leaves out videos" in notes and "frame 1" in out
    images = json.loads((labels / "annotations.json").read_text())["images"]
    assert [image["file_name"] for image in images] == ["b.jpg"]


def test_a_videos_frames_are_not_scored_as_its_namesake(call, predict, shapes, tmp_path):
    photo = shapes / "JPEGImages/val_000001.jpg"
    clip = video(tmp_path / f"{photo.stem}.mov", TENTHS[:2])

    def score(*files):
        found = write(tmp_path / "found.json", predict(*files, "--json")[1])
        return call("evaluate", shapes, "--detections", found, "--json")

    _, out, notes = score(photo, clip)
    assert out == score(photo)[1] and clip.name in notes
    assert "only pictures can be scored" in score(clip)[0]


def test_frames_are_let_go_as_progress_is_made(tiny_run, tmp_path):
    detector, held = Detector.load(tiny_run), []
    files = [video(tmp_path / "a.mp4")]
    steps = folders.FilePredictor(detector, None, None, pytest.fail).run(
        files,
        show=lambda one: held.append(weakref.ref(one.frame)),
        drawn=DrawnFolder(tmp_path / "out", files, detector.classes),
    )
    shares = []
    for share, _ in steps:
        shares.append(share)
        assert sum(frame() is not None for frame in held) <= 2
    assert shares == pytest.approx(np.linspace(0, 1, 31))


def test_a_second_ctrl_c_keeps_the_frames_that_were_drawn(tiny_run, tmp_path):
    def show(one):
        if one.frame.number == 3:
            raise KeyboardInterrupt

    detector, files = Detector.load(tiny_run), [video(tmp_path / "a.mp4")]
    drawn = DrawnFolder(tmp_path / "out", files, detector.classes)
    with pytest.raises(KeyboardInterrupt):
        list(folders.FilePredictor(detector, None, None, pytest.fail).run(files, show, drawn=drawn))
    assert [frame.seconds for frame in read_video(tmp_path / "out/a.mp4")] == TENTHS[:3]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_a_browser_plays_what_was_drawn_before_ctrl_c(tiny_run, tmp_path):
    clip = video(tmp_path / "a.mov", [n / 50 for n in range(500)], rate=50, edit=on_its_side)
    args = [clip, "--model", tiny_run, "--confidence=0", "--json", "--draw", tmp_path / "out"]
    # The pipe fills while it is not read, so the run can't end before the signal.
    with subprocess.Popen(
        [*BOXSEEK, "predict", *map(str, args)],
        stdout=subprocess.PIPE,
        text=True,
        pipesize=4096,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        start = "".join(process.stdout.readline() for _ in range(5))
        process.send_signal(signal.SIGINT)
        count = json.loads(start + process.stdout.read())[-1]["frame"] + 1
    assert process.returncode == 130 and count < 500

    play = """async video => {
        await video.play();
        await new Promise((ended, failed) => { video.onended = ended; video.onerror = failed; });
        return [video.videoWidth, video.videoHeight, video.duration];
    }"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(offline=True)
        page.goto(write(tmp_path / "page.html", "<video muted src=out/a.mp4></video>").as_uri())
        assert page.locator("video").evaluate(play) == pytest.approx([48, 64, count / 50], abs=2e-3)


def test_the_docs_example_tracks_an_object(tiny_run, shapes, tmp_path, monkeypatch, capsys):
    detector = Detector.load(tiny_run)
    photos = sorted(shapes.glob("JPEGImages/val_*"))
    photo = max(photos, key=lambda path: detector.predict(path, 0).confidence[0])
    pixels = np.asarray(Image.open(photo).resize((128, 128)))
    video(tmp_path / "clip.mp4", TENTHS[:8], draw=lambda n: np.roll(pixels, n, axis=1))
    shutil.copytree(tiny_run / "model", tmp_path / "run/model")
    monkeypatch.chdir(tmp_path)

    page = (Path(__file__).parents[2] / "docs/video.md").read_text()
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], {})
    tracks = Counter(line.split()[1] for line in capsys.readouterr().out.splitlines())
    assert max(tracks.values()) >= 6
