"""The top of the transcript."""

from __future__ import annotations

from pathlib import Path

from rich.segment import Segment

from tui_agent import __version__
from tui_agent.frontends.tui.render.blocks import Block, Drawn
from tui_agent.frontends.tui.render.ink import ink
from tui_agent.frontends.tui.render.lines import BLANK, Line, fitted, hints, wrap
from tui_agent.system.text import one_line

_TIPS = (("/", "commands"), ("@", "attach a file"), ("!", "run a command"), ("shift-tab", "mode"), ("/help", "keys"))


def banner(project: Path, touring: bool) -> Block:
    folder = str("~" / project.relative_to(Path.home()) if project.is_relative_to(Path.home()) else project)

    def draw(width: int) -> list[Line]:
        name = [Segment("  tui-agent ", ink.key), Segment(f"{__version__}  {one_line(folder, 400)}", ink.muted)]
        label = "Demo: the model is a script. The tools are real; the project is temporary."
        tour = wrap([Segment(label, ink.warn)], width, [Segment("  ")]) if touring else []
        return [BLANK, Line(fitted(name, width)), Line([Segment("  "), *hints(_TIPS, width - 2)]), *tour]

    return Drawn(draw)
