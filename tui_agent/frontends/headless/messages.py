"""A run's events as the JSON messages that Claude Code prints, so that what reads one reads the other."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple
from uuid import uuid4

from tui_agent import __version__
from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import calls_of, result_block, text_of
from tui_agent.engine.session.session import Session
from tui_agent.engine.session.state import USAGE_FIELDS, Spending
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.text import Json

_MODEL_USAGE = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
}


class Ending(NamedTuple):
    status: int
    reason: str
    problem: str = ""
    subtype: str = "error_during_execution"


class Messages:
    """Also keeps the totals of this run, which leave out what a resumed session spent before."""

    def __init__(self, session: Session, send: Callable[[Json], None], partial: bool, hooks: bool) -> None:
        self.answer = ""
        self.replies = 0
        self.spending = Spending()
        self._session = session
        self._send = send
        self._partial = partial
        self._hooks = hooks
        self._begun = False
        self._by_model: dict[str, Spending] = {}
        self._open_calls: dict[str, Json] = {}
        self._denials: list[Json] = []
        self._stop_reason: str | None = None
        self._asked_at: dict[str | None, float] = {}
        self._api_seconds = 0.0

    def begin(self) -> None:
        if self._begun:
            return
        self._begun = True
        state, parts = self._session.state, self._session.parts
        servers = parts.servers.states() if parts.servers else []
        self._system(
            "init",
            cwd=str(parts.project),
            tools=list(dict.fromkeys([*self._session.tools, *(name for server in servers for name in server.tools)])),
            mcp_servers=[{"name": s.name, "status": s.status.replace("connecting", "pending")} for s in servers],
            model=state.model,
            permissionMode=state.mode,
            slash_commands=["compact", *(command.name for command in parts.guidance.commands())],
            sandbox_enabled=state.sandbox,
            tui_agent_version=__version__,
        )

    def on_event(self, event: ev.Event, parent: str | None = None) -> None:
        match event:
            case ev.Streamed(raw):
                if self._partial and raw.get("type") != "ping":
                    self._message("stream_event", event=raw, parent_tool_use_id=parent)
            case ev.Nested():
                self.on_event(event.event, event.parent)
            case ev.Activity():
                self._asked_at[parent] = time.monotonic()
            case ev.Spent():
                self._count(event, parent)
            case ev.AssistantMessage():
                self._reply(event, parent)
            case ev.ToolFinished() if event.id in self._open_calls:
                self._tool_result(event, parent)
            case ev.UserMessage() if parent:
                self._message("user", message={"role": "user", "content": event.blocks}, parent_tool_use_id=parent)
            case ev.Retrying(reason, attempt, attempts, delay):
                wait = round(delay * 1000)
                self._system("api_retry", attempt=attempt, max_retries=attempts - 1, retry_delay_ms=wait, error=reason)
            case ev.Compacted() if not parent:
                trigger = "auto" if self._session.state.conversation.turns[-1].prompts else "manual"
                metadata = {"trigger": trigger, "pre_tokens": event.tokens_before}
                self._system("compact_boundary", compact_metadata=metadata)
            case ev.TaskChanged(task):
                self._task(task)
            case ev.HookRan() if self._hooks:
                self._hook(event)

    def end(self, ending: Ending, seconds: float) -> None:
        self.begin()
        failed = ending.status != 0
        self._message(
            "result",
            subtype=ending.subtype,
            is_error=failed,
            result=ending.problem if failed else self.answer,
            **({"errors": [ending.problem]} if failed else {}),
            terminal_reason=ending.reason,
            stop_reason=self._stop_reason,
            num_turns=self.replies,
            duration_ms=round(seconds * 1000),
            duration_api_ms=round(self._api_seconds * 1000),
            total_cost_usd=_dollars(self.spending),
            usage={name: self.spending.tokens[name] for name in USAGE_FIELDS},
            modelUsage={
                model: {**{key: spent.tokens[name] for key, name in _MODEL_USAGE.items()}, "costUSD": _dollars(spent)}
                for model, spent in self._by_model.items()
            },
            permission_denials=self._denials,
        )

    def _count(self, spent: ev.Spent, parent: str | None) -> None:
        self.spending.add(spent)
        self._by_model.setdefault(spent.model, Spending()).add(spent)
        now = time.monotonic()
        self._api_seconds += now - self._asked_at.get(parent, now)
        self._asked_at[parent] = now

    def _reply(self, event: ev.AssistantMessage, parent: str | None) -> None:
        blocks = event.message["content"]
        self._open_calls.update((call["id"], call) for call in calls_of(blocks))
        if not parent:
            self.replies += 1
            self.answer = text_of(blocks)
            self._stop_reason = event.message["stop_reason"]
        for block in blocks:
            stop_reason = event.message["stop_reason"] if block is blocks[-1] else None
            message = {"type": "message", "stop_sequence": None, **event.message}
            message.update(content=[block], stop_reason=stop_reason)
            self._message("assistant", message=message, parent_tool_use_id=parent)

    def _tool_result(self, event: ev.ToolFinished, parent: str | None) -> None:
        call = self._open_calls.pop(event.id)
        if event.outcome == "denied":
            self._denials.append({"tool_name": event.name, "tool_use_id": event.id, "tool_input": call["input"]})
            self._system("permission_denied", tool_name=event.name, tool_use_id=event.id, message=event.text)
        failed = event.outcome != "ok"
        block = {**result_block(event.id, event.text, failed, event.images), "is_error": failed}
        self._message("user", message={"role": "user", "content": [block]}, parent_tool_use_id=parent)

    def _task(self, task: TaskInfo) -> None:
        if task.status == "running":
            self._system("task_started", task_id=task.id, description=task.command, task_type="local_bash")
        else:
            details = {"output_file": task.log, "summary": task.command, "exit_code": task.exit_code}
            self._system("task_notification", task_id=task.id, status=task.status, **details)

    def _hook(self, ran: ev.HookRan) -> None:
        said = ran.result
        hook = {
            "hook_id": str(uuid4()),
            "hook_name": ":".join(filter(None, (ran.event, ran.tool))),
            "hook_event": ran.event,
        }
        self._system("hook_started", **hook)
        self._system(
            "hook_response",
            **hook,
            output=said.stdout + said.stderr,
            stdout=said.stdout,
            stderr=said.stderr,
            exit_code=said.exit_code,
            outcome={0: "success", None: "cancelled"}.get(said.exit_code, "error"),
        )

    def _system(self, subtype: str, **fields: object) -> None:
        self._message("system", subtype=subtype, **fields)

    def _message(self, kind: str, **fields: object) -> None:
        self.begin()
        self._send({"type": kind, **fields, "session_id": self._session.id, "uuid": str(uuid4())})


def _dollars(spending: Spending) -> float | None:
    return None if spending.dollars is None else round(spending.dollars, 10)
