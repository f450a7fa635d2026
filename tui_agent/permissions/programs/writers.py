"""Programs that change things: what they write, what deserves a warning, and what is never allowed."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tui_agent.permissions.effects import Argument, Part, Scan, literal
from tui_agent.permissions.files import ProjectPaths, resolve, within
from tui_agent.permissions.programs.editors import edited_by
from tui_agent.permissions.programs.options import ask_for_unknown, flagged, possible_paths, read_options
from tui_agent.system.regex import regex

_DELETE = {"rm", "rmdir", "unlink", "shred", "truncate"}
_COPY = {"cp", "mv", "ln", "install"}
FILE_WRITERS = {*_DELETE, *_COPY, "touch", "mkdir", "tee", "chmod", "chown", "chgrp", "dd"}

_NO_DISK = regex(r"/dev/(?:null|zero|full|u?random|std(?:in|out|err)|tty\w*|(?:fd|pts|shm|tcp|udp)/.*)")
_DESTROYS = regex(r"(?:--)?(?:delete|destroy|prune|purge|rmi?|drop|publish|flushall)(?:-[\w-]+)?", re.IGNORECASE)
_DROPS = regex(r"\b(?:drop\s+(?:table|database|schema)|truncate\s+table|delete\s+from)\b", re.IGNORECASE)
_NETWORK = {"curl", "wget", "ssh", "scp", "sftp", "rsync", "nc", "ping", "dig", "gh"}


def write_files(part: Part, program: Argument, name: str, arguments: Sequence[Argument]) -> None:
    ask_for_unknown(part, arguments)
    paths = list(possible_paths(arguments))
    operands = read_options(arguments, "").operands
    if name in _DELETE:
        part.ask("deletes files", program.raw, warning="Deletes files or their content for good.", only_writes=True)
    elif name == "dd":
        part.ask("writes raw data", program.raw, warning="Overwrites its output for good.")
        part.record_access("read", _values(arguments, "if="))
        paths = _values(arguments, "of=")
        refuse_devices(part, paths)
    elif name.startswith("ch") and (recursive := list(flagged(arguments, "-R --recursive"))):
        part.ask("changes permissions", recursive[0].raw, warning="Changes every file under the folder.")
    else:
        part.ask_to_edit("writes files", edits=edited_by(part, name, arguments))
    if name == "shred":
        refuse_devices(part, operands)
    if name in _COPY and operands:
        named = read_options(arguments, "-t --target-directory").values("-t --target-directory")
        target = named[0] if named else operands[-1] if len(operands) > 1 else literal(".")
        sources = [operand for operand in operands if operand is not target]
        part.record_access("read", sources, Scan() if name == "cp" else None)
        paths = [path for path in paths if name in ("mv", "ln") or path not in sources or path == target]
        paths += [literal(f"{target.text}/{os.path.basename(each.text.rstrip('/'))}", target) for each in sources]
    part.record_access("write", [path for path in paths if path.text])


def _values(arguments: Sequence[Argument], key: str) -> list[Argument]:
    found = [argument for argument in arguments if argument.text.startswith(key)]
    return [literal(os.path.expanduser(argument.text.removeprefix(key)), argument) for argument in found]


def run_unknown(part: Part, program: Argument, name: str, arguments: Sequence[Argument]) -> None:
    part.record_access("mention", [literal(path.text.removeprefix("@"), path) for path in possible_paths(arguments)])
    by_number = all(each.known for each in arguments) and any(each.text.lstrip("%").isdigit() for each in arguments)
    if name in ("pkill", "killall") or (name == "kill" and not by_number):
        part.ask("kills by name", program.raw, warning="Kills every process that matches, other programs' too.")
    elif name == "kill":
        part.ask("stops a process", program.raw, warning="Ends a process, which may lose its work.")
    for index, argument in enumerate(arguments):
        verb = (index < 3 or argument.text.startswith("--delete")) and argument.text != "--rm"
        if (verb and _DESTROYS.fullmatch(argument.text)) or _DROPS.search(argument.text):
            part.ask("may destroy data", argument.raw, warning="May not be possible to undo.")
    part.ask("uses the network" if name in _NETWORK else "runs a program")


def refuse_catastrophic(part: Part, name: str, arguments: Sequence[Argument], places: ProjectPaths) -> None:
    words = {argument.text for argument in arguments}
    if words in ({"--help"}, {"--version"}):
        return
    if name in ("mkfs", "mke2fs", "newfs", "wipefs") or name.startswith(("mkfs.", "newfs_")):
        if _names_only_files(part, arguments):
            part.ask("formats a disk image", name, warning="Erases what the file holds.")
            part.record_access("write", [each for each in arguments if not each.text.startswith("-")])
        else:
            part.refusal = "formats a disk"
    elif (
        name in ("shutdown", "reboot", "halt", "poweroff")
        or (name == "systemctl" and words & {"poweroff", "reboot", "halt", "kexec"})
        or (name in ("init", "telinit") and words & {"0", "6"})
    ):
        part.refusal = "shuts the machine down"
    elif name == "rm" and any(flagged(arguments, "-r -R --recursive")):
        refuse_wiping(part, read_options(arguments, "").operands, places)


def _names_only_files(part: Part, arguments: Sequence[Argument]) -> bool:
    """Whether it is certain that none of them is a device. A missing file may be made earlier on the line."""
    if None in part.folders or not all(each.known and not each.scan for each in arguments):
        return False
    names = [piece for path in possible_paths(arguments) for piece in re.split("[=,]", path.text) if piece]
    paths = [resolve(os.path.join(str(folder), name)) for folder in part.folders for name in names]
    is_device = any(path.startswith(("/dev/", "/proc/")) or Path(path).is_block_device() for path in paths)
    by_label = any(re.search(r"(?:UUID|LABEL)=", each.text) for each in arguments)
    return not (is_device or by_label) and any(not each.text.startswith("-") for each in arguments)


def refuse_wiping(part: Part, targets: Sequence[Argument], places: ProjectPaths) -> None:
    for target in targets:
        everything = re.fullmatch(r"(.*/)?\*+/?", target.glob[-4096:])
        folder = "/" if (target.glob or target.text).startswith("/") else part.folders[-1]
        if not (everything or (target.known and target.text)) or target.scan or folder is None:
            continue
        path = os.path.join(folder, (everything[1] or "") if everything else target.text)
        if os.path.islink(path):
            continue  # only the link goes
        for place, words in (
            ("/", "the whole disk"),
            (places.home, "the home folder"),
            (places.project, "the project"),
        ):
            if within(place, resolve(path)):
                part.refusal = f"wipes {words}"
                return


def refuse_devices(part: Part, outputs: Sequence[Argument]) -> None:
    for output in outputs:
        path = resolve(os.path.join(part.folders[-1] or "/nowhere", output.text))
        if path.startswith("/dev/") and not _NO_DISK.fullmatch(path):
            part.refusal = "overwrites a device"
