"""Replaces a history that is too long with a summary. The screen and the journal keep everything."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import (
    CHARACTERS_PER_TOKEN,
    History,
    calls_of,
    size_of,
    text_block,
    text_of,
    without,
)
from tui_agent.engine.loop.retry import request_reply
from tui_agent.engine.model import CUT_OFF, Model, ModelError, Request
from tui_agent.engine.prompts import TASK_NOTIFICATION
from tui_agent.system.component import Component
from tui_agent.system.text import Json, clip

COMPACT_AT = 0.8  # of the context window
_SYSTEM = "You write hand-over notes for a coding agent whose memory is about to be cleared."
_ASK = """Write the notes that the agent needs to carry on from the conversation above: what the user asked for and \
ruled out, in their own words where it matters; what was found, decided and changed, with paths; what was verified and \
what failed; and what remains, with the very next step. Give only the notes."""
_OPENING = "[The earlier conversation was compacted. This is its summary.]\n"
_EARLIER = "[The user added this earlier in the turn. You have seen it, and may have acted on it already.]\n"
_ROOM_FOR_REPLY = 8000  # tokens, or a fifth of a small window


def _line(role: str, block: Json, limit: int) -> str:
    match block["type"]:
        case "text":
            return f"{role}: {clip(block['text'], limit * 4)}"
        case "tool_use":
            return f"call: {block['name']} {clip(json.dumps(block['input'], ensure_ascii=False), limit)}"
        case "tool_result":
            content = block["content"]
            return f"result: {clip(content if isinstance(content, str) else text_of(content), limit)}"
    return ""


def digest(messages: Sequence[Json], characters: int) -> str:
    """The conversation as text within a size. Long results give way first, and then the middle."""
    for limit in (8000, 2000, 400, 100):
        lines = (_line(message["role"], block, limit) for message in messages for block in message["content"])
        text = "\n".join(filter(None, lines))
        if (size := size_of(text_block(text))) <= characters:
            return text
    return clip(text, characters * len(text) // size)


async def _summarise(model: Model, request: Request, focus: str, characters: int, emit: ev.Emit) -> str:
    """Empty if the model cannot give a summary."""

    def emit_cost(event: ev.Event) -> None:
        if isinstance(event, ev.UsageRecorded | ev.Retrying):
            emit(event)

    question = _ASK + (f" Give most room to: {focus}" if focus else "")
    for size in (characters // 2, characters // 8):
        text = f"<conversation>\n{digest(request.history.messages, size)}\n</conversation>\n\n{question}"
        history = History([{"role": "user", "content": [text_block(text)]}])
        try:
            reply = await request_reply(
                model, Request(request.model, None, _SYSTEM, [], history, request.provider), emit_cost
            )
        except ModelError as error:
            if error.fault == "overflow":
                continue
            if error.fault in ("transient", "timeout", "absent", "fatal"):
                raise  # an outage or a bad key will pass, and an outline would lose detail for good
            break
        summary = text_of(reply.message["content"]).strip()
        if summary and reply.message["stop_reason"] not in ("refusal", *CUT_OFF):
            return clip(summary, characters // 6)
        question += " Keep them short."
    return ""


def _is_task_notification(block: Json) -> bool:
    return block["type"] == "text" and bool(block["text"].startswith(TASK_NOTIFICATION))


def _shrunk(block: Json, limit: int) -> Json:
    if block["type"] == "text" and not _is_task_notification(block):  # small, and said only once
        return text_block(clip(block["text"], limit))
    if block["type"] == "tool_result" and isinstance(block["content"], str):
        return {**block, "content": clip(block["content"], limit)}
    if block["type"] == "tool_result":
        return {**block, "content": [_shrunk(part, limit) for part in block["content"]]}
    if block["type"] == "tool_use" and size_of(block) > limit:
        shortened = {key: clip(value, limit) for key, value in block["input"].items() if isinstance(value, str)}
        return {**block, "input": {**block["input"], **shortened}}
    return block


def _tail(model: Model, request: Request, characters: int) -> list[Json]:
    """What the model has not answered yet, with the calls that it belongs to."""
    messages = request.history.messages
    if messages[-1]["role"] != "user":
        return []
    if len(messages) == 1 or not calls_of(calls := messages[-2]["content"]):
        return messages[-1:]
    # DeepSeek refuses calls without their thinking. It cannot be shortened, as it may be signed.
    thought = sum(size_of(block) for block in calls if block["type"] == "thinking")
    keep = thought <= characters // 8 and not model.binds_thinking(request.model)
    return [{"role": "assistant", "content": calls if keep else without(calls, "thinking")}, messages[-1]]


class Compaction(Component, kw_only=True):
    model: Model
    request: Request
    conversation: Conversation
    window: int  # tokens
    fixed_characters: int  # of the system prompt and the tools
    save_text: Callable[[str], str]
    emit: ev.Emit

    async def run(self, context: str, focus: str) -> tuple[list[Json], str]:
        """The new messages and the summary in them. `context` is what still holds, such as running tasks.

        The current request with all that came with it, the accepted plan and the loaded skills stay word for word.
        """
        self.emit(ev.Activity("Compacting the conversation"))
        characters = self.window * CHARACTERS_PER_TOKEN
        summary, tail = await self._summary_and_tail(focus, characters)
        restated, fresh = self._kept_blocks()
        limit = max(1000, characters // 8 // max(1, sum(len(message["content"]) for message in tail)))
        tail = [{**m, "content": [_shrunk(block, limit) for block in m["content"] if block not in fresh]} for m in tail]
        opening = [text_block(_OPENING + summary), text_block(context)]
        used = self.fixed_characters + sum(map(size_of, [*opening, *(b for m in tail for b in m["content"])]))
        room = characters - min(_ROOM_FOR_REPLY, self.window // 5) * CHARACTERS_PER_TOKEN - used
        kept = self._fitted([*restated, *fresh], room)
        first = {"role": "user", "content": [*opening, *kept[: len(restated)]]}
        return History([first, *tail, {"role": "user", "content": kept[len(restated) :]}]).messages, summary

    async def _summary_and_tail(self, focus: str, characters: int) -> tuple[str, list[Json]]:
        messages, known = self.request.history.messages, self.conversation.known
        tail = _tail(self.model, self.request, characters)
        if len(messages) > 1:
            summary = await _summarise(self.model, self.request, focus, characters, self.emit)
        elif known.compacted_blocks:  # nothing has been answered since the last compaction
            summary, content = clip(known.summary, characters // 6), messages[0]["content"]
            notifications = filter(_is_task_notification, content[: known.compacted_blocks])
            tail = [{"role": "user", "content": [*notifications, *content[known.compacted_blocks :]]}]
        else:
            summary = "Nothing came before this."
        if not summary:
            notice = "The model gave no summary, so an outline of the conversation stands in for one."
            self.emit(ev.Notice(notice, "warning"))
            summary = digest(messages[: len(messages) - len(tail)], min(40_000, characters // 8))
        return summary, tail

    def _kept_blocks(self) -> tuple[list[Json], list[Json]]:
        """What the model has seen and must not lose, and the prompts that it has not answered yet."""
        conversation = self.conversation
        unanswered = conversation.known.unanswered
        restated = [text_block(text) for _, text in conversation.known.pinned]
        for number, prompt in enumerate(conversation.latest_prompts):
            if prompt not in unanswered:
                first, *rest = conversation.blocks_of(prompt)
                restated += [text_block((_EARLIER if number else "") + first["text"]), *rest]
        return restated, [block for prompt in unanswered for block in conversation.blocks_of(prompt)]

    def _fitted(self, blocks: list[Json], room: int) -> list[Json]:
        """Whole if they fit. If not, the long ones give way to their two ends and a file, which leaves room to work."""
        if sum(map(size_of, blocks)) <= max(0, room):
            return blocks
        share = max(400, min(room, self.window * CHARACTERS_PER_TOKEN // 4) // len(blocks))

        def fitted(block: Json) -> Json:
            if block["type"] != "text" or (size := size_of(block)) <= share:
                return block
            path = self.save_text(text := block["text"])
            too_long = f"A text of {len(text):,} characters is too long for the model, which gets its two ends"
            self.emit(ev.Notice(f"{too_long} and may read the rest in {path}", "warning"))
            where = f"[This is too long for your context, so its middle is left out. All of it is in {path} ]"
            return text_block(f"{where}\n{clip(text, share * len(text) // size)}")

        return list(map(fitted, blocks))
