"""What the user has accepted of what a project asks for, remembered line by line as it was shown."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.values import Hook
from tui_agent.system.paths import project_key, state_dir, write_private
from tui_agent.system.text import visible

VERSION = 1
ALLOW = "allow without asking"


def describe(what: str, value: object) -> str:
    """One line in which nothing can hide, and which differs whenever the value does."""
    return visible(f"{what}: {json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)}")


def describe_rule(text: str) -> str:
    return describe(ALLOW, text)


def describe_hook(hook: Hook) -> str:
    condition = {"if": hook.condition} if hook.condition else {}
    condition |= {} if hook.arguments is None else {"args": json.dumps(hook.arguments)}
    return describe(f"hook {hook.event}", {"command": hook.command, "matcher": hook.matcher, **condition})


class Trust:
    def __init__(self, project: Path, everything: bool = False) -> None:
        self._project = project
        self._everything = everything
        self._accepted: dict[Path, list[str]] = {}
        self.withheld: list[str] = []

    def granted(self, line: str, folder: str = "") -> bool:
        """`folder` is the project above ours that asks. What was accepted there, or in the main checkout, counts."""
        own = [self._project, *([Path(folder)] if folder else [])]
        for each in filter(None, (*own, *map(in_main_checkout, own))):
            if each not in self._accepted:
                self._accepted[each] = [] if self._everything else _read(each)
            if self._everything or line in self._accepted[each]:
                return True
        if line not in self.withheld:
            self.withheld.append(line)
        return False


def accept(project: Path, shown: Sequence[str]) -> None:
    _write(project, list(dict.fromkeys([*_read(project), *shown])))


def withdraw(project: Path, line: str) -> None:
    if line in (accepted := _read(project)):
        _write(project, [other for other in accepted if other != line])


def _record(project: Path) -> Path:
    return state_dir() / "trust" / f"{project_key(project.resolve())}.json"


def _read(project: Path) -> list[str]:
    path = _record(project)
    try:
        record = json.loads(read_text(path) or "{}")
        if record["version"] > VERSION:
            raise UserError(f"{short(path)} was written by a newer tui-agent. Upgrade, or delete the file.")
        # The file's name holds only a checksum of the path, which another folder could share.
        return list(record["accepted"]) if record["project"] == str(project.resolve()) else []
    except (ValueError, KeyError, TypeError):
        return []  # missing or damaged: the user is asked again


def _write(project: Path, accepted: list[str]) -> None:
    path = _record(project)
    record = {"version": VERSION, "project": str(project.resolve()), "accepted": accepted}
    try:
        write_private(path, json.dumps(record, indent=1).encode())
    except OSError as error:
        raise UserError(f"Cannot write {short(path)}: {error.strerror}. Mend that, or pass --trust.") from None
