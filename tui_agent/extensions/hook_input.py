"""What a hook reads on stdin. One that was written for Claude Code gets that program's names and fields too."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tui_agent.protocol.values import ToolSpec
from tui_agent.settings.values import Hook
from tui_agent.system.text import Json
from tui_agent.tools.specs import SKILL, SPECS


def with_claude_codes_names(tool: str, arguments: Json, project: Path) -> Json:
    """The added names win, or the model could show a hook one path and act on another."""
    if tool not in SPECS:
        return arguments
    added = {f"{which}_string": arguments[f"{which}_text"] for which in ("old", "new") if f"{which}_text" in arguments}
    if isinstance(path := arguments.get("path"), str):
        added["file_path"] = os.path.normpath(project / os.path.expanduser(path))
    return arguments | added | ({"skill": arguments.get("name")} if tool == SKILL.name else {})


def hook_input(hook: Hook, payload: Json, project: Path) -> Json:
    fields = {**payload, "hook_event_name": hook.event}
    typed, output = fields.pop("typed_prompt", None), fields.pop("tool_output", "")
    spec = SPECS.get(tool := fields.get("tool_name", ""), ToolSpec(tool))
    if "tool_input" in fields:
        fields["tool_input"] = with_claude_codes_names(tool, fields["tool_input"], project)
    if not hook.from_claude_code:
        return fields
    if typed is not None:
        fields["prompt"] = typed
    if tool:
        fields["tool_name"] = (*spec.aliases, spec.name)[0]
    if spec.kind == "command" and "timeout" in fields["tool_input"]:
        fields["tool_input"] = fields["tool_input"] | {"timeout": round(fields["tool_input"]["timeout"] * 1000)}
    if "tool_response" in fields:
        fields["tool_response"] = fields["tool_response"] | _response(spec, fields["tool_input"], output)
    return fields


def _response(spec: ToolSpec, arguments: Json, output: str) -> Json:
    path = arguments.get("file_path")
    if spec.kind == "command":  # there too, a command's two streams come as one
        return {"stdout": output.rstrip("\n"), "stderr": "", "interrupted": False, "isImage": False}
    if spec.kind == "write":
        texts = {"oldString": "old_string", "newString": "new_string", "content": "content"}
        return {"filePath": path, "success": True} | {
            name: arguments[key] for name, key in texts.items() if key in arguments
        }
    if spec.name == "read_file":
        return {"type": "text", "file": {"filePath": path, "content": re.sub(r"(?m)^ *\d+\t", "", output)}}
    return {"content": [{"type": "text", "text": output}]}
