"""What the user is shown when a call needs their approval."""

from __future__ import annotations

from pathlib import Path

from tui_agent.engine.ports import Verdict
from tui_agent.engine.tool import Action, Call
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import ToolSpec
from tui_agent.system.text import Json, one_line, visible_name

_TITLES = {"command": "Run command", "write": "Change file", "read": "Read", "fetch": "Fetch"}


def approval_card(action: Action, verdict: Verdict, diff: str, call: Call, project: Path, spec: ToolSpec) -> Card:
    body = _short_name(action.target, project) if action.kind in ("read", "write") else action.target
    if action.folder:
        body = f"# in {_short_name(action.folder, project)}\n{body}"
    title = _TITLES.get(action.kind, f"Use {action.tool}")
    if action.input:
        title, body = f"Type into {action.target} ({one_line(action.input.task_name, 30)})", action.input.shown
    elif call.arguments.get("tty") is True:
        title += " in a terminal"
    elif call.arguments.get("run_in_background") is True:
        title += " in the background"
    if call.asker:
        title += f" · {one_line(call.asker, 20)}"
    return Card(
        id="",
        kind="approval",
        title=title,
        body=body,
        diff=diff,
        reason=action.cause or verdict.reason,
        warning=verdict.warning,
        grants=verdict.grants,
        grants_last=not action.input,
        call_id=call.id,
        tool=(*spec.aliases, spec.name)[0],
        arguments=_as_in_claude_code(call.arguments, action, spec),
        language="bash" if action.kind == "command" else "",
    )


def _as_in_claude_code(arguments: Json, action: Action, spec: ToolSpec) -> Json:
    if spec.subject == "path":
        names = {"path": "file_path", "old_text": "old_string", "new_text": "new_string"}
        return {names.get(name, name): value for name, value in arguments.items()} | {"file_path": action.target}
    return arguments or {spec.subject: action.target}


def _short_name(path: str, project: Path) -> str:
    return visible_name(str(Path(path).relative_to(project)) if Path(path).is_relative_to(project) else path)
