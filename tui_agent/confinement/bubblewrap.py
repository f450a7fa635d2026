"""The sandbox on Linux."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import stat
import subprocess
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from tui_agent.confinement.caches import cache_mounts
from tui_agent.confinement.layout import RESERVED_NAMES, SandboxLayout, real_paths
from tui_agent.confinement.loopback import Loopback, open_loopback
from tui_agent.confinement.seccomp import socket_filter
from tui_agent.errors import UserError

# Only what exists can be mounted read-only. So empty folders, which git ignores, stand in for missing names while any
# confined command runs: each holds a shared lock on the project, and the last to end removes them. The sticky bit
# tells them from the user's own. A new .git/commondir would make git take its settings from elsewhere.
_LAUNCH = """\
trap {on_signal} TERM INT HUP
exec 7<{lock} 8<{filter} 9<{project} && {flock} -s 7 && {flock} -s 9 || exit 126
for name in {reserved}; do [ -e "$name" ] || {mkdir} -m 1755 "$name" 2>/dev/null; done
[ -e {commondir} ]; was_missing=$?
"$@" 7<&- 9<&-; status=$?
[ $was_missing = 0 ] || [ ! -e {commondir} ] || {rm} -rf {commondir}
if {flock} -xn 9; then for name in {reserved}; do [ ! -k "$name" ] || {rmdir} "$name" 2>/dev/null; done; fi
exit $status"""

# Process 1 of the sandbox. Bubblewrap then returns only when every process in it is gone. Its exit kills them, so
# it waits, as a supervisor does, for those that read the last of a pipe and, after a stop, for those that clean up.
# If others are left, it gives the supervisor the exit code on descriptor 6, and stays for them if that is answered.
_INIT = """\
stopped=; trap stopped=1 INT TERM
exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&- 6>&-); status=$?
reading() {
    for reader in /proc/[0-9]*; do
        [ -p $reader/fd/0 ] && ! [ $reader/fd/0 -ef /proc/1/fd/0 ] || continue
        for writer in /proc/[0-9]*; do [ $writer/fd/1 -ef $reader/fd/0 ] && continue 2; done
        return 0
    done
    return 1
}
tries=600; while [ $((tries -= 1)) -gt 0 ] && reading; do sleep 0.05; done
if kill -0 -1 && echo $status >&6 && read _ <&6; then while kill -0 -1; do sleep 0.3; done; fi
while [ "$stopped" ] && kill -0 -1; do sleep 0.02; done
exit $status"""


class Bubblewrap:
    def __init__(self, project: Path, writable: list[Path], tasks: Callable[[], list[int]]) -> None:
        """`tasks` gives the processes of confined tasks that are running."""
        weakref.finalize(self, _remove_placeholders, project)
        # These run outside the sandbox, so none may come from a folder that commands inside can write.
        folders = real_paths(Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder))
        trusted = [str(folder) for folder in folders if not any(folder.is_relative_to(root) for root in writable)]
        self._on_path, self._writable, self._tasks = folders, writable, tasks
        self._nsenter = shutil.which("nsenter", path=os.pathsep.join(["/usr/bin", "/bin", *trusted]))
        self._bwrap = _find("bwrap", trusted, "bubblewrap")
        self._tools = {
            name: _find(name, ["/usr/bin", "/bin", *trusted], "util-linux" if name == "flock" else "coreutils")
            for name in ("flock", "mkdir", "rmdir", "rm", "env")
        }
        # Bubblewrap dies of SIGTERM and takes the command with it at once. It is made to ignore the signal, so that
        # the command gets its time to end, but only if `env` can undo that for the command.
        reset = [self._tools["env"], "--default-signal=TERM,INT,HUP"]
        self._reset = reset if subprocess.run(reset, env={}, capture_output=True, check=False).returncode == 0 else []

    @cached_property
    def loopback(self) -> Loopback | None:
        """None where none can be joined. Each command then has one of its own."""
        found = open_loopback(self._bwrap, self._nsenter, self._tasks()) if self._nsenter else None
        return found if found and self.starts(found.enter) else None

    def starts(self, enter: Sequence[str] = ()) -> bool:
        """`enter` is a command that joins a network first."""
        options = ["--unshare-all", *(["--share-net"] if enter else []), "--ro-bind", "/", "/", "--proc", "/proc"]
        with suppress(OSError, subprocess.TimeoutExpired):
            probe = [*enter, self._bwrap, *options, "/bin/sh", "-c", ":"]
            return subprocess.run(probe, env={}, capture_output=True, timeout=10, check=False).returncode == 0
        return False

    def shown_in_temp(self, writable: Iterable[Path] = ()) -> list[Path]:
        """The private /tmp must not cover the project's neighbours, the home or the programs."""
        host_temp = Path("/tmp").resolve()
        needed = (*self._writable, *writable, *real_paths([Path.home()]), *self._on_path)
        inside = (path for path in needed if host_temp in path.parents and os.path.exists(path))
        return [host_temp / path.relative_to(host_temp).parts[0] for path in inside]

    def wrap(self, argv: list[str], layout: SandboxLayout, scratch: Path, network: bool) -> list[str]:
        seccomp = scratch / "filter"
        if not (seccomp.exists() and (scratch / "placeholder/.gitignore").exists()):
            seccomp.write_bytes(socket_filter())
            (scratch / "placeholder").mkdir(exist_ok=True)
            (scratch / "placeholder/.gitignore").write_text("*\n")  # or `git stash -u` fails as it tries to remove them
        project = layout.project
        can_create = os.access(project, os.W_OK) or project.stat().st_uid == os.getuid()
        reserved = [path for path in layout.reserved if can_create or path.exists()]
        paths = {"lock": scratch, "filter": seccomp, "project": project, "commondir": layout.git / "commondir"}
        launch = _LAUNCH.format(
            on_signal="''" if self._reset else ":",
            reserved=shlex.join(map(str, reserved)),
            **{name: shlex.quote(str(value)) for name, value in {**paths, **self._tools}.items()},
        )
        enter = self.loopback.enter if not network and self.loopback else []
        share_network = ["--share-net"] if network or enter else []
        return [
            *("/bin/sh", "-c", launch, "sandbox", *enter, self._bwrap, "--unshare-all", *share_network),
            *("--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--seccomp", "8", "--setenv", "TMPDIR", "/tmp"),
            *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
            *self._mounts(layout._replace(reserved=reserved), scratch),
            *("--", *self._reset, "/bin/sh", "-c", _INIT, "sandbox", *argv),
        ]

    def _mounts(self, layout: SandboxLayout, scratch: Path) -> list[str]:
        host_temp = Path("/tmp").resolve()
        protected = [*layout.reserved, *layout.read_only, *layout.hidden]
        caches, shared = cache_mounts(layout, scratch)
        kinds = {host_temp: "temp"} | dict.fromkeys([*self.shown_in_temp(layout.writable), *shared], "read")
        kinds |= dict.fromkeys(caches, "cache")
        kinds |= dict.fromkeys(layout.writable, "write")
        kinds |= dict.fromkeys([*layout.reserved, *layout.read_only], "read")
        kinds |= dict.fromkeys(layout.hidden, "hide")

        def parent_kind(path: Path) -> str:
            return next((kinds[parent] for parent in path.parents if parent in kinds), "read")

        # A mount point cannot be renamed, so this keeps what is guarded from being moved aside with its folder.
        for path in (*protected, *layout.writable):
            kinds |= {
                parent: "write" for parent in path.parents if parent not in kinds and parent_kind(parent) == "write"
            }
        sources = {
            path: scratch / "placeholder" for path in layout.reserved if _is_placeholder(path) or not path.exists()
        }
        sources |= {place: folder for place, folder in caches.items() if kinds[place] == "cache"}
        if kinds[host_temp] == "temp":
            sources[host_temp] = scratch / "tmp"
        options: list[str] = []
        remounts: list[str] = []
        for path in sorted(kinds):
            kind, name = kinds[path], str(path)
            if kind != "hide":
                options += ["--ro-bind" if kind == "read" else "--bind", str(sources.get(path, path)), name]
            elif parent_kind(path) in ("hide", "temp", "cache"):
                continue
            elif path.is_dir():
                options += ["--tmpfs", name]
                remounts += ["--remount-ro", name]
            else:
                options += ["--ro-bind", os.devnull, name]
        return options + remounts


def _is_placeholder(path: Path) -> bool:
    try:
        return bool(path.lstat().st_mode & stat.S_ISVTX) and not os.listdir(path)
    except OSError:
        return False


def _remove_placeholders(project: Path) -> None:
    """At the end of a session, for a last command that was killed before it could tidy up."""
    with suppress(OSError), ExitStack() as stack:
        lock = os.open(project, os.O_RDONLY)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for name in RESERVED_NAMES:
            with suppress(OSError):
                if _is_placeholder(project / name):
                    (project / name).rmdir()


def _find(program: str, folders: list[str], package: str) -> str:
    found = shutil.which(program, path=os.pathsep.join(folders))
    if not found:
        raise UserError(f"The sandbox needs {program}, which is not on PATH. Install the {package} package.")
    return found
