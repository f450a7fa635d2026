"""Draws a terminal's cells as an image, with the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

CELL = (9, 18)
PADDING = 10
_DARK = {"text": "d8dce4", "background": "181a20"}
_LIGHT = {"text": "24292f", "background": "ffffff"}
_NAMED = {
    "black": "555555",
    "red": "d9534f",
    "green": "3fa34d",
    "brown": "b58900",
    "blue": "3b78d8",
    "magenta": "b05cc6",
    "cyan": "2aa1b3",
    "white": "aaaaaa",
}


@cache
def _font(name):
    return ImageFont.truetype(f"{name}.ttf", 15)


@cache
def _font_for(letter, bold):
    """The monospaced font lacks some signs."""
    mono = _font("DejaVuSansMono-Bold" if bold else "DejaVuSansMono")
    return _font("DejaVuSans") if bytes(mono.getmask(letter)) == bytes(mono.getmask("\U0010fffd")) else mono


def _colour(name, default):
    return "#" + (default if name == "default" else _NAMED.get(name.removeprefix("bright"), name))


def picture(rows, dark=True):
    theme, (width, height) = _DARK if dark else _LIGHT, CELL
    size = (len(rows[0]) * width + 2 * PADDING, len(rows) * height + 2 * PADDING)
    draw = ImageDraw.Draw(image := Image.new("RGB", size, f"#{theme['background']}"))
    letters = []
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            x, y = PADDING + column * width, PADDING + row * height
            front, back = _colour(cell.fg, theme["text"]), _colour(cell.bg, theme["background"])
            front, back = (back, front) if cell.reverse else (front, back)
            draw.rectangle((x, y, x + width - 1, y + height - 1), back)
            if cell.data.strip():
                letters.append(((x, y + 14), cell.data, front, _font_for(cell.data, cell.bold)))
    for place, letter, colour, font in letters:
        draw.text(place, letter, colour, font, anchor="ls")
    return image
