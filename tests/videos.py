"""Small generated videos."""

from fractions import Fraction

import av
import numpy as np

TENTHS = [number / 10 for number in range(30)]
UNEVEN = [0, 0.033, 0.067, 0.5, 0.52, 1.7, 1.8]


def scene(number, size=(64, 48)):
    """Grey noise that differs in each frame, with a red top left corner."""
    width, height = size
    pixels = np.random.default_rng(number).integers(90, 160, (height, width, 1), np.uint8)
    pixels = pixels.repeat(3, axis=2)
    pixels[: height // 2, : width // 2] = 200, 30, 30
    return pixels


def video(
    path, times=TENTHS, *, codec="libx264", draw=scene, rate=10, sound=0, edit=None, **options
):
    """`sound` is in seconds, `edit` may change the stream, and `options` go to the muxer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, rate)
        context = stream.codec_context
        context.height, context.width, _ = draw(0).shape
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times is UNEVEN:
            context.time_base = Fraction(1, 1000)
        if edit:
            edit(stream)
        if sound:
            track = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(track.encode(silence) + track.encode(None))
        for number, seconds in enumerate(times):
            frame = av.VideoFrame.from_ndarray(draw(number))
            frame.time_base, frame.pts = Fraction(1, 1000), round(seconds * 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def truncate(path, share=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    return path
