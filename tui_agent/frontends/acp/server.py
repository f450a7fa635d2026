"""The protocol's methods, and the life of the server."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Coroutine, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES, AgentSideConnection
from acp.stdio import stdio_streams

from tui_agent import __version__
from tui_agent.errors import MissingCredential, UserError
from tui_agent.frontends.acp.options import MODES
from tui_agent.frontends.acp.prompts import servers_of
from tui_agent.frontends.acp.session import EditorSession
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import SessionInfo
from tui_agent.system.signals import cancel_on_signals
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean, one_line, plain

AUTH_REQUIRED, NOT_FOUND, INVALID_PARAMS = -32000, -32002, -32602
_RESPONSE_TIME = 0.05  # seconds in which a response that is ready gets written
_SET_UP = "Choose a provider, and give its key"


class Projects(Protocol):
    def connect(self, project: Path, servers: dict[str, Json], session_id: str | None) -> SessionClient:
        """`servers` are the editor's MCP servers."""

    def check_credential(self) -> None:
        """Raises MissingCredential unless the user has set a model up."""

    def saved(self, project: Path | None) -> list[SessionInfo]:
        """The project's sessions, or every project's."""


@contextlib.contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        code = AUTH_REQUIRED if isinstance(error, MissingCredential) else INVALID_PARAMS
        raise RequestError(code, plain(str(error))) from error


def _project(cwd: str) -> Path:
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        raise RequestError(INVALID_PARAMS, f"cwd must be the absolute path of a folder, and {one_line(cwd)!r} is not.")
    return Path(os.path.realpath(cwd))


def _modes(session: EditorSession) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=mode, name=name, description=meaning) for mode, (name, meaning) in MODES.items()]
    return schema.SessionModeState(current_mode_id=session.client.status.mode, available_modes=modes)


class Server:
    def __init__(self, projects: Projects) -> None:
        self._projects = projects
        self._sessions: dict[str, EditorSession] = {}
        self._closing: set[asyncio.Future[None]] = set()
        self._forms = False
        self._editor: Client

    def on_connect(self, conn: Client) -> None:
        self._editor = conn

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
        method: schema.TerminalAuthMethod | schema.AuthMethodAgent
        if client_capabilities and client_capabilities.auth and client_capabilities.auth.terminal:
            method = schema.TerminalAuthMethod(
                id="login", name="Set up", description=_SET_UP, args=["--login"], type="terminal"
            )
        else:
            method = schema.AuthMethodAgent(
                id="login", name="Set up", description=f"{_SET_UP}: run `tui-agent acp --login` in a terminal"
            )
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=info, auth_methods=[method]
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        with _as_request_error():
            self._projects.check_credential()
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = await self._open(_project(cwd), None, mcp_servers)
        options = await session.options.listed()
        self._after_response(session.offer_commands)
        return schema.NewSessionResponse(session_id=session.id, modes=_modes(session), config_options=options)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        session = await self._reopen(_project(cwd), session_id, mcp_servers)
        await session.replay()
        return schema.LoadSessionResponse(modes=_modes(session), config_options=await session.options.listed())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        session = await self._reopen(_project(cwd), session_id, mcp_servers)
        return schema.ResumeSessionResponse(modes=_modes(session), config_options=await session.options.listed())

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_error():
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
        self._session(session_id)
        await asyncio.shield(self._close(session_id, keep_tasks=False))
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        if mode_id not in MODES:
            raise RequestError(INVALID_PARAMS, f"There is no mode {clean(mode_id)!r}. Pick one of {', '.join(MODES)}.")
        with _as_request_error():
            await self._session(session_id).client.request(rq.ChangeSettings(mode=mode_id))
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        options = self._session(session_id).options
        with _as_request_error():
            await options.choose(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=await options.listed())

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _as_request_error():
            return await self._session(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            await session.client.request(rq.Cancel())

    async def close_all(self, keep_tasks: bool) -> None:
        for session_id in list(self._sessions):
            self._close(session_id, keep_tasks)
        await asyncio.gather(*self._closing)

    def _close(self, session_id: str, keep_tasks: bool) -> asyncio.Future[None]:
        closing = self._sessions.pop(session_id).client.request(rq.CloseSession(keep_tasks))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        return closing

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise RequestError(NOT_FOUND, f"Session {one_line(session_id)!r} is not open. Load it, or start a new one.")
        return self._sessions[session_id]

    async def _reopen(self, project: Path, session_id: str, servers: Sequence[object] | None) -> EditorSession:
        session = self._sessions.get(session_id)
        if session is None or session.project != project:
            with _as_request_error():
                if all(saved.id != session_id for saved in await asyncio.to_thread(self._projects.saved, project)):
                    problem = f"There is no session {one_line(session_id)!r} in {one_line(str(project))}."
                    raise RequestError(NOT_FOUND, f"{problem} Start a new one.")
            session = await self._open(project, session_id, servers)
            await session.options.listed()  # before the wait below begins
        self._after_response(session.offer_commands)
        return session

    async def _open(self, project: Path, session_id: str | None, servers: Sequence[object] | None) -> EditorSession:
        with _as_request_error():
            client = self._projects.connect(project, servers_of(servers or ()), session_id)
            await client.request(rq.OpenSession(session_id))
            session = EditorSession(client, self._editor, self._forms)
            self._sessions[session.id] = session
            await client.request(rq.WarmUp())
        return session

    @staticmethod
    def _after_response(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Editors drop updates for a session that they do not know yet, and the SDK has no hook for this."""
        asyncio.get_running_loop().call_later(_RESPONSE_TIME, lambda: spawn(work()))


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
