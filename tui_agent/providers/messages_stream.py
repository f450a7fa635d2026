"""Builds a reply from the Messages API's stream events, tolerating what compatible servers really send."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Container

from msgspec import Struct, field

from tui_agent.engine.events import Emit, Notice, ReplyDelta, WireEvent
from tui_agent.engine.history.messages import REPLAY, THINKING, UNFINISHED, text_block, text_in
from tui_agent.engine.model import CUT_OFF, ModelError, Reply, Request
from tui_agent.providers.wire_format import AMEND, NOTICE, Feed, as_object, as_string, is_count
from tui_agent.system.regex import regex
from tui_agent.system.text import Json, clean_json

MAX_REPLY_CHARACTERS = 32_000_000
_CALL_PIECE = 1000  # characters
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_NOT_IN_NAMES = regex(r"[^A-Za-z0-9_-]")


class _Block(Struct):
    start: Json
    pieces: list[str] = field(default_factory=list)
    closed: bool = False


class StreamedReply:
    def __init__(
        self, request: Request, send: Callable[[Request, Feed], Awaitable[None]], wire_events: bool, origin: str = ""
    ) -> None:
        """`send` passes on each event of the stream. Its thinking is tagged with the `origin`."""
        self._origin = origin
        self._request = request
        self._send = send
        self._wire_events = wire_events
        self.usage: Json = {}
        self._message: Json = {
            "id": "",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "stop_reason": None,
        }
        self._blocks: list[_Block] = []
        self._by_index: dict[str, _Block] = {}
        self._stopped = self._is_miscounted = False
        self._characters = self._call_began = 0
        self._held = ""

    async def run(self, emit: Emit) -> Reply:
        def on_event(event: Json) -> None:
            if event.get("type") == NOTICE:
                return emit(Notice(event["text"], "warning"))
            if event.get("type") == AMEND:
                return self._amend(event)
            self._pass_on(self._feed(event), emit)
            if event.get("type") == "message_delta":
                event = {"usage": self.usage, **event}
            if self._wire_events:
                emit(WireEvent("stream", event))
            return None

        await self._send(self._request, on_event)
        return self._finish(self._request.history.call_ids)

    def _pass_on(self, delta: ReplyDelta | None, emit: Emit) -> None:
        """Screens show only the size of a long call, so it goes on in larger pieces."""
        if delta and delta.tool:
            self._call_began = self._characters
        elif delta and delta.kind == "call" and self._characters > self._call_began + 2 * _CALL_PIECE:
            self._held, delta = self._held + delta.text, None
            if len(self._held) < _CALL_PIECE:
                return
        if held := self._held:
            self._held = ""
            emit(ReplyDelta("call", held))
        if delta:
            emit(delta)

    def _feed(self, event: Json) -> ReplyDelta | None:
        index = str(event.get("index", 0))
        match event.get("type"):
            case "content_block_delta":
                return self._extend(index, event)
            case "content_block_start":
                return self._open(index, event)
            case "content_block_stop" if index in self._by_index:
                self._by_index[index].closed = True
            case "message_start":
                self._merge(as_object(event.get("message")))
                content = self._message.get("content")
                if isinstance(content, list):  # a server that does not stream sends it all here
                    self._blocks += [_Block(block, closed=True) for block in content if as_object(block).get("type")]
            case "message_delta":
                self._merge({"usage": event.get("usage"), **as_object(event.get("delta"))})
            case "message_stop":
                self._stopped = True
        return None

    def _amend(self, event: Json) -> None:
        self.usage.update(event.get("usage", {}))
        if block := self._by_index.get(str(event.get("index"))):
            block.start |= event["fields"]
            block.pieces = [event["text"]] if event.get("text") else block.pieces
            if event.get("leads"):  # the history drops thinking that ends a reply
                self._blocks.sort(key=lambda each: each is not block)

    def _merge(self, fields: Json) -> None:
        self._message.update({key: value for key, value in fields.items() if value is not None})
        for key, value in as_object(fields.get("usage")).items():
            if key.endswith("_tokens"):
                if not is_count(value):
                    self._is_miscounted |= value is not None
                    continue
                value = int(value)
            if value or key not in self.usage:  # some servers end with zeros for what they told at the start
                self.usage[key] = value
        if self._is_miscounted:  # so the cost is unknown, not too low
            self.usage.clear()

    def _open(self, index: str, event: Json) -> ReplyDelta | None:
        start = dict(as_object(event.get("content_block")))
        kind = start["type"] = as_string(start.get("type")) or "text"
        self._by_index[index] = block = _Block(start)
        self._blocks.append(block)
        if kind == "text":
            return ReplyDelta("text", as_string(start.get("text")))
        return ReplyDelta("call", "", as_string(start.get("name"))) if kind == "tool_use" else None

    def _extend(self, index: str, event: Json) -> ReplyDelta | None:
        delta = as_object(event.get("delta"))
        kind = as_string(delta.get("type"))
        key = _DELTAS.get(kind)
        if index not in self._by_index:
            if key not in ("text", "thinking"):
                return None
            self._open(index, {"content_block": {"type": key}})
        block = self._by_index[index]
        if kind == "signature_delta":
            block.start["signature"] = as_string(block.start.get("signature")) + as_string(delta.get("signature"))
        elif kind == "citations_delta":
            block.start["citations"] = [*(block.start.get("citations") or ()), delta.get("citation")]
        if key is None:
            return None
        block.pieces.append(piece := as_string(delta.get(key)))
        self._characters += len(piece)
        if self._characters > MAX_REPLY_CHARACTERS:
            raise ModelError("fatal", "The reply passed 32 million characters. Check the model server.")
        return ReplyDelta("text" if key == "text" else "thinking" if key == "thinking" else "call", piece)

    def partial(self) -> Json | None:
        content = [
            self._content(block) | ({UNFINISHED: True} if block.start["type"] in THINKING and not block.closed else {})
            for block in self._blocks
            if block.start["type"] in ("text", *THINKING)
        ]
        return self._with(content) if any(text_in(block).strip() for block in content) else None

    def _finish(self, taken_ids: Container[str]) -> Reply:
        stop_reason = self._message["stop_reason"]
        if not (self._stopped or stop_reason):
            raise ModelError("transient", "The reply ended before it was complete")
        content: list[Json] = []
        broken: dict[str, str] = {}
        ids: set[str] = set()
        given: list[tuple[str, str, Json]] = []
        for block in self._blocks:
            if block.start["type"] != "tool_use":
                content.append(self._content(block))
                continue
            call, problem = _call(block, cut_off=stop_reason in CUT_OFF and block is self._blocks[-1])
            if REPLAY in call and call["id"] and (call["id"], call["name"], call["input"]) in given:  # sent twice
                continue
            given.append((call["id"], call["name"], call["input"]))
            if not call["id"] or call["id"] in taken_ids or call["id"] in ids:
                call["id"] = f"toolu_{os.urandom(9).hex()}"
            ids.add(call["id"])
            content.append(call)
            if stop_reason in ("refusal", "schema_enforcement_failed"):
                problem = f"The reply ended in {stop_reason}, so this call did not run."
            if problem:
                broken[call["id"]] = problem
        return Reply(self._with(content), broken)

    def _with(self, content: list[Json]) -> Json:
        tag = {REPLAY: {"origin": self._origin}}
        content = [tag | block if block["type"] in THINKING else block for block in content]
        message: Json = clean_json({"stop_sequence": None, **self._message, "content": content, "usage": self.usage})
        return message

    @staticmethod
    def _content(block: _Block) -> Json:
        start, streamed = block.start, "".join(block.pieces)
        if start["type"] == "text":
            cited = {name: start[name] for name in ("citations", REPLAY) if start.get(name)}
            return {**text_block(as_string(start.get("text")) + streamed), **cited}
        if start["type"] == "thinking":
            signature = as_string(start.get("signature"))
            return {**start, "thinking": as_string(start.get("thinking")) + streamed, "signature": signature}
        return {**start, "input": _arguments(streamed) or {}} if streamed else start


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


def _arguments(source: str) -> Json | None:
    try:
        value = json.loads(source, strict=False, parse_constant=_refuse_constant)
        cleaned: Json | None = clean_json(value) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None
    return cleaned


def _call(block: _Block, cut_off: bool) -> tuple[Json, str]:
    source = "".join(block.pieces).strip()
    arguments = _arguments(source) if source else as_object(block.start.get("input"))
    problem = ""
    if block.start.pop(UNFINISHED, False) or cut_off or not (block.closed or source or arguments):
        problem = "This call was cut off by the output limit and did not run. Make it again, in smaller pieces."
    elif arguments is None:
        problem = f"This call did not run: its input is not a complete JSON object. It ended with: {source[-200:]}"
    return {
        **block.start,
        "id": _NOT_IN_NAMES.sub("_", as_string(block.start.get("id"))),
        "name": _NOT_IN_NAMES.sub("_", as_string(block.start.get("name")))[:128] or "unnamed",
        "input": arguments or {},
    }, problem
