"""What a project asks for that needs the user's trust, and the record of what the user has accepted."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.values import Hook, TrustRequest
from tui_agent.system.paths import project_key, state_dir, write_private

VERSION = 2


def rule_request(text: str) -> TrustRequest:
    return TrustRequest("allow_rule", "", text)


def hook_request(hook: Hook) -> TrustRequest:
    value: dict[str, object] = {"command": hook.command, "matcher": hook.matcher}
    if hook.condition:
        value["if"] = hook.condition
    if hook.headers is not None:
        value["post"] = dict(hook.headers)
    if hook.arguments is not None:
        value["args"] = list(hook.arguments)
    return TrustRequest("hook", hook.event, value)


class Trust:
    def __init__(self, project: Path, everything: bool = False) -> None:
        self._project = project
        self._everything = everything
        self._accepted: dict[Path, list[TrustRequest]] = {}
        self.pending: list[TrustRequest] = []  # asked for, and not granted

    def granted(self, request: TrustRequest, folder: str = "") -> bool:
        """`folder` is the project above ours that asks. What was accepted there, or in the main checkout, counts."""
        if self._everything:
            return True
        projects = [self._project, Path(folder)] if folder else [self._project]
        for project in filter(None, (*projects, *map(in_main_checkout, projects))):
            if project not in self._accepted:
                self._accepted[project] = _read(project)
            if request in self._accepted[project]:
                return True
        if request not in self.pending:
            self.pending.append(request)
        return False


def accept(project: Path, requests: Sequence[TrustRequest]) -> None:
    accepted = _read(project)
    _write(project, accepted + [request for request in requests if request not in accepted])


def withdraw(project: Path, request: TrustRequest) -> None:
    if request in (accepted := _read(project)):
        _write(project, [other for other in accepted if other != request])


def _record_path(project: Path) -> Path:
    return state_dir() / "trust" / f"{project_key(project.resolve())}.json"


def _read(project: Path) -> list[TrustRequest]:
    path = _record_path(project)
    try:
        record = json.loads(read_text(path) or "{}")
        if record["version"] > VERSION:
            raise UserError(f"{short(path)} was written by a newer tui-agent. Upgrade, or delete the file.")
        # The file's name holds only a checksum of the path, which another folder could share.
        if record["project"] != str(project.resolve()):
            return []
        if record["version"] == 1:
            from tui_agent.settings.trust_v1 import migrate

            return migrate(record["accepted"])
        return [TrustRequest(**entry) for entry in record["accepted"]]
    except (ValueError, KeyError, TypeError):
        return []  # missing or damaged: the user is asked again


def _write(project: Path, accepted: list[TrustRequest]) -> None:
    path = _record_path(project)
    record = {"version": VERSION, "project": str(project.resolve()), "accepted": [each._asdict() for each in accepted]}
    try:
        write_private(path, json.dumps(record, indent=1).encode())
    except OSError as error:
        raise UserError(f"Cannot write {short(path)}: {error.strerror}. Fix that, or pass --trust.") from None
