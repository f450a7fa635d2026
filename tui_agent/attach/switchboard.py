"""The full-screen app's client. It stands for the session that is shown, and keeps track of the others."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tui_agent.attach import link, starting
from tui_agent.attach.own_requests import OwnRequests
from tui_agent.attach.remote import RemoteClient
from tui_agent.errors import Disconnected, UserError
from tui_agent.host import wire
from tui_agent.host.spec import Choices, HostSpec
from tui_agent.protocol import events as shown
from tui_agent.protocol import requests as rq
from tui_agent.protocol import screen_requests as sq
from tui_agent.protocol.client import Listeners, as_future
from tui_agent.protocol.status import Card, Status
from tui_agent.protocol.values import Preferences, SessionInfo
from tui_agent.settings.known_providers import provider_name
from tui_agent.settings.values import ANTHROPIC, Flags
from tui_agent.storage import hosts
from tui_agent.system.paths import project_key
from tui_agent.system.spawn import spawn

LOOK_EVERY = 1.0  # seconds, at the other live sessions
RECOVER_ONCE_IN = 60.0
_GOODBYE_SECONDS = 3.0
_REOPENS = (rq.SendPrompt, rq.SendQueue, rq.RunCommand)


class Switchboard(Listeners):
    def __init__(
        self, first: link.Link, spec: HostSpec, env: Mapping[str, str], on_attach: Sequence[rq.Request[Any]] = ()
    ) -> None:
        """`spec` and `env` are this screen's own, for the hosts that it starts."""
        super().__init__()
        self._current = RemoteClient(first)
        self._spec, self._env, self._on_attach = spec, env, on_attach
        self._away: list[RemoteClient] = []  # shown earlier, and still at work
        self._specs: dict[str, HostSpec] = {}  # that brings each of those back as it was
        self._own = OwnRequests()
        self._others: tuple[SessionInfo, ...] = ()
        self._unsubscribe: Callable[[], None] = lambda: None
        self._reopening: asyncio.Task[None] | None = None
        self._recovered_at = -RECOVER_ONCE_IN
        self._looking: asyncio.TimerHandle | None = None
        self._switching = asyncio.Lock()

    @property
    def preferences(self) -> Preferences:
        return self._current.preferences

    @property
    def status(self) -> Status:
        return self._current.status

    async def connect(self) -> None:
        await self._current.connect()
        for request in self._on_attach:
            await self._current.request(request)

    def request(self, request: rq.Request[rq.R]) -> asyncio.Future[rq.R]:
        if isinstance(request, sq.ScreenRequest):
            return as_future(lambda: self._handle(request))
        if self._current.has_ended and type(request) in _REOPENS:
            return spawn(self._after_reopening(request))
        if isinstance(request, rq.SendPrompt):
            prompt = request.replace(id=os.urandom(6).hex())
            return as_future(lambda: self._again_if_lost(prompt, self._current.request(prompt)))
        return self._current.request(request)

    def _handle(self, request: sq.ScreenRequest[Any]) -> Any:
        match request:
            case sq.Attach():
                return self._show(self._current)
            case sq.SwitchSession():
                return self._switch(request)
            case sq.Leave():
                return self._leave(request)
            case sq.ListOwnSessions():
                return [remote.status for remote in self._own_sessions(spare_shared=True)]
            case sq.ReadCard(session_id):
                return self._card_of(session_id)
            case sq.AnswerIn(session_id, answer):
                return self._answer_in(session_id, rq.AnswerCard(answer))
            case sq.SendTo(session_id, text):
                return self._send_to(session_id, rq.SendPrompt(text))
        return self._own.handle(request, self.preferences)

    # The session that is shown

    async def _show(self, remote: RemoteClient) -> None:
        self._unsubscribe()
        self._current, self._unsubscribe = remote, remote.subscribe(self.publish)
        remote.on_end = self._on_host_gone
        if remote.has_ended:
            asyncio.get_running_loop().call_soon(self._on_host_gone)
        self.publish(shown.StatusChanged(remote.status))
        try:
            await remote.request(wire.SetRole("screen"))
        finally:
            self._look()

    async def _reach(self, spec: HostSpec) -> RemoteClient:
        return await RemoteClient(await asyncio.to_thread(link.reach, spec, self._env)).connect()

    async def _switch(self, request: sq.SwitchSession) -> None:
        async with self._switching:
            previous = self._current
            if request.session_id is not None:
                spec = await asyncio.to_thread(self._spec_to_resume, request.session_id, request.with_flags)
            else:
                spec = await asyncio.to_thread(self._spec_of_new, request)
            if spec.session_id == previous.status.session_id and not previous.has_ended:
                return
            remote = await self._reach(spec)
            previous.on_end = lambda: None
            await self._show(remote)
            for each in [each for each in self._away if each.status.session_id == remote.status.session_id]:
                self._away.remove(each)
                await each.disconnect()
            if request.close:
                await _close(previous, keep_tasks=False)
            else:
                self._put_away(previous)

    def _put_away(self, remote: RemoteClient) -> None:
        self._specs[remote.status.session_id] = _spec_to_reopen(remote)
        self._away = [*(each for each in self._away if not each.has_ended), remote]
        remote.request(wire.SetRole("away"))
        remote.on_end = functools.partial(self._on_away_host_gone, remote)

    def _on_away_host_gone(self, remote: RemoteClient) -> None:
        if not remote.close_reason:
            name = remote.status.name or remote.status.session_id[:8]
            self.publish(shown.Notice(f"The process of session {name} died. Opening it recovers it.", "error"))

    def _spec_of_new(self, request: sq.SwitchSession) -> HostSpec:
        from tui_agent.attach import worktrees

        spec = _spec_to_go_on(self._current)._replace(session_id=None)
        if request.worktree is not None:
            folder = str(worktrees.create(Path(spec.project), request.worktree))
            live = (host.session.id for host in hosts.running() if host.session.project == folder)
            return spec._replace(project=folder, session_id=next(live, None))
        return spec._replace(project=request.folder or spec.project)

    def _spec_to_resume(self, prefix: str, with_flags: bool = False) -> HostSpec:
        """Flags that widen what the agent may do stay with the project that they were given for."""
        from tui_agent.attach.worktrees import main_folder, was_worktree_of
        from tui_agent.storage import sessions

        live = [host.session for host in hosts.running() if host.session.id == prefix]
        path = Path(live[0].path) if live else sessions.find(None, prefix)
        project = live[0].project if live else sessions.project_of(path)
        if not project or sessions.is_gone(project):
            here = main_folder(Path(self.preferences.project))
            if not (project and was_worktree_of(project, here)) and path.parent.name != project_key(here):
                raise UserError(
                    f"That session's folder is gone: {project}. To go on with it in another, "
                    f"run `tui-agent --resume {path.stem[:8]}` there."
                )
            project = str(here)
        if (known := self._specs.get(path.stem)) and known.project == project:
            return known._replace(session_id=path.stem, choices=None if live else known.choices)
        own = self._current.spec if self._current.link.is_ours else self._spec
        flags = own.flags._replace(new_session_id="", fork=False)
        if main_folder(Path(project)) != main_folder(Path(own.project)):
            flags = Flags(disallowed_tools=flags.disallowed_tools, sandbox=flags.sandbox, debug=flags.debug)
            own = own._replace(options=own.options._replace(system_prompt=None, append_system_prompt=None))
        elif not with_flags:
            limits = sessions.limits_of(path) if path.exists() else None
            flags = _still_meant(flags, self.status, (limits and limits.provider) or ANTHROPIC)
        return own._replace(project=project, flags=flags, session_id=path.stem)

    # When its host goes

    def _on_host_gone(self) -> None:
        remote = self._current
        remote.status = remote.status.replace(busy=False, card=None, tasks=(), schedules=(), screens=0)
        self.publish(shown.StatusChanged(remote.status))
        again = "Press Enter to open it again."
        if remote.close_reason:
            self.publish(shown.Notice(f"The session is closed. {remote.close_reason} {again}", "warning"))
        elif time.monotonic() - self._recovered_at < RECOVER_ONCE_IN or self.preferences.touring:
            self.publish(shown.Notice(f"The session's process died again. Its journal is safe. {again}", "error"))
        else:
            self._recovered_at = time.monotonic()
            self.publish(shown.Notice("The session's process died. Recovering it from its journal…", "error"))
            self._reopening = spawn(self._recover())

    async def _recover(self) -> None:
        try:
            await self._reopen()
            self.publish(
                shown.Notice("The session's process died, and the session was recovered from its journal.", "warning")
            )
        except (UserError, OSError) as error:
            self.publish(shown.Notice(f"It cannot be recovered: {error} Press Enter to try again.", "error"))

    async def _reopen(self) -> None:
        async with self._switching:
            if self.preferences.touring:
                raise UserError("The tour has ended. Quit, and start it again.")
            if self._current.has_ended:
                await self._show(await self._reach(_spec_to_reopen(self._current)))

    async def _after_reopening(self, request: rq.Request[rq.R]) -> rq.R:
        await self._reopen()
        return await self._current.request(request)

    async def _again_if_lost(self, prompt: rq.SendPrompt, reply: asyncio.Future[None]) -> None:
        """A host that dies may or may not have taken it."""
        try:
            await reply
        except Disconnected:
            if not self._reopening or self._reopening.done():
                raise
            await asyncio.shield(self._reopening)
            await self._current.request(prompt)

    # The others

    def _look(self) -> None:
        if self._looking:
            self._looking.cancel()
        self._looking = asyncio.get_running_loop().call_later(LOOK_EVERY, self._look)
        starting.reap()
        live = [] if self.preferences.touring else hosts.running()
        others = tuple(host.session for host in live if host.pid != self._current.link.pid or self._current.has_ended)
        if others != self._others:
            self._others = others
            self.publish(shown.OtherSessions(others))

    @contextlib.asynccontextmanager
    async def _visit(self, session_id: str) -> AsyncIterator[RemoteClient]:
        if not (host := hosts.of_session(session_id)):
            raise Disconnected("That session has closed.")
        remote = await RemoteClient(await asyncio.to_thread(link.to_running, host)).connect()
        try:
            yield remote
        finally:
            await remote.disconnect()

    async def _card_of(self, session_id: str) -> Card | None:
        with contextlib.suppress(Disconnected):
            async with self._visit(session_id) as remote:
                return remote.status.card
        return None

    async def _answer_in(self, session_id: str, request: rq.AnswerCard) -> bool:
        async with self._visit(session_id) as remote:
            was_first = await remote.request(request)
        self._look()
        return was_first

    async def _send_to(self, session_id: str, request: rq.SendPrompt) -> None:
        if session_id == self.status.session_id:
            return await self.request(request)
        remote = await self._reach(await asyncio.to_thread(self._spec_to_resume, session_id))
        try:
            await remote.request(request)
        finally:
            if remote.link.is_ours:
                self._put_away(remote)
            else:
                await remote.disconnect()
        return self._look()

    # Leaving

    def _own_sessions(self, spare_shared: bool) -> list[RemoteClient]:
        own = [remote for remote in self._away if not remote.status.screens]
        if not (spare_shared and self.status.screens > 1):
            own.insert(0, self._current)
        return [remote for remote in own if not remote.has_ended]

    async def _leave(self, request: sq.Leave) -> list[Status]:
        if self._looking:
            self._looking.cancel()
        if self._reopening:
            self._reopening.cancel()
        self._current.on_end = lambda: None
        remotes = [remote for remote in (self._current, *self._away) if not remote.has_ended]
        if request.how == "close":
            own = self._own_sessions(request.spare_shared)
            await asyncio.gather(*(_close(remote, request.keep_tasks) for remote in own))
        elif request.how != "drop":
            for remote in remotes:
                remote.request(wire.Detach(wakes=request.how == "detach"))
        going_on = [
            remote.status.replace(screens=remote.status.screens - (remote is self._current))
            for remote in remotes
            if not remote.has_ended
        ]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await asyncio.gather(*(remote.disconnect() for remote in remotes))
        return [
            status
            for status in going_on
            if status.screens
            or status.is_at_work
            or (request.how == "detach" and (status.schedules or status.running_tasks))
        ]


