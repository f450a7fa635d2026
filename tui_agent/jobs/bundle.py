"""The running installation's own code, packed for a remote."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import tui_agent
from tui_agent.errors import UserError


class Bundle(NamedTuple):
    name: str  # the same only for the same code and dependencies
    data: bytes


def make_bundle(with_mcp: bool) -> Bundle:
    package = Path(tui_agent.__file__).parent
    folders = {"tui_agent": package}
    if not (package / "styles").is_dir():  # a checkout keeps them beside the package
        folders["tui_agent/styles"] = package.parent / "styles"
    files = {
        f"{name}/{path.relative_to(folder)}": path.read_bytes()
        for name, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not re.search(r"(^|/)(\.|__pycache__)", str(path.relative_to(folder)))
    }
    files["needs.json"] = json.dumps(_dependencies(with_mcp)).encode()
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # with no date, to hash alike
    return Bundle(f"{tui_agent.__version__}-{hashlib.sha256(data.getvalue()).hexdigest()[:12]}", data.getvalue())


def _dependencies(with_mcp: bool) -> dict[str, object]:
    try:
        listed = metadata.requires("tui-agent") or []
    except metadata.PackageNotFoundError:
        raise UserError("A job on a remote needs tui-agent installed here, with pip, pipx or uv.") from None
    requirements, versions = [], {}
    for line in listed:
        requirement, _, marker = line.partition(";")
        if "extra" not in marker or (with_mcp and re.search("['\"]mcp['\"]", marker)):
            requirements.append(requirement.strip() if "extra" in marker else line)
            name = re.split(r"[^\w.-]", requirement)[0]
            versions[name] = next((found.version for found in metadata.distributions(name=name)), "")
    return {"requirements": requirements, "versions": versions}
