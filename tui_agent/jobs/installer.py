"""Installs tui-agent on a remote, unless the same build is already there.

It is sent there as a file and run by whatever Python 3.11+ the remote has, so it uses the standard library alone.
"""

from __future__ import annotations

import fcntl
import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path


def _is_installed(versions: dict[str, str]) -> bool:
    try:
        return all(metadata.version(name) == version for name, version in versions.items())
    except metadata.PackageNotFoundError:
        return False


def _install(python: Path, requirements: list[str]) -> None:
    options = ["--disable-pip-version-check", "--no-input"]
    if subprocess.run([python, "-m", "ensurepip"], capture_output=True).returncode == 0:
        command = [str(python), "-m", "pip", "install", *options]
    elif shutil.which("uv"):
        command = ["uv", "pip", "install", "--python", str(python)]
    else:  # Debian packages ensurepip apart
        command = [sys.executable, "-m", "pip", "--python", str(python), "install", *options]
    if subprocess.run([*command, "--quiet", *requirements], cwd=python.parent).returncode:
        sys.exit("Its dependencies could not be installed; the remote needs python3-venv, pip or uv, and an index.")


def main(bundle: Path, target: Path) -> None:
    python = target / "bin/python"
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f"{target.name}.lock").open("w") as lock, zipfile.ZipFile(bundle) as archive:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / "ready").exists() or not python.exists():
            venv.create(target, clear=True, symlinks=True)
            packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(target)}))
            archive.extractall(packages, [name for name in archive.namelist() if name.startswith("tui_agent/")])
            needs = json.loads(archive.read("needs.json"))
            if _is_installed(needs["versions"]):
                shared = [folder for folder in sys.path if folder.endswith("-packages")]
                (packages / "shared.pth").write_text("".join(f"{folder}\n" for folder in shared))
            else:
                _install(python, needs["requirements"])
            (target / "ready").touch()
    bundle.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
