"""Turns the chunks of Chat Completions into the Messages API's events, tolerating what each provider sends."""

from __future__ import annotations

import json

from msgspec import Struct, field

from tui_agent.engine.history.messages import REPLAY
from tui_agent.engine.model import ModelError
from tui_agent.providers.wire_format import AMEND, Feed, as_object, as_objects, as_string, usage_from
from tui_agent.system.text import Json

REASONING_FIELDS = ("reasoning_content", "reasoning")
_STOP_REASONS = {
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_STOP_REASONS["model_context_window_exceeded"] = "model_context_window_exceeded"
_FAILURES = ("error", "insufficient_system_resource", "network_error", "abort")
_JOINED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _Call(Struct):
    index: object  # the server's
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    block: int | None = None  # ours, once it has a name

    @property
    def is_whole(self) -> bool:
        try:
            return (
                bool(self.pieces)
                and self.pieces[-1].rstrip().endswith("}")
                and json.loads("".join(self.pieces)) is not None
            )
        except (ValueError, RecursionError):
            return False


class ChatDecoder:
    def __init__(self, feed: Feed, origin: str) -> None:
        self._out, self._origin = feed, origin
        self._blocks: dict[str, int] = {}  # the one of text, and the one of thinking
        self._count = 0
        self._calls: list[_Call] = []
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._has_begun = self._is_refusal = False
        self._finish_reason = ""

    def feed_whole(self, body: Json) -> bool:
        if not (choices := as_objects(body.get("choices"))):
            return False
        message = as_object(choices[0].get("message"))
        calls = [{**call, "index": place} for place, call in enumerate(as_objects(message.get("tool_calls")))]
        choice = {"delta": {**message, "tool_calls": calls}, "finish_reason": choices[0].get("finish_reason") or "stop"}
        self.feed({**body, "choices": [choice]})
        self.feed({"type": "[DONE]"})
        return True

    def feed(self, event: Json) -> None:
        choices = as_objects(event.get("choices"))
        if not self._has_begun and (choices or "usage" in event):
            self._has_begun = True
            message = {
                "id": event.get("id"),
                "model": event.get("model") or None,
                "type": "message",
                "role": "assistant",
            }
            self._out({"type": "message_start", "message": {**message, "content": [], "usage": {}}})
        for choice in choices[:1]:
            self._add(as_object(choice.get("delta")))
            self._finish_reason = as_string(choice.get("finish_reason")) or self._finish_reason
        if usage := as_object(event.get("usage") or (choices and choices[0].get("usage"))):
            details = usage.get("prompt_tokens_details") or {
                "cached_tokens": usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
            }
            counts = usage_from(
                usage.get("prompt_tokens"), details, usage.get("completion_tokens"), usage.get("total_tokens")
            )
            self._out({"type": AMEND, "usage": counts})
        if self._finish_reason in _FAILURES:
            raise ModelError("transient", f"The server broke off its reply ({self._finish_reason})")
        if self._finish_reason and event.get("type") in ("[DONE]", "[END]"):  # more may follow a finish reason
            self._finish()

    def _add(self, delta: Json) -> None:
        if name := next((name for name in REASONING_FIELDS if as_string(delta.get(name))), ""):
            self._reasoning_field = name
            self._write("thinking", delta[name])
        for detail in as_objects(delta.get("reasoning_details")):
            self._add_detail(detail, is_shown=bool(self._reasoning_field))
        parts = as_objects(delta.get("content"))  # as Mistral sends it
        text = as_string(delta.get("content")) + "".join(as_string(part.get("text")) for part in parts)
        self._is_refusal |= bool(refusal := as_string(delta.get("refusal")))
        if text or refusal:
            self._write("text", text + refusal)
        for fragment in as_objects(delta.get("tool_calls")):
            self._add_to_call(fragment)

    def _add_detail(self, detail: Json, is_shown: bool) -> None:
        """OpenRouter cuts each into pieces, and wants it back whole."""
        key, last = _JOINED_DETAILS.get(as_string(detail.get("type")), ""), self._details[-1] if self._details else {}
        self._write("thinking", "" if is_shown else as_string(detail.get(key)))
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")) and not last.get("signature"):
            joined = as_string(last.get(key)) + as_string(detail.get(key))
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(dict(detail))

    def _open(self, block: Json) -> int:
        self._count += 1
        self._out({"type": "content_block_start", "index": self._count - 1, "content_block": block})
        return self._count - 1

    def _write(self, kind: str, text: str) -> None:
        if kind not in self._blocks:
            self._blocks[kind] = self._open({"type": kind, kind: ""})
        if text:
            self._out(
                {
                    "type": "content_block_delta",
                    "index": self._blocks[kind],
                    "delta": {"type": f"{kind}_delta", kind: text},
                }
            )

    def _add_to_call(self, fragment: Json) -> None:
        function, given_id = as_object(fragment.get("function")), as_string(fragment.get("id"))
        given_id, name, arguments = (
            "" if given_id == "null" else given_id,
            as_string(function.get("name")),
            function.get("arguments"),
        )
        piece = json.dumps(arguments) if isinstance(arguments, dict) else as_string(arguments)
        call = self._call_for(fragment.get("index"), given_id, name, piece)
        call.id, call.name = call.id or given_id, call.name or name
        call.extra |= as_object(fragment.get("extra_content"))
        call.pieces += [piece] if piece else []
        if call.block is not None:
            self._send_arguments(call.block, piece)
        elif call.name:
            self._open_call(call)

    def _call_for(self, index: object, given_id: str, name: str, piece: str) -> _Call:
        """By its index, else by its id. Some servers give all calls one index, or one id, or neither."""
        if index is not None:
            same = [call for call in self._calls if call.index == index]
        else:
            same = [call for call in self._calls if given_id and call.id == given_id] or self._calls
        call = next((call for call in reversed(same) if given_id and call.id == given_id), same[-1] if same else None)
        has_other_id = call and given_id and call.id and given_id != call.id
        if call is None or (
            name and call.name and (has_other_id or name != call.name or (piece.strip() and call.is_whole))
        ):
            self._calls.append(call := _Call(index))
        return call

    def _open_call(self, call: _Call) -> None:
        call.block = self._open({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
        self._send_arguments(call.block, "".join(call.pieces))

    def _send_arguments(self, block: int, piece: str) -> None:
        if piece:
            self._out(
                {
                    "type": "content_block_delta",
                    "index": block,
                    "delta": {"type": "input_json_delta", "partial_json": piece},
                }
            )

    def _finish(self) -> None:
        for call in self._calls:
            if call.block is None and call.pieces:
                self._open_call(call)
            replay: Json = {
                "origin": self._origin,
                "id": call.id,
                **({"extra_content": call.extra} if call.extra else {}),
            }
            self._out({"type": AMEND, "index": call.block, "fields": {"id": call.id, REPLAY: replay}})
        replay = {"origin": self._origin, "field": self._reasoning_field, "details": self._details}
        self._out({"type": AMEND, "index": self._blocks.get("thinking"), "fields": {REPLAY: replay}, "leads": True})
        for block in range(self._count):
            self._out({"type": "content_block_stop", "index": block})
        usual = (
            "refusal" if self._is_refusal else "tool_use" if self._calls else "end_turn"
        )  # Gemini says "stop" for calls
        self._out({"type": "message_delta", "delta": {"stop_reason": _STOP_REASONS.get(self._finish_reason, usual)}})
        self._out({"type": "message_stop"})
