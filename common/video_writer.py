"""Frames, encoded as H.264 in MP4, which browsers and players all take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import BinaryIO

from PIL import Image

from boxseek.common.errors import ConfigError

MAX_VIDEO_SIDE = 4096  # many hardware decoders stop here
_TICKS = 90_000  # a second; the usual frame rates all divide it
_BT709 = 1  # FFmpeg's number for these primaries, this transfer curve and this matrix
# Quick, to leave the cores to the detector. B-frames would upset the frames' durations.
_X264 = {"preset": "superfast", "crf": "21", "bf": "0"}


@contextmanager
def write_video(file: BinaryIO) -> Iterator[Callable[[Image.Image, float], None]]:
    """Gives a function that adds an RGB picture at a time in seconds. The first sets the size."""
    import av

    if "libx264" not in av.codecs_available:
        raise ConfigError("This build of PyAV can't write H.264. Install the one from PyPI.")
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", options=_X264)
        codec, last, gap = stream.codec_context, None, _TICKS // 25
        codec.time_base = stream.time_base = Fraction(1, _TICKS)
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = gap  # counts only for the final frame, which has no next one
                container.mux(packet)

        def add(picture: Image.Image, seconds: float) -> None:
            nonlocal last, gap
            # 4:2:0 colour, the only kind that all browsers play, needs even sides.
            even = picture.width + picture.width % 2, picture.height + picture.height % 2
            if last is None:
                codec.width, codec.height = even
            frame = av.VideoFrame.from_image(picture).reformat(
                codec.width, codec.height, "yuv420p", dst_colorspace=_BT709, dst_color_range="MPEG"
            )
            frame.time_base, frame.pts = codec.time_base, round(seconds * _TICKS)
            if last is not None:
                frame.pts = max(frame.pts, last + 1)
                gap = frame.pts - last
            last = frame.pts
            encode(frame)

        try:
            yield add
            if last is not None:
                encode(None)
        except BaseException:
            with suppress(av.FFmpegError, OSError):  # on a full disk, this would hide the cause
                container.close()
            raise
