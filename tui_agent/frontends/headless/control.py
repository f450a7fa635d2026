"""Stream-json on stdin: prompts, and the control messages with which claude-agent-sdk steers a run."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Callable
from typing import Any, get_args

from tui_agent.errors import UserError
from tui_agent.frontends.headless.pipes import read_lines
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer, CustomCommand, Mode
from tui_agent.system.text import Json, one_line

_WRONG_SHAPE = (LookupError, TypeError, AttributeError)
_NOBODY = "the program that answers has closed its end"


class Controller:
    def __init__(self, client: SessionClient, send: Callable[[Json], None], tell: Callable[[str], None]) -> None:
        self.prompts: asyncio.Queue[Json | UserError | None] = asyncio.Queue()  # None follows the last
        self.interrupted = False  # the latest turn
        self._client, self._send, self._tell = client, send, tell
        self._first_model = client.status.model
        self._has_ended = False
        self._unanswered = 0  # prompts

    async def read(self) -> None:
        """Until stdin ends, or holds a line that cannot be understood."""
        number = 0
        try:
            async for line in read_lines():
                number += 1
                if line.strip():
                    await self._take(json.loads(line))
        except (UserError, ValueError, RecursionError, *_WRONG_SHAPE) as error:
            why = (
                error if isinstance(error, UserError | ValueError) else "It is not a user message or a control message."
            )
            example = '{"type": "user", "message": {"role": "user", "content": "..."}}'
            self.prompts.put_nowait(UserError(f"Line {number} of stdin cannot be read: {why} Write it like {example}"))
        finally:
            self._has_ended = True
            self.prompts.put_nowait(None)
            if card := self._client.status.card:
                self._ask(card)

    def end_turn(self) -> None:
        self.interrupted, self._unanswered = False, self._unanswered - 1

    async def _take(self, message: Json) -> None:
        match message["type"]:
            case "user":
                self.prompts.put_nowait({"content": message["message"]["content"]})
                self._unanswered += 1
            case "control_request":
                await self._respond(message["request_id"], message["request"])
            case "control_response":
                self._answer(message["response"])
            case "keep_alive" | "control_cancel_request":
                pass
            case other:
                self._tell(
                    f"A message of the type {one_line(str(other), 60)} on stdin is not supported, and is ignored."
                )

    async def _respond(self, request_id: str, request: Json) -> None:
        try:
            outcome: Json = {"subtype": "success", "response": await self._do(request)}
        except (UserError, *_WRONG_SHAPE) as error:
            outcome = {
                "subtype": "error",
                "error": str(error) if isinstance(error, UserError) else f"Bad request: {error!r}",
            }
        self._send({"type": "control_response", "response": {"request_id": request_id, **outcome}})

    async def _do(self, request: Json) -> Json:
        client = self._client
        match request["subtype"]:
            case "initialize":
                if unsupported := [name for name in ("hooks", "skills") if request.get(name)]:
                    raise UserError(
                        f"tui-agent does not take the option {unsupported[0]}. Put them in its settings or files."
                    )
                await client.request(rq.AddAgents(request.get("agents") or {}))
                commands = await client.request(rq.ListCommands())
                commands.insert(0, CustomCommand("compact", "Summarise the conversation to free context"))
                listed = [{"name": name, "description": about, "argumentHint": hint} for name, about, hint in commands]
                return {"commands": listed, "current_permission_mode": client.status.mode, "pid": os.getpid()}
            case "interrupt":
                self._interrupt()
            case "set_permission_mode":
                await self._set_mode(request["mode"])
                return {"mode": client.status.mode}
            case "set_model":
                await client.request(rq.ChangeSettings(model=request.get("model") or self._first_model))
            case "stop_task":
                await client.request(rq.StopTask(request["task_id"]))
            case "mcp_status":
                return {
                    "mcpServers": [
                        {"name": each.name, "status": each.status}
                        for each in await client.request(rq.ListServers(wait=True))
                    ]
                }
            case other:
                raise UserError(f"tui-agent does not support the control request {one_line(str(other), 60)}.")
        return {}

    def _interrupt(self) -> None:
        self.interrupted = self._unanswered > 0
        self._client.request(rq.Cancel())
        for task in self._client.status.running_tasks:
            if task.is_agent:  # the turn was waiting for it
                self._client.request(rq.StopTask(task.id))

    def _set_mode(self, name: Any) -> asyncio.Future[None]:
        mode: Any = "default" if name == "manual" else name
        if mode not in get_args(Mode):
            raise UserError(f"There is no mode {one_line(str(name), 40)}. Use one of {', '.join(get_args(Mode))}.")
        return self._client.request(rq.ChangeSettings(mode=mode))

    def on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.CardOpened):
            self._ask(event.card)
        elif isinstance(event, ev.CardClosed) and self.interrupted:
            self._send({"type": "control_cancel_request", "request_id": event.id})

    def _ask(self, card: Card) -> None:
        if self._has_ended:
            self._client.request(rq.AnswerCard(Answer(card.id, "no", _NOBODY)))
            return
        request = {
            "subtype": "can_use_tool",
            "tool_name": card.tool,
            "input": card.arguments,
            "tool_use_id": card.call_id,
        }
        request |= {"decision_reason": " ".join(filter(None, (card.reason, card.warning))), "title": card.title}
        self._send({"type": "control_request", "request_id": card.id, "request": request})

    def _answer(self, reply: Json) -> None:
        if not (card := self._client.status.card) or card.id != reply["request_id"]:
            return
        decision = reply.get("response") or {}
        if decision.get("behavior") != "allow":
            answer = Answer(card.id, "no", str(decision.get("message") or reply.get("error") or ""))
        else:
            given = decision.get("updatedInput")
            answer = Answer(card.id, "once", arguments=None if given == card.arguments else given)
            if decision.get("updatedPermissions"):
                self._tell("updatedPermissions is not supported, so the approval holds for this call alone.")
        self._client.request(rq.AnswerCard(answer))
        if decision.get("interrupt"):
            self._interrupt()


async def prompt_in(message: Json) -> rq.SendPrompt:
    try:
        blocks: Any = [{"type": "text", "text": content}] if isinstance(content := message["content"], str) else content
        others = [block for block in blocks if block["type"] != "text"]
        images = tuple(rq.Attachment(image=block["source"]["data"]) for block in others if block["type"] == "image")
        text = "\n\n".join(block["text"] for block in blocks if block["type"] == "text")
    except _WRONG_SHAPE:
        others, images = [None], ()
    if len(images) < len(others):
        raise UserError("A prompt may hold only text, and images in base64.")
    return rq.SendPrompt(text if text.strip() or not images else "[An image]", images)
