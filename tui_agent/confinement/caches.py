"""Caches that a confined command may write. They are the session's own, so nothing that runs outside reads them."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from tui_agent.confinement.layout import SandboxLayout

MAX_SHARED_ENTRIES = 200  # each takes a mount
# In ~/.cache, these are of no use unless they can be written. The others hold things such as browsers and models.
_WRITTEN_BY_EVERY_USE = {
    *("pip", "pip-tools", "uv", "pdm", "pipenv", "hatch", "virtualenv", "ruff", "black", "pylint", "matplotlib"),
    *("yarn", "node-gyp", "pnpm", "typescript", "go-build", "golangci-lint", "staticcheck", "ccache", "sccache", "zig"),
    *("composer", "fontconfig"),
}


def cache_variables(scratch: Path) -> list[str]:
    """For a system that has no mounts to put them in the usual places."""
    folders = {"XDG_CACHE_HOME": "", "npm_config_cache": "npm", "PIP_CACHE_DIR": "pip", "GOCACHE": "go-build"}
    folders |= {"YARN_CACHE_FOLDER": "yarn"}
    return [f"{name}={scratch / 'cache' / folder}" for name, folder in folders.items()]


def cache_mounts(layout: SandboxLayout, scratch: Path) -> tuple[dict[Path, Path], list[Path]]:
    """By its usual place, each private cache; and what shows through it of the user's own, read-only."""
    home = Path(os.path.realpath(Path.home()))
    general = Path(value) if os.path.isabs(value := os.environ.get("XDG_CACHE_HOME", "")) else home / ".cache"
    private, shared = {}, []
    for name, usual in {"cache": general, "npm": home / ".npm", "bun": home / ".bun/install/cache"}.items():
        place = Path(os.path.realpath(usual))
        if any(place.is_relative_to(path) for path in (*layout.writable, *layout.hidden)):
            continue
        with suppress(OSError):
            place.mkdir(mode=0o700, exist_ok=True)  # only what exists can be mounted on
            (scratch / name).mkdir(exist_ok=True)
            shared += _entries_to_share(place, scratch / name) if name == "cache" else []
            private[place] = scratch / name
    return private, shared


def _entries_to_share(place: Path, private: Path) -> list[Path]:
    entries = [entry for entry in sorted(place.iterdir()) if entry.name not in _WRITTEN_BY_EVERY_USE]
    for link in filter(os.path.islink, entries):
        with suppress(FileExistsError):
            (private / link.name).symlink_to(link.readlink())
    return [entry for entry in entries if entry.is_dir() and not entry.is_symlink()][:MAX_SHARED_ENTRIES]
