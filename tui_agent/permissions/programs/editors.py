"""Works out exactly which files a plain mkdir, touch, cp, mv or sed -i changes, so that undo can cover them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tui_agent.permissions.effects import Argument, Part
from tui_agent.permissions.files import resolve
from tui_agent.permissions.programs.options import read_options
from tui_agent.system import generated, gitignore
from tui_agent.system.regex import regex

MAX_FILES = 500
_PLAIN_OPTIONS = {
    "mkdir": "-p -v --parents --verbose",
    "touch": "",
    "cp": "-r -R -p -a -f -n -v --recursive --force --no-clobber --verbose",
    "mv": "-f -n -v --force --no-clobber --verbose",
}
_SED_IN_PLACE = regex(r"(?:-[nEr]*i|--in-place=?)(\.\w+)?")


def edited_by(part: Part, name: str, arguments: Sequence[Argument]) -> tuple[str, ...]:
    """Absolute paths. Empty unless the list is certain to be whole."""
    options = read_options(arguments, "")
    if name not in _PLAIN_OPTIONS or any(option not in _PLAIN_OPTIONS[name].split() for option, _ in options.given):
        return ()
    if name == "mkdir" and any(".." in each.text.split("/") for each in arguments):  # -p makes folders on the way
        return ()
    if not (paths := _paths(part, options.operands)) or name in ("mkdir", "touch"):
        return paths
    *sources, target = paths
    edited: list[str] = []
    for source in sources:
        into = os.path.join(target, os.path.basename(source.rstrip("/"))) if os.path.isdir(target) else target
        merges = os.path.isdir(source) and os.path.lexists(into)  # it could then write through a link in there
        if merges or not os.path.exists(source) or os.path.islink(into):
            return ()
        for path in islice(_tree(source), MAX_FILES + 1):
            if os.path.islink(path.rstrip("/")):  # a later part of the line could write through it, in its new place
                return ()
            edited += [os.path.normpath(os.path.join(into, os.path.relpath(path, source)))]
            edited += [path] if name == "mv" else []
    return tuple(edited) if len(edited) <= MAX_FILES else ()


def edited_by_sed(part: Part, arguments: Sequence[Argument], files: Sequence[Argument]) -> tuple[str, ...]:
    flags = [each.text for each in arguments if each.text.startswith("-") and each.text not in ("-e", "-E", "-r", "-n")]
    in_place = _SED_IN_PLACE.fullmatch(flags[0]) if len(flags) == 1 else None
    paths = _paths(part, files)
    if not in_place or any(map(os.path.islink, paths)):  # sed would put a file in the link's place
        return ()
    return (*paths, *(path + in_place[1] for path in paths if in_place[1]))


def is_undoable(path: str, project: str) -> bool:
    """Checkpoints leave out very large files, and what a tool has generated."""
    name = os.path.relpath(path, project)
    folders = name.split("/") if os.path.isdir(path) or not os.path.exists(path) else name.split("/")[:-1]
    for depth, folder in enumerate(folders, 1):
        above = os.path.join(*folders[:depth])
        is_marked = any(os.path.exists(os.path.join(project, above, mark)) for mark in generated.MARKS)
        by_name = generated.is_generated_folder(folder, ignored=True) and generated.is_generated_folder(
            folder, gitignore.is_ignored(Path(project), f"{above}/_")
        )
        if is_marked or by_name or folder in gitignore.HISTORY_FOLDERS:
            return False
    is_ordinary = os.path.isfile(path) and os.path.getsize(path) <= generated.LARGEST_SOURCE_BYTES
    return is_ordinary or os.path.isdir(path) or not os.path.lexists(path)


def _paths(part: Part, operands: Sequence[Argument]) -> tuple[str, ...]:
    folder = part.folders[0] if len(part.folders) == 1 else None
    if folder is None or len(operands) > MAX_FILES or not all(each.known and not each.scan for each in operands):
        return ()
    return tuple(os.path.join(resolve(folder), operand.text) for operand in operands if operand.text)


def _tree(top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (os.path.join(folder, name) for name in (*folders, *files))
