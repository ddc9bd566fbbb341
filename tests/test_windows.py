import numpy as np
from PIL import Image

from boxseek.common.windows import Window

WINDOW = Window((400, 200), (100, 40, 300, 120))


def test_boxes_go_into_a_window_and_back():
    boxes = np.float32([[100, 40, 300, 120], [150, 0, 200, 80]])
    assert WINDOW.to_fractions(boxes).tolist() == [[0, 0, 1, 1], [0.25, -0.5, 0.5, 0.5]]
    assert np.array_equal(WINDOW.to_pixels(WINDOW.to_fractions(boxes)), boxes)


def test_pixels_follow_the_boxes_in_a_picture_decoded_at_a_reduced_size():
    picture = Image.new("RGB", (400, 200))
    picture.paste("white", (150, 60, 200, 80))
    for decoded in (picture, picture.reduce(2)):
        rows, columns = np.nonzero(WINDOW.resample(decoded, (40, 20))[..., 0] > 127)
        assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == (10, 5, 20, 10)
