"""The messages that the model reads. Whatever is added, in whatever order, the result is a valid conversation.

A message has a role and content blocks: text, image, thinking, tool_use and tool_result. Journals store this form.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator, Sequence

import msgspec

from tui_agent.system.text import Json

THINKING = ("thinking", "redacted_thinking")
CHARACTERS_PER_TOKEN = 4
UNFINISHED = "unfinished"  # marks thinking that was cut off: it has no signature, so only the user gets to see it
REPLAY = "replay"  # in a block: which model it came from, and what that model's server wants back with it
_IMAGE_CHARACTERS = 1600 * CHARACTERS_PER_TOKEN
# A replay writes the texts of this module into the history again, and thinking is signed against it. Never reword them.
CONTINUE = "Continue."
_NO_RESULT = "The result of this call was lost. Check its effects before repeating it."


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_of(blocks: Iterable[Json]) -> str:
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def calls_of(blocks: Iterable[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "tool_use"]


def result_block(call_id: str, text: str, failed: bool, images: Sequence[Json] = ()) -> Json:
    text = text if text.strip() else "(no output)"
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    if failed:
        block["is_error"] = True
    elif images:
        block["content"] = [text_block(text), *images]
    return block


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def text_in(block: Json) -> str:
    return str(block.get("text") or block.get("thinking") or "")


def images_in(blocks: Iterable[Json]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "image":
            yield block
        elif block["type"] == "tool_result" and isinstance(block["content"], list):
            yield from images_in(block["content"])


def image_bytes(image: Json) -> int:
    return len(image["source"].get("data", ""))


def size_of(block: Json) -> int:
    """A block's size in characters, for estimating tokens."""
    match block["type"]:
        case "image":
            return _IMAGE_CHARACTERS
        case "text" | "thinking" as kind:
            return _text_size(block[kind])
        case "tool_result":
            content = block["content"]
            return 20 + (_text_size(content) if isinstance(content, str) else sum(map(size_of, content)))
        case _:
            return _text_size(str(block.get("input", block))) + 20


def _text_size(text: str) -> int:
    # Scripts of several bytes a character cost about as many more tokens.
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def without(blocks: Iterable[Json], block_type: str, spared: Container[int] = ()) -> list[Json]:
    """`spared` has the `id` of images that stay."""
    if block_type == "thinking":
        kept = [block for block in blocks if block["type"] not in THINKING]
        return [{name: block[name] for name in block if name != REPLAY} for block in kept]  # a call may be signed
    kept = []
    for block in blocks:
        if block["type"] == "image" and id(block) not in spared:
            block = text_block("[An image was left out here.]")
        elif block["type"] == "tool_result" and isinstance(block["content"], list):
            block = {**block, "content": without(block["content"], "image", spared)}
        kept.append(block)
    return kept


class History:
    def __init__(self, messages: Iterable[Json] = ()) -> None:
        self.messages: list[Json] = []
        self.open_calls: dict[str, Json] = {}
        self.call_ids: set[str] = set()
        self.characters = 0
        self.images: list[Json] = []
        for message in messages:
            if message["role"] == "assistant":
                self.add_assistant(message["content"])
            else:
                self.add_user(message["content"])

    def add_user(self, blocks: Iterable[Json]) -> None:
        for block in filter(_is_sendable, blocks):
            if block["type"] != "tool_result":
                self._content("user").append(block)
            elif self.open_calls.pop(block["tool_use_id"], None):
                self._insert_result(block)
            else:
                continue
            self.characters += size_of(block)
            self.images += images_in([block])

    def add_assistant(self, blocks: Iterable[Json]) -> bool:
        """False if nothing of it can be sent."""
        kept = []
        for block in filter(_is_sendable, blocks):
            if block["type"] == "tool_use":
                if block["id"] in self.call_ids:
                    continue
                self.call_ids.add(block["id"])
            kept.append(block)
        while kept and kept[-1]["type"] in THINKING:  # the API refuses a message that ends in thinking
            kept.pop()
        if not kept:
            return False
        self._close_open_calls()
        if not self.messages:
            self.add_user([text_block("[The start of this conversation was lost.]")])
        self._content("assistant").extend(kept)
        self.characters += sum(map(size_of, kept))
        self.open_calls = {call["id"]: call for call in calls_of(kept)}
        return True

    @property
    def awaits_user(self) -> bool:
        """The model spoke last, and asked for nothing."""
        return not self.open_calls and (not self.messages or self.messages[-1]["role"] != "user")

    def stripped(self, block_type: str, keep: int = 0) -> History:
        """The last `keep` images stay."""
        spared = {id(image) for image in self.images[-keep:]} if keep else ()
        return History({**each, "content": without(each["content"], block_type, spared)} for each in self.messages)

    def for_request(self) -> list[Json]:
        """The messages, ending with the user's. All but the last will never change, so a provider may cache them."""
        self._close_open_calls()
        if self.awaits_user:
            self.add_user([text_block(CONTINUE)])
        return self.messages

    def _close_open_calls(self) -> None:
        self.add_user([result_block(call_id, _NO_RESULT, failed=True) for call_id in self.open_calls])

    def _content(self, role: str) -> list[Json]:
        if not self.messages or self.messages[-1]["role"] != role:
            self.messages.append({"role": role, "content": []})
        content: list[Json] = self.messages[-1]["content"]
        return content

    def _insert_result(self, result: Json) -> None:
        """Results lead their message, in the order of their calls."""
        content = self._content("user")
        content.append(result)
        if len(content) > 1:
            order = {call["id"]: place for place, call in enumerate(calls_of(self.messages[-2]["content"]))}
            content.sort(key=lambda block: order.get(block.get("tool_use_id"), len(order)))


class Mark:
    """A history as it is now, without copying it: only its last message can still change."""

    def __init__(self, history: History) -> None:
        self._messages = history.messages
        self._settled = max(0, len(history.messages) - 1)
        self._last = [{**message, "content": list(message["content"])} for message in history.messages[self._settled :]]

    def release_the_rest(self) -> None:
        """Once that history is replaced, so that what came after the mark can be freed."""
        self._messages = self._messages[: self._settled]

    def history(self) -> History:
        return History([*self._messages[: self._settled], *self._last])


def _is_sendable(block: Json) -> bool:
    return UNFINISHED not in block and (block["type"] != "text" or bool(block["text"].strip()))
