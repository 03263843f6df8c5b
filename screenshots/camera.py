"""Draws the app's screen as a PNG, cell by cell, as a terminal would."""

from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.color import Color
from rich.style import Style
from textual.app import App

_WIDTH, _HEIGHT, _MARGIN, _POINTS = 9, 19, 8, 15
_Rgb = tuple[int, int, int]
# The quarters of a cell that each block character fills: top left, top right, bottom left, bottom right.
_BLOCKS = dict(zip("▘▝▀▖▌▞▛▗▚▐▜▄▙▟█", range(1, 16), strict=True))


@cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    try:
        return ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", _POINTS)
    except OSError:
        raise SystemExit("The pictures need the font DejaVu Sans Mono") from None


def _rgb(colour: Color | None, default: _Rgb) -> _Rgb:
    return default if colour is None or colour.is_default else tuple(colour.get_truecolor())


def _draw_cell(pen: ImageDraw.ImageDraw, x: int, y: int, character: str, colour: _Rgb, bold: bool) -> None:
    if character in _BLOCKS:
        columns, rows = (x, x + _WIDTH // 2, x + _WIDTH), (y, y + _HEIGHT // 2, y + _HEIGHT)
        for bit in range(4):
            if _BLOCKS[character] >> bit & 1:
                row, column = divmod(bit, 2)
                pen.rectangle((columns[column], rows[row], columns[column + 1] - 1, rows[row + 1] - 1), colour)
    else:
        pen.text((x, y), character, colour, _font(bold))


def photograph(app: App[None], path: Path) -> None:
    strips = app.screen._compositor.render_strips()
    paper = (0, 0, 0) if app.no_color else tuple(Color.parse(app.current_theme.background).get_truecolor())
    picture = Image.new("RGB", (app.size.width * _WIDTH + 2 * _MARGIN, len(strips) * _HEIGHT + 2 * _MARGIN), paper)
    pen = ImageDraw.Draw(picture)
    for row, strip in enumerate(strips):
        x, y = _MARGIN, _MARGIN + row * _HEIGHT
        for text, given, _ in strip:
            style = given or Style()
            colours = [_rgb(style.color, (220, 220, 220)), _rgb(style.bgcolor, paper)]
            front, back = colours[::-1] if style.reverse else colours
            for character in text:
                pen.rectangle((x, y, x + _WIDTH * max(1, cell_len(character)) - 1, y + _HEIGHT - 1), back)
                _draw_cell(pen, x, y, character, front, bool(style.bold))
                x += _WIDTH * cell_len(character)
    picture.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)
