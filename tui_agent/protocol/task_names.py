"""Short names that tell tasks apart."""

import os
import re
from collections.abc import Sequence

from tui_agent.protocol.values import TaskInfo
from tui_agent.system.text import one_line

_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;&|"'])+"""
_SETTING_UP = rf"(?:\s*(?:(?:cd|pushd|source|\.|export|set)(?: +{_WORD})+\s*(?:&&|;|\n)|\w+=(?:{_WORD})? ))+\s*(?=\S)"


def name_of(task: TaskInfo) -> str:
    command = task.command[:2000]
    setting_up = re.match(_SETTING_UP, command)
    return one_line(task.name or command[setting_up.end() if setting_up else 0 :].removesuffix(" 2>&1"), 200)


def names_of(tasks: Sequence[TaskInfo]) -> dict[str, str]:
    """By id. Those that would be alike get their folder, or else their command."""
    names = {task.id: name_of(task) for task in tasks}
    apart = {}
    for task in tasks:
        alike = [other for other in tasks if names[other.id] == names[task.id]]
        if len({_folder(other) for other in alike}) > 1:
            apart[task.id] = f"{_folder(task) or '.'}: {names[task.id]}"
        elif len({other.command for other in alike}) > 1:
            apart[task.id] = one_line(f"{task.name}: {name_of(task._replace(name=''))}" if task.name else task.command)
    return names | apart


def _folder(task: TaskInfo) -> str:
    entered = re.match(rf"\s*(?:cd|pushd) +({_WORD})", task.command[:2000])
    return one_line(os.path.basename((entered[1].strip("\"'") if entered else task.folder).rstrip("/")), 30)
