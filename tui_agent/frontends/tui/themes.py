"""Dark, light and colourless looks, for Textual's widgets and for our own lines."""

from __future__ import annotations

import dataclasses
import os

from textual.theme import BUILTIN_THEMES, Theme

from tui_agent.frontends.tui.render.palette import DARK, LIGHT, palette


def guess_dark() -> bool:
    """Until the terminal answers, or if it never does."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] not in ("7", "15")


def use(dark: bool) -> Theme:
    """Sets the palette, and returns the matching theme."""
    colours = DARK if dark else LIGHT
    palette.use(None if os.environ.get("NO_COLOR") else colours)
    base = BUILTIN_THEMES["ansi-dark" if dark else "ansi-light"]
    variables = {**base.variables, "muted": colours.muted}
    return dataclasses.replace(
        base, name="dark" if dark else "light", primary=colours.accent, warning=colours.warn, variables=variables
    )
