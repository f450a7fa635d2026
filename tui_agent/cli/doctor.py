"""`tui-agent doctor`: where each setting came from, and whether the set-up works."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import platform
import shutil
import subprocess
import tempfile
from typing import Literal, NamedTuple

from tui_agent import __version__
from tui_agent.cli.arguments import current_project
from tui_agent.confinement.sandbox import Confinement
from tui_agent.engine.events import Event, WireEvent
from tui_agent.engine.history.messages import History, calls_of, text_block
from tui_agent.engine.model import ModelError, Reply, Request
from tui_agent.errors import UserError
from tui_agent.extensions.mcp_servers import McpServers
from tui_agent.providers.faults import UnknownModelError, not_the_api
from tui_agent.providers.models import Models
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.flags import Parser, add_setting_options, settings_flags
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Endpoint, Settings
from tui_agent.system.paths import make_private, state_dir
from tui_agent.system.text import Json, counted, one_line
from tui_agent.tools.builtin import definitions

MODEL_TIMEOUT, LOCAL_MODEL_TIMEOUT = 120, 900  # seconds; a local server may have to load the model, and read slowly
_OUTPUT = 2000  # tokens; a model may think first
_PROMPT = "Use the glob tool with the pattern *.md."
PROGRAM_TIMEOUT = 10


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str  # with the fix, if one is needed


def main(argv: list[str]) -> int:
    parser = Parser(prog="tui-agent doctor", description="Show the settings, and check the set-up.")
    parser.add_argument("--json", action="store_true", help="print a JSON object")
    add_setting_options(parser)
    options = parser.parse_args(argv)
    shown: dict[str, Json] = {}
    try:
        settings = load_settings(current_project(), settings_flags(options))
    except UserError as error:
        checks = [Check("settings", "failed", str(error))]
    else:
        shown = _describe_settings(settings)
        checks = [*_check_settings(settings), *asyncio.run(_check_connections(settings)), _check_sandbox(settings)]
    checks += [
        _check_state(),
        _check_program("git", "Checkpoints and jobs need it. Install git."),
        _check_program("rg", "Search works without it, but slower. Install ripgrep."),
    ]
    ok = all(check.status != "failed" for check in checks)
    if options.json:
        listed = [check._asdict() for check in checks]
        print(json.dumps({"ok": ok, "version": __version__, "settings": shown, "checks": listed}, indent=2))
    else:
        _print_report(shown, checks)
    return 0 if ok else 1


def _describe_settings(settings: Settings) -> dict[str, Json]:
    """Each setting's value and source. For the credential it gives only the kind."""
    endpoint = settings.endpoint
    credential = "API key" if endpoint.api_key else "token" if endpoint.auth_token else None
    special = {"provider": endpoint.provider, "base_url": endpoint.base_url, "credential": credential}
    return {
        name: {"value": special[name] if name in special else getattr(settings, name), "source": source}
        for name, source in settings.sources.items()
    }


def _print_report(shown: dict[str, Json], checks: list[Check]) -> None:
    print(f"tui-agent {__version__}, Python {platform.python_version()}, {platform.system()}")
    if shown:
        print("\nSettings")
    for name, setting in shown.items():
        value = setting["value"]
        text = "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
        print(f"  {name:<16} {one_line(text):<28} ({one_line(setting['source'])})")
    print("\nChecks")
    for name, status, detail in checks:
        print(f"  {status:<8} {one_line(name):<10} {one_line(detail, 2000)}")


def _check_settings(settings: Settings) -> list[Check]:
    checks = [Check("settings", "warning", notice) for notice in settings.notices]
    fix = "Start tui-agent here to trust the project, or pass --trust."
    checks += [Check("trust", "warning", f"Ignored: {setting}. {fix}") for setting in settings.untrusted]
    in_force = f"{counted(len(settings.rules), 'permission rule')}, {counted(len(settings.hooks), 'hook')}"
    return [Check("settings", "ok", in_force), *checks]


async def _check_connections(settings: Settings) -> list[Check]:
    model, servers = await asyncio.gather(_check_model(settings), _check_servers(settings))
    return model + servers


def _unreachable(problem: str) -> list[Check]:
    return [Check("endpoint", "failed", problem), Check("model", "skipped", "It needs the endpoint.")]


