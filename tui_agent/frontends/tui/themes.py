"""Dark, light and colourless looks, for Textual's widgets and for our own lines."""

from __future__ import annotations

import dataclasses
import os

from textual.theme import BUILTIN_THEMES, Theme

from tui_agent.frontends.tui.render.palette import DARK, LIGHT, colours_for, palette


def guess_dark() -> bool:
    """Until the terminal answers, or if it never does."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] not in ("7", "15")


def use(dark: bool, color_system: str | None) -> Theme:
    """Sets the palette, and returns the matching theme."""
    colours = colours_for(dark, color_system)
    palette.use(None if os.environ.get("NO_COLOR") else colours)
    base, widgets = BUILTIN_THEMES["ansi-dark" if dark else "ansi-light"], DARK if dark else LIGHT
    variables = {**base.variables, "muted": colours.muted or "ansi_bright_black"}
    return dataclasses.replace(
        base, name="dark" if dark else "light", primary=widgets.accent, warning=widgets.warn, variables=variables
    )
