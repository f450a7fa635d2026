"""The colours. Text and background stay the terminal's own; only the accents follow the theme."""

from typing import NamedTuple

from rich.style import Style


class Colours(NamedTuple):
    accent: str
    muted: str
    rule: str
    good: str
    bad: str
    warn: str
    violet: str
    teal: str
    shade: str
    added: str
    removed: str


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
    added="#1c3526",
    removed="#432227",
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
    added="#d9f5df",
    removed="#fde0e0",
)


class Palette:
    def __init__(self) -> None:
        self.generation = 0  # lines drawn in an earlier one are stale
        self.use(DARK)

    def use(self, colours: Colours | None) -> None:
        """None is for NO_COLOR."""

        def paint(name: str, plain: Style, layer: str = "color") -> Style:
            return Style(**{layer: getattr(colours, name)}) if colours else plain

        self.generation += 1
        self.colourless = colours is None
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
        self.added = paint("added", none, "bgcolor")
        self.removed = paint("removed", none, "bgcolor")
        self.key = self.accent + bold


palette = Palette()
