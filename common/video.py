"""Video files, decoded to upright RGB frames. PyAV is imported only when one is opened."""

import os
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from boxseek.common.errors import DataError
from boxseek.common.images import MAX_PIXELS

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

# FFmpeg picks a demuxer by a file's contents, and those for playlists open other files and URLs.
# Only these are allowed, whatever the suffix.
_DEMUXERS = {
    "asf": (".asf", ".wmv"),
    "avi": (".avi",),
    "flv": (".flv",),
    "h264": (".h264",),
    "hevc": (".h265", ".hevc"),
    "jpeg_pipe": (),  # what Motion JPEG with no container is often taken for
    "matroska": (".mkv", ".webm"),
    "mjpeg": (".mjpeg",),
    "mov": (".3gp", ".m4v", ".mov", ".mp4"),
    "mpeg": (".mpeg", ".mpg", ".vob"),
    "mpegts": (".m2ts", ".mts", ".ts"),
    "mpegvideo": (),
    "mxf": (".mxf",),
    "ogg": (".ogv",),
}
VIDEO_SUFFIXES = frozenset[str]().union(*_DEMUXERS.values())

# By the signs of the display matrix's upper left 2 × 2, row by row.
_TO_UPRIGHT: dict[tuple[int, ...], Image.Transpose] = {
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
_USUAL_RATE = 25  # frames a second, for a file that states neither times nor a rate
_MAX_JITTER = 0.5  # seconds; a timestamp that goes further back starts a new recording
_MAX_STRETCH = 4  # a pixel's width over its height, beyond which the header must be wrong


@dataclass(frozen=True)
class Frame:
    """One picture of a video."""

    image: Image.Image  # RGB, turned and stretched as a player shows it
    number: int  # from 0
    seconds: float  # since the first frame


def read_video(
    path: str | os.PathLike[str], *, warn: Callable[[str], None] = warnings.warn
) -> Iterator[Frame]:
    """The frames of a local video file, decoded one at a time.

        for frame in read_video("clip.mp4"):
            print(frame.number, frame.seconds, detector.predict(frame.image))

    A truncated or damaged file gives the frames that it has, and then calls `warn`. One that has
    none raises DataError.
    """
    with _opened(Path(path)) as (container, stream):
        decoder, clock = _Decoder(container, stream), _Clock(stream)
        count, turn = 0, None
        for count, frame in enumerate(decoder, start=1):
            if count == 1:
                turn = _turn(frame)
            image = _with_square_pixels(frame, stream)
            yield Frame(image if turn is None else image.transpose(turn), count - 1, clock(frame))
        if not count:
            raise DataError(f"{path}: has no frame that can be decoded. Replace or remove it.")
        if decoder.damaged:
            warn(
                f"{path}: is truncated or damaged. {count:,} frames were read, "
                f"up to {clock.seconds:.2f} s."
            )


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def video_seconds(path: Path) -> float | None:
    """How long the file says that it lasts, if it does."""
    with _opened(path) as (container, _):
        return container.duration / 1e6 if container.duration else None


@contextmanager
def _opened(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """Open within the limits. A decoder's failure inside the block becomes a DataError."""
    import av

    # Python opens the file, so FFmpeg needs no protocol, not even `file`.
    guards = {"format_whitelist": ",".join(_DEMUXERS), "protocol_whitelist": "none"}
    try:
        if not path.is_file():
            raise DataError(f"{path}: no such file. Videos are read from local files only.")
        if not path.stat().st_size:
            raise DataError(f"{path}: is empty. Replace or remove it.")
        with path.open("rb") as file, av.open(file, "r", container_options=guards) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise DataError(f"{path}: has no video track that can be decoded.")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise DataError(f"{path}: has over {MAX_PIXELS // 10**6} megapixels. Shrink it.")
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}  # sizes may change
            yield container, stream
    except MemoryError as error:
        raise DataError(f"{path}: there is too little memory to decode it. Shrink it.") from error
    except av.FFmpegError as error:
        hint = (
            "A recording that was cut off lacks the index that its frames need."
            if path.suffix.lower() in _DEMUXERS["mov"]
            else "Replace it, or convert it to MP4."
        )
        raise DataError(f"{path}: is not a video, or is damaged. {hint}") from error
    except OSError as error:
        raise DataError(f"{path}: can't be read ({error.strerror}).") from error


class _Decoder:
    """Yields every frame that can be decoded. After that, `damaged` says whether any was lost."""

    def __init__(self, container: "InputContainer", stream: "VideoStream") -> None:
        self._container, self._stream = container, stream
        self.damaged = False

    def __iter__(self) -> Iterator["VideoFrame"]:
        import av

        end = 0.0  # of any track, since the sound may outlast the pictures
        try:
            for packet in self._container.demux():
                self.damaged |= packet.is_corrupt
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, (time + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream_index == self._stream.index and packet.size:
                    yield from self._decode(packet)
        except av.FFmpegError:
            self.damaged = True
        yield from self._decode(None)  # the frames that the decoder still holds
        self.damaged |= self._is_truncated(end)

    def _decode(self, packet: "Packet[Any] | None") -> list["VideoFrame"]:
        import av

        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self.damaged = True
            return []
        self.damaged |= any(frame.is_corrupt for frame in frames)
        return frames

    def _is_truncated(self, end: float) -> bool:
        """Whether the file ends too soon. FFmpeg just stops there, as at a proper end."""
        container, stream = self._container, self._stream
        slack = 1.5 / _rate(stream)  # the last frame's duration may be unknown
        match container.format.name.split(",")[0]:
            case "mov":  # its durations may count frames that an edit has hidden
                last = stream.index_entries[-1:]
                return any(entry.pos + entry.size > (container.size or 0) for entry in last)
            case "avi":  # FFmpeg shortens its duration to fit the file, but not its frame count
                return end + slack < stream.frames * float(stream.time_base or 0)
            case "mpegts":  # states no length, but its packets all have one of these sizes
                return all((container.size or 0) % size for size in (188, 192, 204))
            case "matroska" | "flv" | "mxf":
                return end + max(slack, 0.2) < (container.duration or 0) / 1e6
        return False


class _Clock:
    """Gives each frame its seconds since the first. They always increase."""

    def __init__(self, stream: "VideoStream") -> None:
        self._tick, self._usual_gap = float(stream.time_base or 0), 1 / _rate(stream)
        self._is_avi = stream.container.format.name == "avi"
        self._offset: float | None = None
        self.seconds = -self._usual_gap

    def __call__(self, frame: "VideoFrame") -> float:
        ticks = frame.dts if self._is_avi else frame.pts  # AVI stores no presentation times
        expected = self.seconds + self._usual_gap
        if ticks is None:
            self.seconds = expected
        else:
            stamp = ticks * self._tick
            # Timestamps start anywhere, and start again where two recordings were joined.
            if self._offset is None or stamp + self._offset < self.seconds - _MAX_JITTER:
                self._offset = expected - stamp
            self.seconds = max(stamp + self._offset, self.seconds + 1e-4)
        return round(self.seconds, 6)


def _rate(stream: "VideoStream") -> float:
    return float(stream.guessed_rate or _USUAL_RATE)


def _turn(frame: "VideoFrame") -> Image.Transpose | None:
    """Phones store frames as the sensor gave them, with a matrix that turns or mirrors them."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return _TO_UPRIGHT.get(tuple((value > 0) - (value < 0) for value in (a, b, c, d)))


def _with_square_pixels(frame: "VideoFrame", stream: "VideoStream") -> Image.Image:
    stretch = float(stream.sample_aspect_ratio or 1)
    width = frame.width * stretch if 1 / _MAX_STRETCH <= stretch <= _MAX_STRETCH else frame.width
    return Image.fromarray(frame.to_ndarray(width=round(width), format="rgb24"))
