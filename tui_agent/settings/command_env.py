"""The environment that commands get: the user's own, without what belongs to the agent."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from tui_agent.settings import search_paths
from tui_agent.settings.endpoint import HEADERS, KEY, TOKEN
from tui_agent.settings.files import repository_root
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.values import Endpoint

_CREDENTIALS = (KEY, TOKEN, HEADERS, "E2B_API_KEY")
_SHORTEST_SECRET = 16  # a placeholder key such as "ollama" may well be another variable's value too


def command_env(environ: Mapping[str, str], project: Path, endpoint: Endpoint) -> dict[str, str]:
    known = (endpoint.api_key, endpoint.auth_token, *map(environ.get, _CREDENTIALS))
    secrets = [secret.strip() for secret in known if secret and len(secret.strip()) >= _SHORTEST_SECRET]
    withheld = (*_CREDENTIALS, *variables_with_key(environ, endpoint))
    env = {
        name: value
        for name, value in environ.items()
        if name not in withheld and not any(secret in value for secret in secrets)
    }
    if sys.prefix != sys.base_prefix:
        _leave_virtualenv(env, Path(sys.prefix).resolve(), project)
    main_root = in_main_checkout(root := repository_root(project))
    return search_paths.for_copy(env, main_root, root) if main_root else env


def variables_with_key(environ: Mapping[str, str], endpoint: Endpoint) -> list[str]:
    """Another provider's variable stays with commands, unless it holds the key that the agent uses."""
    key = endpoint.api_key or ""
    return [
        name
        for name, value in environ.items()
        if key and key in value and (name == endpoint.key_variable or len(key) >= _SHORTEST_SECRET)
    ]


def _leave_virtualenv(env: dict[str, str], own: Path, project: Path) -> None:
    if env.get("VIRTUAL_ENV") and os.path.realpath(env["VIRTUAL_ENV"]) == str(own):
        if own.parent in (project, root := repository_root(project), in_main_checkout(project), in_main_checkout(root)):
            return  # the project's own, which happens to hold the agent too
        del env["VIRTUAL_ENV"]
        env.pop("VIRTUAL_ENV_PROMPT", None)
    if "PATH" in env:
        kept = [folder for folder in env["PATH"].split(os.pathsep) if os.path.realpath(folder) != str(own / "bin")]
        env["PATH"] = os.pathsep.join(kept) or os.defpath