async def _check_model(settings: Settings) -> list[Check]:
    url = settings.endpoint.base_url
    if settings.needs_credential:
        return _unreachable(
            f"There is no key for {url}. Set {settings.endpoint.key_variable}, or run tui-agent once to set up."
        )
    seconds = LOCAL_MODEL_TIMEOUT if is_loopback(url) else MODEL_TIMEOUT
    api = Models(
        dataclasses.replace(settings, max_tokens=min(settings.max_tokens or _OUTPUT, _OUTPUT), limits_provider=""),
        wire_events=True,
    )
    try:
        async with asyncio.timeout(seconds):
            return await _try_model(api, settings.endpoint, settings.model)
    except TimeoutError:
        return _unreachable(
            f"{url} gave no reply in {seconds} s. Check {settings.endpoint.url_setting} and the server."
        )
    except UserError as error:
        return _unreachable(str(error))
    finally:
        await api.close()


async def _try_model(api: Models, endpoint: Endpoint, model: str | None) -> list[Check]:
    """Only a real request shows that a model answers. Many servers have no list, so that only explains a failure."""
    answers = Check("endpoint", "ok", f"{endpoint.base_url} answers")
    problem = "No model is named. Set MODEL_ID, or pass --model."
    model_is_unknown = False
    if model:
        history = History([{"role": "user", "content": [text_block(_PROMPT)]}])
        events: list[Event] = []
        try:
            model = api.choose(model, is_name=True).name
            reply = await api.attempt(Request(model, None, "", definitions(), history)).run(events.append)
            if not any(isinstance(each, WireEvent) and each.payload.get("type") == "message_start" for each in events):
                raise not_the_api(endpoint)
        except ModelError as error:
            problem, model_is_unknown = str(error), isinstance(error, UnknownModelError)
        else:
            window = await api.context_window(model)
            replies = Check("model", "ok", f"{model} replies; its context window is {window:,} tokens")
            return [answers, replies, _check_call(reply)]
    try:
        offered = await api.models()
    except ModelError as error:
        if not model:
            return [Check("endpoint", "warning", f"It lists no models. {error}"), Check("model", "failed", problem)]
        if not model_is_unknown:
            return _unreachable(problem)
        offered = []
    listing = f" The server offers {', '.join(offered[:20])}." if offered and model not in offered else ""
    return [answers, Check("model", "failed", problem + listing)]


def _check_call(reply: Reply) -> Check:
    if any(call["id"] not in reply.broken for call in calls_of(reply.message["content"])):
        return Check("tools", "ok", "the server takes every tool, and the model called one")
    fix = "Check that the server parses this model's calls (llama.cpp needs --jinja), or pick another model."
    return Check("tools", "warning", f"The model was asked to call a tool, and did not. {fix}")


async def _check_servers(settings: Settings) -> list[Check]:
    servers = McpServers(settings.mcp_servers, settings.project, settings.command_env, state_dir() / "mcp" / "doctor")
    try:
        await servers.tools()
        return [
            Check(f"mcp {name}", "ok", f"{counted(len(tools), 'tool')}. {detail}".strip())
            if status == "connected"
            else Check(f"mcp {name}", "failed", f"{detail} Fix its entry, or set disabled = true in it.")
            for name, status, detail, tools in servers.states()
        ]
    finally:
        await servers.close()


def _check_sandbox(settings: Settings) -> Check:
    writable, network = settings.sandbox_writable, settings.sandbox_network
    try:
        Confinement(settings.project, writable, network, settings.credential_files).check()
    except UserError as error:
        return Check("sandbox", "failed" if settings.sandbox else "warning", str(error))
    return Check("sandbox", "ok", "works, and is on" if settings.sandbox else "works; --sandbox turns it on")


def _check_state() -> Check:
    folder = state_dir()
    try:
        tempfile.TemporaryFile(dir=make_private(folder)).close()
    except OSError as error:
        return Check("state", "failed", f"Cannot write in {folder}: {error.strerror}. Fix that, or set XDG_STATE_HOME.")
    return Check("state", "ok", f"sessions and logs are kept in {folder}")


def _check_program(name: str, fix: str) -> Check:
    if not (path := shutil.which(name)):
        return Check(name, "warning", f"It is not on PATH. {fix}")
    try:
        output = subprocess.check_output([path, "--version"], stdin=subprocess.DEVNULL, timeout=PROGRAM_TIMEOUT)
    except (OSError, subprocess.SubprocessError):
        return Check(name, "warning", f"{path} does not run. {fix}")
    return Check(name, "ok", output.decode(errors="replace").partition("\n")[0])
