import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

from boxseek.data import lettering
from boxseek.data.drawing import draw_boxes
from boxseek.data.lettering import Line


def write_font(path, characters):
    """Each character is a bar of its own height, and there is nothing else, not even digits."""
    glyphs = {}
    for height, name in enumerate([".notdef", *(f"uni{ord(c):04X}" for c in characters)], 1):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for corner in ((0, 150 * height), (600, 150 * height), (600, 0)):
            pen.lineTo(corner)
        pen.closePath()
        glyphs[name] = pen.glyph()
    font = FontBuilder(1000)
    font.setupGlyphOrder([*glyphs])
    font.setupCharacterMap({ord(c): f"uni{ord(c):04X}" for c in characters})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (800, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.save(path)


@pytest.fixture(autouse=True)
def fonts(tmp_path, monkeypatch):
    (tmp_path / "a.ttf").write_text("damaged")
    write_font(tmp_path / "han.ttf", "猫犬")
    write_font(tmp_path / "arabic.ttf", "قط")
    monkeypatch.setattr(lettering, "FONT_FOLDERS", (str(tmp_path), str(tmp_path / "absent")))


def drawn(label):
    box = np.array([[20, 100, 300, 300]])
    return np.asarray(draw_boxes(Image.new("RGB", (600, 600)), box, np.zeros(1, int), [label]))


def test_a_name_is_drawn_in_a_font_that_has_it():
    assert Line("猫 0.93", 12).text == "猫 0.93"
    assert (drawn("猫 0.93") != drawn("犬 0.93")).any()


def test_what_no_font_has_is_spelt_in_latin_letters():
    assert Line("кошка 0.93", 12).text == "koshka 0.93"
    assert (drawn("γάτα") == drawn("gata")).all()


@pytest.mark.parametrize(("raqm", "text"), [(True, "قط"), (False, "qt")])
def test_arabic_is_never_drawn_backwards(monkeypatch, raqm, text):
    monkeypatch.setattr(lettering.features, "check", lambda _: raqm)
    assert Line("قط", 12).text == text
