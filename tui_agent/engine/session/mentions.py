"""Attaches the files that a message mentions as @path."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_block
from tui_agent.engine.loop.instructions import tell_instructions
from tui_agent.system.text import Json, clean

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session

ATTACHED = "[Attached: "
MAX_MENTIONS = 20
_MAX_CANDIDATES = 1000  # each costs a look at the disk
_PART = re.compile(r"(.+)#L([1-9]\d{0,8})(?:-L?([1-9]\d{0,8}))?")
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]{1,1000})"|(\S{1,1000}))')


def mentioned(text: str, project: Path) -> dict[str, Json]:
    """By mention, the arguments that read it. `path#L10-20` is a part of a file."""
    found: dict[str, Json] = {}
    for quoted, bare in _MENTION.findall(text)[:_MAX_CANDIDATES]:
        for name in (quoted,) if quoted else (bare, bare.rstrip(".,;:!?)'\"，。")):
            arguments: Json = {"path": name}
            if part := _PART.fullmatch(name):
                first, last = sorted((int(part[2]), int(part[3] or part[2])))
                arguments = {"path": part[1], "offset": first, "limit": last - first + 1}
            is_there = os.path.isdir if name.endswith("/") else os.path.isfile
            if "\0" not in name and is_there(project / os.path.expanduser(arguments["path"])):
                found[name] = arguments
                break
    return found


async def attachments(text: str, session: Session) -> list[Json]:
    """A secret or outside file still asks: the mention may have come with pasted text."""
    blocks: list[Json] = []
    mentions = mentioned(text, session.parts.project)
    if len(mentions) > MAX_MENTIONS:
        session.emit(ev.Notice(f"Only the first {MAX_MENTIONS} mentioned files are attached.", "warning"))
    for name, arguments in list(mentions.items())[:MAX_MENTIONS]:
        tool, given = ("glob", {**arguments, "pattern": "**/*"}) if name.endswith("/") else ("read_file", arguments)
        result, action = await session.gate.run({"id": "", "name": tool, "input": given}, session.tools, lambda _: None)
        if not action:
            why = result.text.partition("\n")[0] if result.summary == "denied" else result.text  # without the advice
            session.emit(ev.Notice(f"{name} is not attached. {why}", "warning"))
            blocks += [text_block(f"[{name} is not attached. {result.text}]")] * (result.outcome == "denied")
            continue
        part = f" ({result.summary})" if result.summary.startswith("lines ") and "offset" not in given else ""
        blocks += [text_block(clean(f"{ATTACHED}{name}{part}]\n{result.text}")), *result.images]
        tell_instructions(action, session.parts.guidance, session.state.conversation, session.emit)
    return blocks
