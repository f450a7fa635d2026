"""The checks of `tui-agent doctor` and /doctor."""

from __future__ import annotations

import asyncio
import shutil
import subprocess
import tempfile

from tui_agent.confinement.sandbox import Confinement
from tui_agent.engine.events import Event, WireEvent
from tui_agent.engine.history.messages import History, calls_of, text_block
from tui_agent.engine.model import ModelError, Reply, Request
from tui_agent.errors import UserError
from tui_agent.extensions.guidance import ProjectGuidance
from tui_agent.extensions.mcp_servers import McpServers
from tui_agent.permissions.policy import RulePolicy
from tui_agent.protocol.values import Check
from tui_agent.providers.faults import UnknownModelError, not_the_api
from tui_agent.providers.models import Models
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.values import Endpoint, Settings
from tui_agent.system.paths import make_private, state_dir
from tui_agent.system.text import counted
from tui_agent.tools.builtin import definitions

MODEL_TIMEOUT, LOCAL_MODEL_TIMEOUT = 120, 900  # seconds; a local server may have to load the model, and read slowly
_OUTPUT = 2000  # tokens; a model may think first
_PROMPT = "Use the glob tool with the pattern *.md."
PROGRAM_TIMEOUT = 10


async def check_set_up(settings: Settings) -> list[Check]:
    own, model, servers, sandbox = await asyncio.gather(
        asyncio.to_thread(_check_settings, settings),
        _check_model(settings),
        _check_servers(settings),
        asyncio.to_thread(_check_sandbox, settings),
    )
    return [*own, *model, *servers, sandbox]


def check_machine() -> list[Check]:
    return [
        _check_state(),
        _check_program("git", "Checkpoints and jobs need it. Install git."),
        _check_program("rg", "Search works without it, but slower. Install ripgrep."),
    ]


def _check_settings(settings: Settings) -> list[Check]:
    guidance = ProjectGuidance(settings, RulePolicy(settings.project, settings.rules).hidden)
    guidance.system_text()
    guidance.agents()
    checks = [Check("settings", "warning", notice) for notice in (*settings.notices, *guidance.problems())]
    fix = "Start tui-agent here to trust the project, or pass --trust."
    checks += [Check("trust", "warning", f"Ignored: {setting}. {fix}") for setting in settings.untrusted]
    in_force = f"{counted(len(settings.rules), 'permission rule')}, {counted(len(settings.hooks), 'hook')}"
    return [Check("settings", "ok", in_force), *checks]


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
        settings._replace(max_tokens=min(settings.max_tokens or _OUTPUT, _OUTPUT), limits_provider=""),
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
    servers = McpServers(settings, state_dir() / "mcp" / "doctor")
    try:
        await servers.tools()
        return [
            Check(f"mcp {name}", "warning" if detail else "ok", f"{counted(len(tools), 'tool')}. {detail}".strip())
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
