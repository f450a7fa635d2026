"""Changes to the settings files, which keep everything else that is in them."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings import trust
from tui_agent.settings.config import PROJECT_CONFIG, checked_rule, local_config, parse_json, read_config
from tui_agent.settings.endpoint import (
    KEY,
    MODEL,
    MODEL_ALIAS,
    NAMES,
    TOKEN,
    URL,
    check_model,
    check_url,
    check_word,
    file_source,
    sets_a_name,
    sets_other_variable,
)
from tui_agent.settings.files import read_text, short
from tui_agent.settings.known_providers import KNOWN_PROVIDERS
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.providers import SAVED_KEY
from tui_agent.settings.saved_keys import keys_path, with_keys
from tui_agent.settings.values import ANTHROPIC_URL, Endpoint, TrustRequest
from tui_agent.system.paths import config_dir, write_private
from tui_agent.system.text import Json


def save_credentials(base_url: str | None, api_key: str | None, model: str | None) -> Path:
    """Writes the user's .env. A key without a URL is Anthropic's; with neither, only the model changes."""
    path = config_dir() / ".env"
    new = {
        name: check(text, what)
        for name, text, check, what in (
            (URL, base_url, check_url, "The base URL"),
            (KEY, api_key, check_word, "The key"),
            (MODEL, model, check_model, "The model"),
        )
        if text and text.strip()
    }
    replaced = {*new, *([TOKEN] if KEY in new else []), *([MODEL_ALIAS] if MODEL in new else [])}
    if (URL in new or KEY in new) and new.get(URL, ANTHROPIC_URL) != _saved_url(path):
        replaced = set(NAMES)  # the old key and model belong to the old endpoint
        old = {name: value.text for name, value in file_source(path).items() if name in (KEY, TOKEN) and value.text}
        if old and (old_url := _saved_url(path)):
            _write(keys_path(), with_keys(old_url, old), 0o600)
    kept = _without(read_text(path) or "", replaced)
    added = "".join(f"{name}={_quoted(value)}\n" for name, value in new.items())
    _write(path, kept + ("\n" if kept and not kept.endswith("\n") else "") + added, 0o600)
    return path


def save_provider(endpoint: Endpoint, api_key: str | None, model: str) -> None:
    """Makes it the default. Its table holds what differs from a known provider's, and keys.json its key."""
    model, known = check_model(model, "The model"), KNOWN_PROVIDERS.get(endpoint.provider)
    if api_key:
        _write(keys_path(), with_keys(endpoint.base_url, {SAVED_KEY: api_key}), 0o600)
        _replace_variable(endpoint.key_variable, api_key)
    with _editing(config_dir() / "config.toml") as document:
        table = document.setdefault("providers", {}).setdefault(endpoint.provider, {})
        table["model"] = model
        if "base_url" in table or not known or known.base_url != endpoint.base_url:
            table.update(api=endpoint.api, base_url=endpoint.base_url)
    choose_provider(endpoint.provider, model, has_rival=True)


def _replace_variable(name: str, value: str) -> None:
    """In the user's .env, if it is there, since it would win over the saved key."""
    path = config_dir() / ".env"
    if name and name in file_source(path, names=(name,)):
        kept = _without(read_text(path) or "", {name}, (name,)).rstrip("\n")
        _write(path, f"{kept}\n{name}={_quoted(value)}\n".lstrip("\n"), 0o600)


def choose_provider(name: str, model: str | None, has_rival: bool) -> None:
    """Leaves the file alone if no other provider would be chosen."""
    path = config_dir() / "config.toml"
    if has_rival or "model.provider" in read_config(path, []).values:
        with _editing(path) as document:
            section = document.setdefault("model", {})
            if model and "name" in section:
                section["name"] = model
            elif section.get("provider", name) != name:
                section.pop("name", None)
            section["provider"] = name


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    import tomlkit

    read_config(path, [])  # refuses a damaged or newer file
    yield (document := tomlkit.parse(read_text(path) or "version = 1\n"))
    text = tomlkit.dumps(document)
    if not _reads_back(text, document.unwrap()):  # as when a table is added among dotted keys
        raise UserError(f"{short(path)} is laid out so that this would change other settings. Edit it by hand.")
    _write(path, text, path.stat().st_mode & 0o777 if path.exists() else 0o600)


