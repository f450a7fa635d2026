"""Turns the events of the Responses API into the Messages API's."""

from __future__ import annotations

import os

from msgspec import Struct

from tui_agent.engine.history.messages import REPLAY, UNFINISHED
from tui_agent.engine.model import ModelError
from tui_agent.providers.wire_format import AMEND, Feed, as_object, as_objects, as_string, usage_from
from tui_agent.system.text import Json

_BLOCKS = {"message": "text", "reasoning": "thinking", "function_call": "tool_use"}
_ITEM_OF_DELTA = {
    **dict.fromkeys(("output_text", "refusal"), "message"),
    **dict.fromkeys(("reasoning_summary_text", "reasoning_text"), "reasoning"),
    "function_call_arguments": "function_call",
}
_STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


class _Item(Struct):
    kind: str
    names: set[object]  # its id and its index; servers send either
    place: int
    has_text: bool = False
    is_done: bool = False


class ResponsesDecoder:
    def __init__(self, feed: Feed, origin: str) -> None:
        self._out, self._origin = feed, origin
        self._items: list[_Item] = []
        self._response = os.urandom(4).hex()
        self._is_refusal = False

    def feed_whole(self, body: Json) -> bool:
        if "output" not in body:
            return False
        self.feed({"type": "response.created", "response": body})
        self.feed({"type": "response.completed", "response": body})
        return True

    def feed(self, event: Json) -> None:
        kind, item = as_string(event.get("type")).removeprefix("response."), as_object(event.get("item"))
        response = as_object(event.get("response"))
        if kind == "created":
            message = {"id": response.get("id"), "model": response.get("model"), "type": "message", "role": "assistant"}
            self._out({"type": "message_start", "message": {**message, "content": [], "usage": {}}})
        elif kind in ("output_item.added", "output_item.done") and item.get("type") in _BLOCKS:
            known = self._item(item["type"], event, item, is_new=kind.endswith("added"))
            if kind.endswith("done"):
                self._close(known, item)
        elif kind.endswith(".delta") and (item_type := _ITEM_OF_DELTA.get(kind.removesuffix(".delta"))):
            self._is_refusal |= kind == "refusal.delta"
            self._write(self._item(item_type, event, {}), as_string(event.get("delta")))
        elif kind == "reasoning_summary_part.added" and event.get("summary_index"):
            self._write(self._item("reasoning", event, {}), "\n\n")
        elif kind in ("completed", "incomplete"):
            self._finish(response)

    def _item(self, kind: str, event: Json, item: Json, is_new: bool = False) -> _Item:
        given = (event.get("output_index"), event.get("item_id"), item.get("id"), item.get("call_id"))
        names: set[object] = {name for name in given if isinstance(name, int | str) and name != ""}
        open_items = [] if is_new else [each for each in self._items if each.kind == kind and not each.is_done]
        if found := next(
            (each for each in open_items if each.names & names), None if names else next(iter(open_items), None)
        ):
            return found
        self._items.append(found := _Item(kind, names, len(self._items)))
        block: Json = {"type": _BLOCKS[kind], _BLOCKS[kind]: ""}
        if kind == "function_call":
            block = {"type": "tool_use", "id": item.get("call_id"), "name": item.get("name"), "input": {}}
        self._out({"type": "content_block_start", "index": found.place, "content_block": block})
        return found

    def _write(self, item: _Item, text: str) -> None:
        kind = _BLOCKS[item.kind]
        delta = (
            {"type": "input_json_delta", "partial_json": text}
            if kind == "tool_use"
            else {"type": f"{kind}_delta", kind: text}
        )
        if text:
            item.has_text = True
            self._out({"type": "content_block_delta", "index": item.place, "delta": delta})

    def _close(self, known: _Item, item: Json) -> None:
        parts = as_objects(item.get("summary")) or as_objects(item.get("content"))
        texts = [as_string(part.get("text") or part.get("refusal")) for part in parts]
        whole = as_string(item.get("arguments")) or ("\n\n" if known.kind == "reasoning" else "").join(texts)
        if not known.has_text:
            self._write(known, whole)
        known.is_done = known.kind != "function_call" or item.get("status") != "incomplete"
        fields: Json = {
            REPLAY: {"origin": self._origin, "response": self._response, "place": known.place, "item": item}
        }
        fields |= {"id": item.get("call_id"), "name": item.get("name")} if known.kind == "function_call" else {}
        self._out({"type": AMEND, "index": known.place, "fields": fields, "text": whole})
        self._out({"type": "content_block_stop", "index": known.place})

    def _finish(self, response: Json) -> None:
        if (status := response.get("status")) in ("failed", "cancelled", "in_progress", "queued"):
            raise ModelError("transient", f"The server left its response unfinished ({status})")
        for index, item in enumerate([] if self._items else as_objects(response.get("output"))):
            self.feed({"type": "response.output_item.done", "output_index": index, "item": item})
        calls = [item for item in self._items if item.kind == "function_call"]
        for call in calls:
            if not call.is_done:
                self._out({"type": AMEND, "index": call.place, "fields": {UNFINISHED: True}})
        if usage := as_object(response.get("usage")):
            counts = (
                usage.get(name) for name in ("input_tokens", "input_tokens_details", "output_tokens", "total_tokens")
            )
            self._out({"type": AMEND, "usage": usage_from(*counts)})
        usual = "refusal" if self._is_refusal else "tool_use" if calls else "end_turn"
        cause = as_string(as_object(response.get("incomplete_details")).get("reason"))
        usual = "max_tokens" if response.get("status") == "incomplete" else usual
        self._out({"type": "message_delta", "delta": {"stop_reason": _STOP_REASONS.get(cause, usual)}})
        self._out({"type": "message_stop"})
