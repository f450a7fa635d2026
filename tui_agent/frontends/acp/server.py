"""The protocol's methods, and the life of the server."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES, AgentSideConnection
from acp.stdio import stdio_streams

from tui_agent import __version__
from tui_agent.engine import events as ev
from tui_agent.engine.host import Host
from tui_agent.errors import UserError
from tui_agent.frontends.acp.prompts import servers_of
from tui_agent.frontends.acp.thread import Thread
from tui_agent.protocol.values import Mode, SavedSession
from tui_agent.system.signals import cancel_on_signals
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean, one_line, plain

AUTH_REQUIRED, NOT_FOUND, INVALID_PARAMS = -32000, -32002, -32602
_RESPONSE_TIME = 0.05  # seconds in which a response that is ready gets written
_MODES: dict[Mode, tuple[str, str]] = {
    "default": ("Ask", "Asks before it changes a file or runs a command"),
    "acceptEdits": ("Accept edits", "Changes the project's files unasked"),
    "plan": ("Plan", "Changes nothing, and proposes a plan"),
    "bypassPermissions": ("Bypass permissions", "Asks nothing; deny rules still hold"),
}


class ProjectHost(Host, Protocol):
    def require_model(self, session_id: str | None) -> None: ...


class Projects(Protocol):
    def host(self, project: Path, servers: dict[str, Json]) -> ProjectHost:
        """`servers` are the editor's MCP servers."""

    def saved(self, project: Path | None) -> list[SavedSession]:
        """The project's sessions, or every project's."""


@contextlib.contextmanager
def _refusing(code: int = INVALID_PARAMS) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        raise RequestError(code, plain(str(error))) from error


def _project(cwd: str) -> Path:
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise RequestError(INVALID_PARAMS, f"cwd must be the absolute path of a folder, and {one_line(cwd)!r} is not.")
    return Path(os.path.realpath(cwd))


def _modes(thread: Thread) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=mode, name=name, description=meaning) for mode, (name, meaning) in _MODES.items()]
    return schema.SessionModeState(current_mode_id=thread.session.state.mode, available_modes=modes)


class Server:
    def __init__(self, projects: Projects) -> None:
        self._projects = projects
        self._threads: dict[str, Thread] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._forms = False
        self._client: Client

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def initialize(
        self, protocol_version: int, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._forms = elicitation is not None and elicitation.form is not None
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                resume=schema.SessionResumeCapabilities(),
                close=schema.SessionCloseCapabilities(),
            ),
        )
        info = schema.Implementation(name="tui-agent", title="tui-agent", version=__version__)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=info, auth_methods=[]
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        thread = await self._open(_project(cwd), None, mcp_servers)
        self._after_response(thread.offer_commands)
        return schema.NewSessionResponse(session_id=thread.session.id, modes=_modes(thread))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        thread = await self._reopen(_project(cwd), session_id, mcp_servers)
        await thread.replay()
        return schema.LoadSessionResponse(modes=_modes(thread))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        return schema.ResumeSessionResponse(modes=_modes(await self._reopen(_project(cwd), session_id, mcp_servers)))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _refusing():
            saved = await asyncio.to_thread(self._projects.saved, _project(cwd) if cwd else None)
        sessions = [
            schema.SessionInfo(
                session_id=session.id,
                cwd=cwd or session.project,
                title=session.title,
                updated_at=datetime.fromtimestamp(session.updated, UTC).isoformat(),
            )
            for session in saved
            if session.project
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        self._thread(session_id)
        await asyncio.shield(self._close(session_id, keep_tasks=False))
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        if mode_id not in _MODES:
            raise RequestError(INVALID_PARAMS, f"There is no mode {clean(mode_id)!r}. Pick one of {', '.join(_MODES)}.")
        self._thread(session_id).session.emit(ev.Chosen(mode=mode_id))
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _refusing():
            return await self._thread(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.session.cancel()

    async def close_all(self, keep_tasks: bool) -> None:
        for session_id in list(self._threads):
            self._close(session_id, keep_tasks)
        await asyncio.gather(*self._closing)

    def _close(self, session_id: str, keep_tasks: bool) -> asyncio.Task[None]:
        closing = spawn(self._threads.pop(session_id).session.close(keep_tasks))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        return closing

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise RequestError(NOT_FOUND, f"Session {one_line(session_id)!r} is not open. Load it, or start a new one.")
        return self._threads[session_id]

    async def _reopen(self, project: Path, session_id: str, servers: Sequence[object] | None) -> Thread:
        thread = self._threads.get(session_id)
        if thread is None or thread.session.parts.project != project:
            with _refusing():
                if all(saved.id != session_id for saved in await asyncio.to_thread(self._projects.saved, project)):
                    problem = f"There is no session {one_line(session_id)!r} in {one_line(str(project))}."
                    raise RequestError(NOT_FOUND, f"{problem} Start a new one.")
            thread = await self._open(project, session_id, servers)
        self._after_response(thread.offer_commands)
        return thread

    async def _open(self, project: Path, session_id: str | None, servers: Sequence[object] | None) -> Thread:
        with _refusing():
            host = self._projects.host(project, servers_of(servers or ()))
            with _refusing(AUTH_REQUIRED if host.settings.needs_credential else INVALID_PARAMS):
                host.require_model(session_id)
            notices = list(host.settings.notices)
            if untrusted := "; ".join(host.settings.untrusted):
                notices.append(f"Run tui-agent in this project once to trust it. Ignored until then: {untrusted}")
            thread = Thread(host.open(session_id), self._client, self._forms, notices)
            self._threads[thread.session.id] = thread
            await thread.open()
        return thread

    @staticmethod
    def _after_response(callback: Callable[[], None]) -> None:
        """Editors drop updates for a session that they do not know yet, and the SDK has no hook for this."""
        asyncio.get_running_loop().call_later(_RESPONSE_TIME, callback)


async def _listen(server: Server) -> None:
    reader, writer = await stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    connection = AgentSideConnection(cast(Agent, server), writer, reader, listening=False)
    try:
        await connection.listen()
        await asyncio.sleep(_RESPONSE_TIME)  # for `echo REQUEST | tui-agent acp`
    finally:
        await connection.close()


async def serve(projects: Projects) -> int:
    """Until stdin ends or a signal comes."""
    server = Server(projects)
    serving = spawn(_listen(server))
    received = cancel_on_signals(serving)
    await asyncio.wait([serving])
    await server.close_all(keep_tasks=received[:1] == [signal.SIGHUP])
    if received:
        return 128 + received[0]
    with contextlib.suppress(ConnectionError):
        serving.result()
    return 0
