"""The projects of a batch. Each repository is snapshotted once, however many items name folders in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tui_agent.jobs import handover
from tui_agent.jobs.launch import never_copied
from tui_agent.jobs.workspace.secret_files import SecretFiles
from tui_agent.jobs.workspace.snapshot import Snapshot, find_repository, take_snapshot, write_pack
from tui_agent.permissions.rules import parse_rule
from tui_agent.settings.values import Settings


class Source(NamedTuple):
    folder: Path  # with the store, and for Ray the pack
    snapshot: Snapshot


class Project(NamedTuple):
    source: Source
    settings: str  # as they are handed over


async def prepare(
    paths: Iterable[Path], settings_of: Callable[[Path], Settings], scratch: Path, out: Path, *, remote: bool
) -> dict[Path, Project]:
    sources: dict[object, Source] = {}
    projects = {}
    loaded = {path: settings_of(path) for path in dict.fromkeys(paths)}
    left_out = {file for settings in loaded.values() for file in never_copied(settings)}  # a sibling's key too
    for path, settings in loaded.items():
        root = await find_repository(path) or path
        key = (root, _hiding_rules(settings) if remote else None)
        if key not in sources:
            (folder := scratch / str(len(sources))).mkdir()
            secrets = SecretFiles(settings) if remote else None
            snapshot = await take_snapshot(path, folder, [*left_out, out, scratch], secrets)
            if remote:
                await write_pack(folder, snapshot)
            sources[key] = Source(folder, snapshot)
        projects[path] = Project(sources[key], handover.pack(_patient(settings), root, root, remote=remote))
    return projects


def _hiding_rules(settings: Settings) -> tuple[object, ...]:
    """A rule without a base of its own starts at the project, so it hides other files for each."""
    rules = [rule for rule in settings.rules if rule.decision != "allow"]
    paths = [rule for rule in rules if rule.unclear_for or parse_rule(rule.text)[0] != "bash"]
    return tuple(rule._replace(base=rule.base or str(settings.project)) for rule in paths)


def _patient(settings: Settings) -> Settings:
    endpoints = {name: each._replace(is_patient=True) for name, each in settings.endpoints.items()}
    return settings._replace(endpoint=settings.endpoint._replace(is_patient=True), endpoints=endpoints)
