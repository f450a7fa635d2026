"""Notices deny and ask rules that are saved while a session runs."""

from __future__ import annotations

from pathlib import Path

from tui_agent.protocol.values import Rule
from tui_agent.settings.load import restrictions, rule_files


class RuleWatch:
    def __init__(self, project: Path, claude_sources: tuple[str, ...]) -> None:
        self._project, self._claude_sources = project, claude_sources
        self._files = rule_files(project)
        self._seen = self._versions()

    def _versions(self) -> list[tuple[int, ...]]:
        return list(map(_version, self._files))

    def __call__(self) -> list[Rule]:
        """All of them if a file has changed, else none. Raises UserError for as long as one cannot be read."""
        if (versions := self._versions()) == self._seen:
            return []
        rules, self._seen = restrictions(self._project, self._claude_sources), versions
        return rules


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
