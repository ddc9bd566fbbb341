"""A line of text in any script, set in the system's fonts."""

import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from anyascii import anyascii
from PIL import ImageDraw, ImageFont, features

FONT_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "C:/Windows/Fonts",
)
_NOT_ASCII = re.compile(r"([^ -~]+(?: [^ -~]+)*)")
_NEVER_A_CHARACTER = "\U0010ffff"

Run = tuple[str, Path | None]  # text and its font's file; None is Pillow's own, for ASCII


class Line:
    """What no font can show is spelt in Latin letters, so that it is never a row of blanks."""

    def __init__(self, text: str, size: int) -> None:
        text = unicodedata.normalize("NFC", " ".join(text.split()))
        self._runs = [(part, _font(file, size)) for part, file in _runs(text)]
        self._size = size
        self.text = "".join(part for part, _ in self._runs)
        self.width = sum(font.getlength(part) for part, font in self._runs)

    def draw(
        self, canvas: ImageDraw.ImageDraw, left: float, middle: float, ink: str | tuple[int, ...]
    ) -> None:
        baseline = middle + 0.35 * self._size
        for part, font in self._runs:
            canvas.text((left, baseline), part, ink, font, anchor="ls")
            left += font.getlength(part)


def _runs(text: str) -> list[Run]:
    """One font for the whole text if there is one. Many have a single script, and no digits."""
    if text.isascii():
        return [(text, None)]
    if file := _file_for(frozenset(text)):
        return [(text, file)]
    return [
        (part, file)
        if not part.isascii() and (file := _file_for(frozenset(part)))
        else (anyascii(part), None)
        for part in _NOT_ASCII.split(text)
    ]


def _file_for(characters: frozenset[str]) -> Path | None:
    if any(map(_needs_shaping, characters)) and not features.check("raqm"):
        return None
    # The rarest characters go first, since they rule out the most fonts.
    wanted = sorted((one for one in characters if one.isprintable() and one != " "), reverse=True)
    files = _font_files(FONT_FOLDERS)
    return next((file for file in files if all(_has_glyph(file, one) for one in wanted)), None)


def _needs_shaping(character: str) -> bool:
    """Without Raqm, Pillow would draw Arabic backwards, and misplace Hindi's vowel signs."""
    return unicodedata.bidirectional(character) in ("R", "AL", "NSM") or (
        unicodedata.category(character) == "Mc"
    )


@cache
def _font_files(folders: tuple[str, ...]) -> list[Path]:
    """Plain sans-serif faces first: a bold or an italic one has a longer name."""
    files = [file for folder in folders for file in Path(folder).expanduser().rglob("*.[ot]t[fc]")]
    # macOS's LastResort has a placeholder for every character.
    files = [file for file in files if file.stem != "LastResort"]
    return sorted(
        files,
        key=lambda file: (
            not re.search("sans|arial|segoe|helvetica", file.stem, re.IGNORECASE),
            len(file.stem.removesuffix("-Regular")),
            file,
        ),
    )


@cache
def _has_glyph(file: Path, character: str) -> bool:
    """A font draws the same placeholder for every character that it lacks."""
    try:
        font = ImageFont.truetype(file, 24, layout_engine=ImageFont.Layout.BASIC)
        return bytes(font.getmask(character)) != bytes(font.getmask(_NEVER_A_CHARACTER))
    except OSError:  # it is damaged, or holds bitmaps of one size
        return False


@lru_cache(maxsize=64)
def _font(file: Path | None, size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    assert isinstance(font, ImageFont.FreeTypeFont), "Pillow was built without FreeType"
    return font