def _reads_back(text: str, meant: Json) -> bool:
    import tomllib

    def filled(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {name: kept for name, value in table.items() if (kept := filled(value)) != {}}

    try:
        return bool(filled(tomllib.loads(text)) == filled(meant))
    except ValueError:
        return False


def _refuse_link(path: Path, project: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(project.resolve()):
        raise UserError(f"{short(path)} is a link that leaves the project. Make it a real file, or edit it by hand.")


def _saved_url(path: Path) -> str | None:
    saved = file_source(path).get(URL)
    try:
        return saved.checked(check_url) if saved else ANTHROPIC_URL
    except UserError:
        return None


def _without(text: str, names: set[str], ours: tuple[str, ...] = NAMES) -> str:
    from dotenv.parser import parse_stream

    kept = []
    for binding in parse_stream(io.StringIO(text)):
        for line in binding.original.string.splitlines(keepends=True):
            found = sets_a_name(ours).match(line)
            if sets_other_variable(binding.key, binding.value, ours) or not found or found[1].upper() not in names:
                kept.append(line)
    return "".join(kept)


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\") + "'" if re.search(r"[^\w.:/@+=-]", value) else value


def save_rule(project: Path, rule: Rule) -> None:
    _edit_rules(project, checked_rule(rule, "Cannot save the rule"), present=True)
    if rule.source == "project" and rule.decision == "allow":
        trust.accept(_config_folder(project), [trust.rule_request(rule.text)])


def remove_rule(project: Path, rule: Rule) -> None:
    _edit_rules(project, rule, present=False)
    if rule.source == "project" and rule.decision == "allow":
        trust.withdraw(_config_folder(project), trust.rule_request(rule.text))


def _config_folder(project: Path) -> Path:
    """A new file in a worktree would hide the main checkout's."""
    return project if os.path.lexists(project / PROJECT_CONFIG) else in_main_checkout(project) or project


def _edit_rules(project: Path, rule: Rule, present: bool) -> None:
    project = _config_folder(Path(rule.base or project))
    path = {"project": project / PROJECT_CONFIG, "user": config_dir() / "config.toml"}[rule.source]
    if rule.source == "project":
        _refuse_link(path, project)
    saved = read_config(path, []).values.get(f"permissions.{rule.decision}", ())
    if (rule.text in saved) == present:
        return
    with _editing(path) as document:
        rules = document.setdefault("permissions", {}).setdefault(rule.decision, [])
        if present:
            rules.append(rule.text)
        while not present and rule.text in rules:
            rules.remove(rule.text)


def _servers_file(project: Path, scope: str) -> Path:
    return {"project": project / ".mcp.json", "local": local_config(project), "user": config_dir() / "config.toml"}[
        scope
    ]


@contextmanager
def _editing_servers(project: Path, scope: str) -> Iterator[Any]:
    path = _servers_file(project, scope)
    if scope != "project":
        with _editing(path) as document:
            yield document.setdefault("mcp", {}).setdefault("servers", {})
        return
    _refuse_link(path, project)
    text = read_text(path) or "{}"
    try:
        document = json.loads(text)
        servers = document.setdefault(
            "servers" if "servers" in document and "mcpServers" not in document else "mcpServers", {}
        )
    except (ValueError, AttributeError, TypeError):
        raise UserError(
            f"{short(path)} is not plain JSON, and writing it would lose its comments. Edit it by hand."
        ) from None
    if not isinstance(servers, dict):
        raise UserError(f'"mcpServers" in {short(path)} is not an object. Write it as {{}}.')
    yield servers
    _write(
        path,
        json.dumps(document, indent=2, ensure_ascii=False) + "\n",
        path.stat().st_mode & 0o777 if path.exists() else 0o644,
    )


def save_server(project: Path, scope: str, name: str, entry: Json) -> str:
    """Returns the file's name. What the user adds needs no trust."""
    with _editing_servers(project, scope) as servers:
        if name in servers:
            raise UserError(f"There is a server {name} already. Remove it first, with `tui-agent mcp remove {name}`.")
        servers[name] = entry
    if scope == "project":
        trust.accept(project, [TrustRequest("mcp_server", name, entry)])
    return short(_servers_file(project, scope))


def remove_server(project: Path, scopes: Sequence[str], name: str) -> str:
    """Returns the name of the file that had it, if any."""

    def has_it(scope: str) -> bool:
        path = _servers_file(project, scope)
        if scope != "project":
            return name in read_config(path, []).servers
        document = parse_json(read_text(path) or "", short(path))
        return isinstance(document, dict) and name in (document.get("mcpServers") or document.get("servers") or ())

    if len(found := list(filter(has_it, scopes))) > 1:
        raise UserError(f"{name} is in the scopes {' and '.join(found)}. Name one with --scope.")
    for scope in found:
        with _editing_servers(project, scope) as servers:
            del servers[name]
    return short(_servers_file(project, found[0])) if found else ""


def _write(path: Path, text: str, mode: int) -> None:
    real = Path(os.path.realpath(path))  # dotfile managers keep these files as links
    try:
        if real.is_file() and b"\r\n" in real.read_bytes():
            text = text.replace("\n", "\r\n")
        write_private(real, text.encode("utf-8", "surrogateescape"))
        real.chmod(mode)
    except OSError as error:
        raise UserError(f"Cannot write {short(path)}: {error.strerror}. Check the folder and the disk.") from None
