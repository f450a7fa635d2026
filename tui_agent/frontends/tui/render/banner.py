"""The top of the transcript."""

from __future__ import annotations

from pathlib import Path

from rich.segment import Segment

from tui_agent import __version__
from tui_agent.frontends.tui.render.blocks import Block, FunctionBlock
from tui_agent.frontends.tui.render.lines import BLANK, Line, hints, truncate, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import one_line

_TIPS = (("/", "commands"), ("@", "attach a file"), ("!", "run a command"), ("shift-tab", "mode"), ("?", "keys"))


def banner(project: Path, touring: bool) -> Block:
    folder = (
        project.name
        if touring
        else str("~" / project.relative_to(Path.home()) if project.is_relative_to(Path.home()) else project)
    )

    def draw(width: int) -> list[Line]:
        name = [Segment("  tui-agent ", palette.key), Segment(f"{__version__}  {one_line(folder, 400)}", palette.muted)]
        label = "Demo: the model is a script. The tools are real; the project is temporary."
        tour = wrap([Segment(label, palette.warn)], width, [Segment("  ")]) if touring else []
        return [BLANK, Line(truncate(name, width)), Line([Segment("  "), *hints(_TIPS, width - 2)]), *tour]

    return FunctionBlock(draw)
