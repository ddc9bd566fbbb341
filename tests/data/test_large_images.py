import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from boxseek.common.images import check_image, read_image


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_pillows_size_warning_is_silenced_for_us_alone(tmp_path, monkeypatch, recwarn, name):
    Image.new("RGB", (40, 40)).save(path := tmp_path / name, compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert check_image(path).size == (40, 40)
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert {size for _, size in pool.map(read_image, [path] * 100)} == {(40, 40)}
    assert (recwarn.list, warnings.filters, Image.MAX_IMAGE_PIXELS) == ([], filters, 1000)
    with pytest.warns(Image.DecompressionBombWarning):
        Image.open(path).close()
