import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from boxseek.api.pictures import open_picture
from boxseek.common import images
from boxseek.common.errors import DataError
from boxseek.common.images import check_image, find_images, read_image, to_rgb
from tests.data.writers import HEIC, picture, write


def encoded(image, format):
    buffer = io.BytesIO()
    image.save(buffer, format)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    path = picture(tmp_path / f"a.{suffix}", orientation=orientation)
    image, size = read_image(path)
    with Image.open(path) as stored:
        assert np.array_equal(image, ImageOps.exif_transpose(stored))
    assert size == image.size == check_image(path).size
    assert size == ((48, 64) if orientation > 4 else (64, 48))
    assert np.array_equal(to_rgb(image), image)


@pytest.mark.parametrize(
    ("image", "format", "colour"),
    [
        (Image.new("L", (8, 8), 90), "PNG", (90, 90, 90)),
        (Image.new("1", (8, 8), 1), "PNG", (255, 255, 255)),
        (Image.new("I;16", (8, 8), 32896), "PNG", (128, 128, 128)),
        (Image.new("I;16", (8, 8), 3071), "TIFF", (191, 191, 191)),
        (Image.new("F", (8, 8), 0.2), "TIFF", (51, 51, 51)),
        (Image.new("RGB", (8, 8), (255, 0, 0)).convert("P"), "PNG", (255, 0, 0)),
        (Image.new("RGBA", (8, 8), (0, 0, 255, 255)), "PNG", (0, 0, 255)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG", (0, 255, 255)),
    ],
)
def test_every_mode_becomes_rgb(image, format, colour):
    decoded, _ = read_image(encoded(image, format))
    assert decoded.getpixel((3, 3)) == pytest.approx(colour, abs=2)


def test_a_heic_photo_is_upright_and_named_when_cut(tmp_path):
    image, size = read_image(HEIC)
    assert size == image.size == check_image(HEIC).size == (32, 64)
    assert image.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=8)
    with pytest.raises(DataError, match=r"cut\.heic"):
        check_image(write(tmp_path / "cut.heic", HEIC.read_bytes()[:-20]))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("shape", [(8, 6), (8, 6, 3)])
@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_picture_is_the_same_as_a_file_and_as_an_array(tmp_path, suffix, shape, bits):
    values = np.random.default_rng(0).integers(2**bits, size=shape, dtype=np.uint16)
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), values[..., ::-1] if len(shape) == 3 else values)
    from_file, from_array = (np.asarray(open_picture(one, 1)[0]) for one in (path, values))
    assert np.array_equal(from_file, from_array)
    assert from_array.mean() == pytest.approx(255 * values.mean() / 2**bits, abs=1)


def test_running_out_of_memory_names_the_picture(tmp_path, monkeypatch):
    def exhausted(*args, **kwargs):
        raise MemoryError

    path = picture(tmp_path / "huge.png")
    monkeypatch.setattr(Image.Image, "convert", exhausted)
    with Image.open(path) as opened:
        for source in (path, opened):
            with pytest.raises(DataError, match=r"huge\.png.*memory"):
                open_picture(source, 1)


def test_a_large_jpeg_is_decoded_smaller_but_not_too_small():
    image, size = read_image(encoded(Image.new("RGB", (1600, 1200)), "JPEG"), at_least=200)
    assert (image.size, size) == ((400, 300), (1600, 1200))


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "gif", "avif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
@pytest.mark.parametrize("read", [read_image, check_image])
def test_a_truncated_image_is_named(tmp_path, suffix, kept, read):
    path = picture(tmp_path / f"cut.{suffix}")
    write(path, path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DataError, match=rf"cut\.{suffix}"):
        read(path)


def test_a_motion_photo_with_a_trailer_is_whole(tmp_path):
    path = picture(tmp_path / "a.jpg")
    assert check_image(write(path, path.read_bytes() + b"video")).size == (64, 48)


@pytest.mark.parametrize("limit", ["MAX_PIXELS", "MAX_IMAGE_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(images, limit, 100)
    with pytest.raises(DataError, match=r"upload.*over.*Shrink"):
        read_image(picture(tmp_path / "a.jpg").read_bytes(), name="upload")


def test_a_missing_image_is_named(tmp_path):
    with pytest.raises(DataError, match=r"gone\.jpg.*No such file"):
        read_image(tmp_path / "gone.jpg")


def test_find_images_skips_litter_and_link_loops(tmp_path):
    for name in ["b.JPG", "a/z.jpeg", "._b.JPG", ".git/c.png", "__MACOSX/d.jpg", "e.txt"]:
        write(tmp_path / name, "")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/z.jpeg", tmp_path / "b.JPG"]


def test_folders_may_not_nest_without_end(tmp_path):
    write(tmp_path.joinpath(*"a" * 40, "a.jpg"), "")
    with pytest.raises(DataError, match="nest"):
        find_images(tmp_path)
