"""A run's events as the JSON messages that Claude Code prints, so that what reads one reads the other."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import uuid4

from tui_agent import __version__
from tui_agent.protocol import events as ev
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import ListCommands, ListExtensions, ListServers, ListTools
from tui_agent.protocol.status import Usage
from tui_agent.protocol.values import ServerState, TaskInfo
from tui_agent.system.text import Json

_SHORTEST_ANSWER = 100  # characters


class RunResult(NamedTuple):
    status: int
    reason: str
    problem: str = ""
    subtype: str = "error_during_execution"


class Messages:
    """Also keeps the totals of this run, which leave out what a resumed session spent before."""

    def __init__(self, client: SessionClient, send: Callable[[Json], None], include_hooks: bool) -> None:
        self._client = client
        self._send = send
        self._include_hooks = include_hooks
        self._early: list[Json] | None = []  # messages that wait for the first one
        self._open_calls: dict[str, ev.ToolCall] = {}
        self._asked_at: dict[str | None, float] = {}
        self._usage_by_model: dict[str, Usage] = {}
        self._api_seconds = 0.0
        self.total = Usage()
        self._begin_result()

    def _begin_result(self) -> None:
        """Each prompt has one. Money and time in it count from the start of the run, as Claude Code's do."""
        self.answer = self._earlier_answer = ""
        self.replies = 0
        self._usage = Usage()
        self._structured: Json | None = None
        self._denials: list[Json] = []
        self._stop_reason: str | None = None
        self._cut_off = False  # so the next reply goes on with the answer

    def notice(self, text: str) -> None:
        self._system("informational", content=text, level="warning")

    async def begin(self) -> None:
        client = self._client
        servers = await client.request(ListServers())
        tools, commands = await client.request(ListTools()), await client.request(ListCommands())
        agents, skills = await client.request(ListExtensions("agents")), await client.request(ListExtensions("skills"))
        early, self._early = self._early, None
        if early is None:
            return
        self._system(
            "init",
            cwd=client.preferences.project,
            tools=list(dict.fromkeys([*tools, *(name for server in servers for name in server.tools)])),
            mcp_servers=_server_rows(servers),
            model=client.status.model,
            permissionMode=client.status.mode,
            slash_commands=["compact", *(command.name for command in commands)],
            agents=[agent.name for agent in agents],
            skills=[skill.name for skill in skills],
            sandbox_enabled=client.status.sandbox,
            tui_agent_version=__version__,
        )
        for message in early:
            self._send(message)

    def on_event(self, event: ev.Event, parent: str | None = None) -> None:
        match event:
            case ev.WireEvent("stream", payload):
                self._message("stream_event", event=payload, parent_tool_use_id=parent)
            case ev.WireEvent("assistant", payload):
                self._assistant_messages(payload, parent)
            case ev.WireEvent("user", payload):
                self._message("user", message=payload, parent_tool_use_id=parent)
            case ev.SubagentEvent():
                self.on_event(event.event, event.parent)
            case ev.Activity():
                self._asked_at[parent] = time.monotonic()
            case ev.UsageAdded():
                self._add_usage(event, parent)
            case ev.Reply():
                self._open_calls.update((call.id, call) for call in event.calls)
                if not parent:
                    self.replies += 1
                    self._stop_reason = event.stop_reason
                    self._update_answer(event)
            case ev.CallFinished() if (call := self._open_calls.pop(event.id, None)) and event.outcome == "denied":
                self._denials.append({"tool_name": call.name, "tool_use_id": call.id, "tool_input": call.arguments})
                self._system("permission_denied", tool_name=call.name, tool_use_id=call.id, message=event.text)
            case ev.Retrying(reason, retry, retries, delay):
                wait = round(delay * 1000)
                self._system("api_retry", attempt=retry, max_retries=retries, retry_delay_ms=wait, error=reason)
            case ev.Compacted() if not parent:
                metadata = {"trigger": "manual" if event.manual else "auto", "pre_tokens": event.tokens_before}
                self._system("compact_boundary", compact_metadata=metadata)
            case ev.TaskChanged(task):
                self._task(task)
            case ev.StructuredAnswer(value):
                self._structured = value
            case ev.HookRan() if self._include_hooks:
                self._hook(event)

    async def end(self, ending: RunResult, seconds: float) -> None:
        await self.begin()
        failed = ending.status != 0
        if structured := self._structured is not None and not failed:
            self.answer = json.dumps(self._structured, ensure_ascii=False)
        self._message(
            "result",
            subtype=ending.subtype,
            is_error=failed,
            result=ending.problem if failed else self.answer,
            **({"errors": [ending.problem]} if failed else {}),
            **({"structured_output": self._structured} if structured else {}),
            terminal_reason=ending.reason,
            stop_reason=self._stop_reason,
            num_turns=self.replies,
            duration_ms=round(seconds * 1000),
            duration_api_ms=round(self._api_seconds * 1000),
            total_cost_usd=_dollars(self.total),
            usage=self._usage.tokens,
            modelUsage={model: _model_usage(usage) for model, usage in self._usage_by_model.items()},
            permission_denials=self._denials,
        )
        self._begin_result()

    def _update_answer(self, reply: ev.Reply) -> None:
        """A reminder must not cost the answer: a short remark that follows it, with no work between, is added to it."""
        text = self.answer + reply.text if self._cut_off else reply.text
        self._cut_off = reply.stop_reason == "max_tokens" and not reply.calls
        if any(call.name != "todo_write" for call in reply.calls):
            self._earlier_answer = ""
        is_remark = not self._cut_off and len(self._earlier_answer) > max(_SHORTEST_ANSWER, 2 * len(text))
        self.answer = f"{self._earlier_answer}\n\n{text}" if is_remark else text
        if not (reply.calls or reply.interrupted or self._cut_off):
            self._earlier_answer = self.answer

    def _add_usage(self, added: ev.UsageAdded, parent: str | None) -> None:
        self.total += added.usage
        self._usage += added.usage
        self._usage_by_model[added.model] = self._usage_by_model.get(added.model, Usage()) + added.usage
        now = time.monotonic()
        self._api_seconds += now - self._asked_at.get(parent, now)
        self._asked_at[parent] = now

    def _assistant_messages(self, whole: Json, parent: str | None) -> None:
        """One for each block."""
        blocks = whole["content"]
        for block in blocks:
            message = {"type": "message", "stop_sequence": None, **whole}
            message.update(content=[block], stop_reason=whole["stop_reason"] if block is blocks[-1] else None)
            self._message("assistant", message=message, parent_tool_use_id=parent)

    def _task(self, task: TaskInfo) -> None:
        if task.status == "running":
            kind = "local_agent" if task.is_agent else "local_bash"
            self._system("task_started", task_id=task.id, description=task.name or task.command, task_type=kind)
        else:
            details = {"output_file": task.log, "summary": task.command, "exit_code": task.exit_code}
            self._system("task_notification", task_id=task.id, status=task.status, **details)

    def _hook(self, ran: ev.HookRan) -> None:
        result = ran.result
        hook = {
            "hook_id": str(uuid4()),
            "hook_name": ":".join(filter(None, (ran.event, ran.tool))),
            "hook_event": ran.event,
        }
        self._system("hook_started", **hook)
        self._system(
            "hook_response",
            **hook,
            output=result.stdout + result.stderr,
            stdout=result.stdout,
            stderr=result.stderr,
            exit_code=result.exit_code,
            outcome={0: "success", None: "cancelled"}.get(result.exit_code, "error"),
        )

    def _system(self, subtype: str, **fields: object) -> None:
        self._message("system", subtype=subtype, **fields)

    def _message(self, kind: str, **fields: object) -> None:
        message = {"type": kind, **fields, "session_id": self._client.status.session_id, "uuid": str(uuid4())}
        if self._early is None:
            self._send(message)
        else:
            self._early.append(message)


def _server_rows(servers: Sequence[ServerState]) -> list[Json]:
    return [
        {"name": each.name, "status": "pending" if each.status == "connecting" else each.status} for each in servers
    ]


def _model_usage(usage: Usage) -> Json:
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "cacheReadInputTokens": usage.cache_read_input_tokens,
        "cacheCreationInputTokens": usage.cache_creation_input_tokens,
        "costUSD": _dollars(usage),
    }


def _dollars(usage: Usage) -> float | None:
    return None if usage.dollars is None else round(usage.dollars, 10)
