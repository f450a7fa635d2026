"""Where the user's settings and state live, and how files there are written."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import zlib
from pathlib import Path

from tui_agent.system import atomic


def _xdg(variable: str, default: str) -> Path | None:
    """None if the variable is not set and there is no home that the user can enter."""
    if os.path.isabs(value := os.environ.get(variable, "")):
        return Path(value, "tui-agent")
    home = os.path.expanduser("~")
    usable = os.path.isabs(home) and os.path.isdir(home) and os.access(home, os.X_OK)  # `su` may leave another's HOME
    return Path(home, default, "tui-agent") if usable else None


def claude_dir() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def tokens_dir() -> Path:
    return state_dir() / "oauth"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") or _fallback_home() / "config"


def data_dir() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share") or _fallback_home() / "data"


def state_dir() -> Path:
    folder = _xdg("XDG_STATE_HOME", ".local/state")
    if folder and (os.path.isabs(os.environ.get("XDG_STATE_HOME", "")) or _can_write(folder)):
        return folder
    return _fallback_home() / "state"


def state_dirs() -> list[Path]:
    """For reading: the usual folder too, if it can no longer be written."""
    return list(dict.fromkeys(filter(None, (state_dir(), _xdg("XDG_STATE_HOME", ".local/state")))))


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _fallback_home() -> Path:
    """For users without a home to write in, as in many sandboxes. The name is fixed so that sessions resume."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"tui-agent-home-{os.getuid()}")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        problem = "This fallback home folder is not private to you. Set HOME to a folder that you can write in"
        raise PermissionError(errno.EACCES, problem, str(folder))
    return folder


def ensure_home() -> None:
    """Gives a HOME to a user who has neither the variable nor an account, so that `~` always means something."""
    if os.path.expanduser("~") == "~":
        os.environ["HOME"] = str(_fallback_home())


def project_key(project: Path) -> str:
    """A readable folder name for a project's state."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", project.name)[:40].strip("-.") or "project"
    path = os.fsencode(project)
    return f"{name}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}"


def worktrees_dir(main_root: Path) -> Path:
    return Path(os.path.realpath(data_dir())) / "worktrees" / project_key(main_root)


def project_name(folder: str) -> str:
    """A session's worktree goes by the project that it belongs to."""
    worktree = re.search(r"/worktrees/([^/]+)-[0-9a-f]{16}/[^/]+$", folder)
    return worktree[1] if worktree else os.path.basename(folder) or "/"


def make_private(folder: Path) -> Path:
    """Creates `folder` and its missing parents, for the owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_private(path: Path, content: bytes) -> None:
    """Replaces `path` in one step with a file that only its owner can read."""
    make_private(path.parent)
    atomic.write(path, content)
