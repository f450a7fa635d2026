"""The colours. Text and background stay the terminal's own; only the accents follow the theme."""

from typing import NamedTuple

from rich.style import Style


class Colours(NamedTuple):
    """Without a background, added and removed lines are coloured as a whole."""

    accent: str
    muted: str
    rule: str
    good: str
    bad: str
    warn: str
    violet: str
    teal: str
    shade: str = ""  # this and the rest are backgrounds
    added: str = ""
    removed: str = ""
    added_word: str = ""
    removed_word: str = ""


DARK = Colours(
    accent="#7aa9f7",
    muted="#8b93a1",
    rule="#4b5261",
    good="#8fcf7a",
    bad="#f27983",
    warn="#e5b567",
    violet="#c39af0",
    teal="#66c7d1",
    shade="#2b303b",
    added="#1a3023",
    removed="#3d2025",
    added_word="#26573a",
    removed_word="#722e38",
)
LIGHT = Colours(
    accent="#1f5fc4",
    muted="#636b77",
    rule="#b3b9c2",
    good="#1c7430",
    bad="#c0262f",
    warn="#8f5c00",
    violet="#7a3fc0",
    teal="#0b7380",
    shade="#e9ecf1",
    added="#e0f7e5",
    removed="#fde6e6",
    added_word="#a6e9b6",
    removed_word="#f9b8b8",
)
# The nearest of 256 colours to a dark tint is a grey, or glaring.
DARK_256 = DARK._replace(
    shade="color(236)", added="color(22)", removed="color(52)", added_word="color(28)", removed_word="color(88)"
)
LIGHT_256 = LIGHT._replace(
    shade="color(255)", added="color(194)", removed="color(224)", added_word="color(157)", removed_word="color(217)"
)
TERMINALS_OWN = Colours(
    accent="blue", muted="", rule="", good="green", bad="red", warn="yellow", violet="magenta", teal="cyan"
)


def colours_for(dark: bool, color_system: str | None) -> Colours:
    if color_system == "truecolor":
        return DARK if dark else LIGHT
    if color_system == "256":
        return DARK_256 if dark else LIGHT_256
    return TERMINALS_OWN._replace(accent="cyan") if dark else TERMINALS_OWN  # their blue is often too dark to read


class Palette:
    def __init__(self) -> None:
        self.generation = 0  # lines drawn in an earlier one are stale
        self.use(DARK)

    def use(self, colours: Colours | None) -> None:
        """None is for NO_COLOR."""

        def paint(name: str, plain: Style, layer: str = "color") -> Style:
            return Style(**{layer: getattr(colours, name)}) if colours and getattr(colours, name) else plain

        self.generation += 1
        self.colourless = colours is None
        self.has_backgrounds = bool(colours and colours.added)
        self.text = none = Style()
        self.bold = bold = Style(bold=True)
        self.italic = Style(italic=True)
        self.selected = Style(reverse=True)
        self.accent = paint("accent", none)
        self.muted = paint("muted", Style(dim=True))
        self.rule = paint("rule", Style(dim=True))
        self.good = paint("good", none)
        self.bad = paint("bad", bold)
        self.warn = paint("warn", bold)
        self.violet = paint("violet", none)
        self.teal = paint("teal", none)
        self.shade = paint("shade", bold, "bgcolor")
        self.added = paint("added", paint("good", none), "bgcolor")
        self.removed = paint("removed", paint("bad", none), "bgcolor")
        self.added_word = paint("added_word", self.selected, "bgcolor")
        self.removed_word = paint("removed_word", self.selected, "bgcolor")
        self.key = self.accent + bold


palette = Palette()
