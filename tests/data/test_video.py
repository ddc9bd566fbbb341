import itertools
import socket
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from boxseek import BoxseekError, read_video
from boxseek.common import video as video_module
from boxseek.common.video_writer import write_video
from tests.videos import TENTHS, UNEVEN, scene, truncate, video

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {
    "index_first.mp4": {"movflags": "faststart"},
    "fragments.mp4": {"movflags": "frag_keyframe+empty_moov"},
    "longer_sound.mov": {"movflags": "faststart", "sound": 5},
    "longer_sound.mkv": {"sound": 5},
    "vp8.webm": {"codec": "libvpx"},
    "camera_trap.avi": {"codec": "mjpeg"},
    "b_frames.avi": {},
    "camcorder.ts": {},
    "stream.flv": {},
    "raw.h264": {},
}


def times(path):
    return [frame.seconds for frame in read_video(path)]


def is_like(image, expected):
    """The same but for compression, which blurs the noise."""
    difference = np.asarray(image, float) - np.asarray(expected)
    return image.size == expected.size and np.abs(difference).mean() < 15


@pytest.mark.parametrize("name", KINDS)
def test_a_whole_file_gives_every_frame_and_a_cut_one_says_so(tmp_path, name):
    path = video(tmp_path / name, **KINDS[name])
    assert [(f.number, f.seconds) for f in read_video(path)] == list(enumerate(TENTHS))
    with pytest.warns(UserWarning, match=f"{name}: is truncated"):
        kept = times(truncate(path))
    assert 10 < len(kept) < 25 and kept[:10] == TENTHS[:10]


def test_a_cut_between_two_frames_is_noticed(tmp_path):
    path = video(tmp_path / "a.mov", codec="mjpeg", movflags="faststart")
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(b"\xff\xd8")])  # where the last JPEG starts
    with pytest.warns(UserWarning, match="29 frames"):
        times(path)


def test_frames_after_damage_are_read(tmp_path):
    path = video(tmp_path / "a.mov", codec="mjpeg")
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(3000) + content[middle + 3000 :])
    with pytest.warns(UserWarning, match="damaged"):
        kept = times(path)
    assert kept[-1] == TENTHS[-1] and set(kept) < set(TENTHS)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_variable_rate_keeps_its_times(tmp_path, name):
    assert times(video(tmp_path / name, UNEVEN)) == UNEVEN


def test_time_runs_on_through_joined_recordings(tmp_path):
    path = video(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    seconds = [frame.seconds for frame in read_video(path, warn=lambda _: None)]
    assert seconds == pytest.approx(np.arange(60) / 10)


@pytest.mark.parametrize(("degrees", "mirrored"), [*itertools.product([0, 90, 180, 270], [0, 1])])
def test_a_phones_rotation_is_applied(tmp_path, degrees, mirrored):
    def turn(stream):
        stream.set_display_rotation(degrees, hflip=bool(mirrored))

    upright = Image.fromarray(scene(1)).rotate(degrees, expand=True)
    _, second = read_video(video(tmp_path / "a.mov", TENTHS[:2], edit=turn))
    assert is_like(second.image, ImageOps.mirror(upright) if mirrored else upright)


def test_wide_pixels_are_stretched(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert next(read_video(video(tmp_path / "a.mp4", edit=widen))).image.size == (96, 48)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("some notes"), "is not a video"),
        (lambda path: path.unlink(), "no such file"),
        (truncate, "lacks the index"),
    ],
)
def test_a_file_with_no_frames_is_named_with_the_cause(tmp_path, spoil, cause):
    spoil(path := video(tmp_path / "a.mp4"))
    with pytest.raises(BoxseekError, match=f"a.mp4: .*{cause}"):
        times(path)


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(video_module, "MAX_PIXELS", 64 * 48 - 1)
    with pytest.raises(BoxseekError, match="megapixels"):
        times(video(tmp_path / "a.mp4"))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_reaches_neither_files_nor_servers(tmp_path, name, text):
    video(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        (tmp_path / name).write_text(text.format(url=url))
        for source in (tmp_path / name, url):
            with pytest.raises(BoxseekError):
                times(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always full device")
@pytest.mark.parametrize("count", [1, 200])
def test_a_full_disk_is_reported_as_that(count):
    full = pytest.raises(OSError, match="No space left")
    with full, Path("/dev/full").open("wb", buffering=0) as file, write_video(file) as add:
        for number in range(count):
            add(Image.fromarray(scene(number)), number)


def test_a_written_video_keeps_times_and_colours_at_odd_and_changing_sizes(tmp_path):
    with (tmp_path / "a.mp4").open("wb") as file, write_video(file) as add:
        for number, seconds in enumerate(UNEVEN):
            add(Image.new("RGB", (63 + number, 47), (30, 200, 60)), seconds)
    frames = list(read_video(tmp_path / "a.mp4"))
    assert [(f.seconds, f.image.size) for f in frames] == [(time, (64, 48)) for time in UNEVEN]
    assert frames[-1].image.getpixel((9, 9)) == pytest.approx((30, 200, 60), abs=4)
