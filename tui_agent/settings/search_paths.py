"""Points commands at a worktree or a job's copy. With the environment as it is, tests would run the original's code."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote


def for_copy(env: Mapping[str, str], root: Path, copy: Path) -> dict[str, str]:
    """Each folder of the original that is searched gets its twin in front of it. Ignored folders have no twin."""
    changed = dict(env)
    for name in ("PATH", "PYTHONPATH", "NODE_PATH"):
        folders = env[name].split(os.pathsep) if env.get(name) else []
        searched = [*folders, *(_editable_installs(env) if name == "PYTHONPATH" else ())]
        real = (Path(os.path.realpath(folder)) for folder in searched if os.path.isabs(folder))
        twins = [copy / each.relative_to(root) for each in real if each.is_relative_to(root)]
        if found := [str(twin) for twin in twins if twin.is_dir()]:
            changed[name] = os.pathsep.join([*dict.fromkeys(found), *folders])
    return changed


def _editable_installs(env: Mapping[str, str]) -> Iterator[str]:
    """The source folders of what `pip install -e` put into the Python on the PATH."""
    if not (python := shutil.which("python3", path=env.get("PATH"))):
        return
    for site in Path(python).parent.parent.glob("lib/python3*/site-packages"):
        listed: list[str] = []
        for path in site.glob("*.pth"):
            with contextlib.suppress(OSError):
                listed += os.fsdecode(path.read_bytes()).splitlines()
        yield from listed
        for path in site.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                if (origin := json.loads(path.read_bytes()))["dir_info"]["editable"]:
                    source = Path(unquote(origin["url"].removeprefix("file://")))
                    if not any(Path(folder).is_relative_to(source) for folder in listed):  # an import hook finds it
                        yield from (str(source / "src"), str(source))