def _spec_to_go_on(remote: RemoteClient) -> HostSpec:
    status = remote.status
    session_id = status.session_id if status.saved else None
    return remote.spec._replace(session_id=session_id, choices=Choices.of(status) if status.session_id else None)


def _spec_to_reopen(remote: RemoteClient) -> HostSpec:
    spec, status = _spec_to_go_on(remote), remote.status
    return (
        spec._replace(flags=_still_meant(spec.flags, status, status.provider, status.model)) if status.saved else spec
    )


def _still_meant(flags: Flags, shown: Status, provider: str, model: str | None = None) -> Flags:
    """For a saved session that talks to `provider`: without the flags that would move it, or that the user has left."""
    named = flags.provider or ANTHROPIC
    if (flags.provider or flags.model) and (
        provider != shown.provider or provider not in (named, provider_name(named))
    ):
        flags = flags._replace(provider=None, model=model)
    return flags._replace(
        permission_mode=flags.permission_mode if flags.permission_mode == shown.mode else None,
        no_sandbox=flags.no_sandbox and not shown.sandbox,
    )


async def _close(remote: RemoteClient, keep_tasks: bool) -> None:
    remote.request(rq.CloseSession(keep_tasks))
    await remote.ended()
    await asyncio.to_thread(starting.reap, remote.link.pid)
