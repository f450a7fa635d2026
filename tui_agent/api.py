"""The agent as a library. The names in `__all__` are public; docs/python-api.md describes them."""

from __future__ import annotations

import asyncio
import copy
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

from tui_agent.errors import UserError
from tui_agent.host.local import connect
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.status import Card, Usage
from tui_agent.protocol.values import Answer, Mode, RunOptions
from tui_agent.settings.values import Flags
from tui_agent.system.paths import ensure_home
from tui_agent.system.spawn import spawn

__all__ = ["Agent", "Approval", "Event", "Notice", "Result", "Text", "ToolCall", "ToolResult", "Turn", "UserError"]


@dataclass(frozen=True, kw_only=True)
class Text:
    """A piece of the model's reply, as it streams."""

    text: str
    thinking: bool = False


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """The model asks for a tool. `parent` is the id of the subagent call that it comes from, if any."""

    id: str
    name: str
    input: dict[str, Any]
    parent: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    id: str
    name: str
    outcome: Literal["ok", "error", "denied", "cancelled", "timeout", "signal"]
    text: str
    diff: str = ""
    parent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Something for a person to read. With `retry`, the reply that was streaming is void and starts again."""

    text: str
    retry: bool = False


Event = Text | ToolCall | ToolResult | Notice


@dataclass(frozen=True, kw_only=True)
class Approval:
    """What the agent asks: leave to act, consent to a plan, or the answer to a question."""

    kind: Literal["action", "plan", "question"]
    text: str
    call: ToolCall | None = None
    diff: str = ""
    reason: str = ""
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Result:
    outcome: Literal["completed", "cancelled", "limit", "error"]
    text: str
    error: str
    usage: dict[str, int]
    cost_usd: float | None


_Approve = Callable[[Approval], bool | str | Awaitable[bool | str]]


class Turn:
    """The work on one prompt, made by `Agent.send`. Await it for its Result, or iterate over its events."""

    def __init__(self, client: SessionClient, approve: _Approve | None, prompt: str, notices: Sequence[str]) -> None:
        self._client = client
        self._approve = approve
        self._events: list[Event] = [Notice(text=notice) for notice in notices]
        self._news = asyncio.Event()
        self._calls: dict[str, ToolCall] = {}
        self._text = ""
        self._usage = Usage()
        self._asking: asyncio.Task[None] | None = None
        self._failure: Exception | None = None
        self._result: Result | None = None
        request = rq.SendPrompt(prompt)
        self._unsubscribe = client.subscribe(self._on_event)
        if (sent := client.request(request)).done() and (error := sent.exception()):
            self._unsubscribe()
            raise error

    def __await__(self) -> Generator[Any, None, Result]:
        return self._finish().__await__()

    async def __aiter__(self) -> AsyncIterator[Event]:
        position = 0
        while position < len(self._events) or self._result is None:
            if position < len(self._events):
                yield self._events[position]
                position += 1
            else:
                await self._wait()
        await self._finish()

    def cancel(self) -> None:
        """Ends the turn with the outcome "cancelled". Does nothing once it has ended."""
        if self._result is None:
            self._client.request(rq.Cancel())

    async def _finish(self) -> Result:
        while self._result is None:
            await self._wait()
        if self._failure:
            raise self._failure
        return self._result

    async def _wait(self) -> None:
        self._news.clear()
        try:
            await self._news.wait()
        except asyncio.CancelledError:
            if self._result is None:
                self.cancel()
                await self._client.request(rq.WaitUntilIdle())
            raise

    def _on_event(self, event: ev.Event, parent: str | None = None) -> None:
        match event:
            case ev.SubagentEvent():
                self._on_event(event.event, event.parent)
            case ev.ReplyDelta("text" | "thinking" as kind, text) if text and not parent:
                self._events.append(Text(text=text, thinking=kind == "thinking"))
            case ev.Reply():
                self._on_reply(event, parent)
            case ev.CallFinished(id=call_id, name=name, outcome=outcome, text=text, diff=diff):
                self._events.append(
                    ToolResult(id=call_id, name=name, outcome=outcome, text=text, diff=diff, parent=parent)
                )
            case ev.Notice(text):
                self._events.append(Notice(text=text))
            case ev.Retrying(reason):
                self._events.append(Notice(text=reason, retry=not parent))
            case ev.UsageAdded():
                self._usage += event.usage
            case ev.CardOpened(card) if self._approve:
                self._asking = spawn(self._ask(self._approve, card))
            case ev.CardClosed() if self._asking:
                self._asking.cancel()
            case ev.TurnEnded():
                self._end(event)
        self._news.set()

    def _on_reply(self, reply: ev.Reply, parent: str | None) -> None:
        if not parent:
            self._text = reply.text
        for made in reply.calls:
            # A copy, or the caller could change the history, and what an approved call does.
            call = ToolCall(id=made.id, name=made.name, input=copy.deepcopy(made.arguments), parent=parent)
            self._calls[call.id] = call
            self._events.append(call)

    async def _ask(self, approve: _Approve, card: Card) -> None:
        request = Approval(
            kind="action" if card.kind == "approval" else card.kind,
            text=card.body,
            call=self._calls.get(card.call_id),
            diff=card.diff,
            reason=". ".join(filter(None, (card.reason, card.warning))),
            choices=card.choices,
        )
        try:
            reply = approve(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        except Exception as error:
            self._failure = error
            return self.cancel()
        except asyncio.CancelledError:
            if self._client.status.card == card:  # the callback's own doing: nobody else will answer
                self.cancel()
            raise
        words = reply if isinstance(reply, str) else ""
        await self._client.request(rq.AnswerCard(Answer(card.id, "once" if reply is True else "no", words)))
        return None

    def _end(self, ending: ev.TurnEnded) -> None:
        self._unsubscribe()
        self._result = Result(
            outcome=ending.outcome if ending.outcome in ("completed", "cancelled", "limit") else "error",
            text=self._text,
            error=ending.detail,
            usage=self._usage.tokens,
            cost_usd=self._usage.dollars,
        )


class Agent:
    """One session in a project. The keywords mean what the command line's flags mean. Raises UserError."""

    def __init__(
        self,
        project: str | os.PathLike[str] = ".",
        *,
        resume: str | None = None,
        approve: _Approve | None = None,
        model: str | None = None,
        provider: str | None = None,
        effort: str | None = None,
        permission_mode: Mode | None = None,
        allowed_tools: Sequence[str] = (),
        disallowed_tools: Sequence[str] = (),
        sandbox: bool = False,
        trust: bool = False,
        system_prompt: str | None = None,
        append_system_prompt: str | None = None,
        env_file: str | os.PathLike[str] | None = None,
        mcp_config: Sequence[str] = (),
        max_turns: int | None = None,
        max_budget_usd: float | None = None,
    ) -> None:
        if permission_mode not in (None, *get_args(Mode)):
            raise UserError(f"permission_mode must be one of {', '.join(get_args(Mode))}, not {permission_mode!r}.")
        for name, limit in (("max_turns", max_turns), ("max_budget_usd", max_budget_usd)):
            if limit is not None and not limit > 0:
                raise UserError(f"{name} must be above 0, or None for no limit.")
        if resume == "":
            raise UserError('resume is empty. Give a session\'s id, "latest", or None for a new session.')
        self._project = Path(os.path.abspath(os.path.expanduser(project)))
        self._resume = "" if resume == "latest" else resume
        self._approve = approve
        self._flags = Flags(
            model=model,
            provider=provider,
            effort=effort,
            permission_mode=permission_mode,
            allowed_tools=_several(allowed_tools),
            disallowed_tools=_several(disallowed_tools),
            sandbox=sandbox,
            env_file=os.fspath(env_file) if env_file else None,
            mcp_config=_several(mcp_config),
            trust=trust,
        )
        self._options = RunOptions(
            attended=approve is not None,
            system_prompt=system_prompt,
            append_system_prompt=append_system_prompt,
            max_turns=max_turns,
            max_budget_usd=max_budget_usd,
            starts_turns=False,  # only `send` does, so that someone is there to hear it
        )
        self._client: SessionClient | None = None
        self._closing: asyncio.Future[None] | None = None
        self._notices: list[str] = []

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> Self:
        """Reads the settings and opens the session."""
        if self._client:
            raise UserError("An Agent opens once. Make another, with resume=session_id.")
        if not self._project.is_dir():
            raise UserError(f"{self._project} is not a folder. Give the project's folder.")
        ensure_home()
        client = connect(self._project, self._flags, self._options, self._resume)
        await client.request(rq.OpenSession(self._resume))
        self._client = client
        ignored = (f"Ignored without trust=True: {line}" for line in client.preferences.untrusted)
        self._notices = [*client.preferences.notices, *ignored]
        await client.request(rq.WarmUp())
        return self

    @property
    def session_id(self) -> str:
        if self._client is None:
            raise UserError("The agent is not open. Use it as `async with Agent(...) as agent`.")
        return self._client.status.session_id

    def send(self, prompt: str) -> Turn:
        """Starts a turn at once."""
        if self._client is None or self._closing:
            raise UserError("The agent is not open. Use it inside `async with Agent(...) as agent`.")
        if self._client.status.busy:
            raise UserError("A turn is still running. Await it, after cancelling it if need be, before the next.")
        turn = Turn(self._client, self._approve, prompt, self._notices)
        self._notices = []
        return turn

    async def close(self, *, keep_tasks: bool = False) -> None:
        """Cancels a running turn, and stops the background tasks unless `keep_tasks`."""
        if self._client:
            self._closing = self._closing or self._client.request(rq.CloseSession(keep_tasks))
            await asyncio.shield(self._closing)


def _several(values: Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)
