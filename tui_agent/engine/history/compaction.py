"""Replaces a history that is too long with a summary. The screen and the journal keep everything."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import (
    CHARACTERS_PER_TOKEN,
    History,
    calls_of,
    text_block,
    text_of,
    weigh,
    without,
)
from tui_agent.engine.loop.assembly import CUT_OFF
from tui_agent.engine.loop.retry import ask
from tui_agent.engine.model import Model, ModelError, Request
from tui_agent.system.text import Json, clip

COMPACT_AT = 0.8  # of the context window
_SYSTEM = "You write hand-over notes for a coding agent whose memory is about to be cleared."
_ASK = """Write the notes that the agent needs to carry on from the conversation above: what the user asked for and \
ruled out, in their own words where it matters; what was found, decided and changed, with paths; what was verified and \
what failed; and what remains, with the very next step. Give only the notes."""
_OPENING = "[The earlier conversation was compacted. This is its summary.]\n"
_EARLIER = "[The user added this earlier in the turn. You have seen it, and may have acted on it already.]\n"
_ROOM_FOR_REPLY = 8000  # tokens, or a fifth of a small window


class Space(NamedTuple):
    window: int  # tokens
    fixed_characters: int  # of the system prompt and the tools
    save: Callable[[str], str]  # puts a text in a file that the model may read, and returns its path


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
        if (size := weigh(text_block(text))) <= characters:
            return text
    return clip(text, characters * len(text) // size)


async def _summarise(model: Model, request: Request, focus: str, characters: int, emit: ev.Emit) -> str:
    """Empty if the model cannot give a summary."""

    def quietly(event: ev.Event) -> None:
        if isinstance(event, ev.Spent | ev.Retrying):
            emit(event)

    question = _ASK + (f" Give most room to: {focus}" if focus else "")
    for size in (characters // 2, characters // 8):
        text = f"<conversation>\n{digest(request.history.messages, size)}\n</conversation>\n\n{question}"
        history = History([{"role": "user", "content": [text_block(text)]}])
        try:
            reply = await ask(model, Request(request.model, None, _SYSTEM, [], history), quietly)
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


def _shrunk(block: Json, limit: int) -> Json:
    if block["type"] == "text" and not block["text"].startswith("<task_notification>"):  # small, and said only once
        return text_block(clip(block["text"], limit))
    if block["type"] == "tool_result" and isinstance(block["content"], str):
        return {**block, "content": clip(block["content"], limit)}
    if block["type"] == "tool_result":
        return {**block, "content": [_shrunk(part, limit) for part in block["content"]]}
    if block["type"] == "tool_use" and weigh(block) > limit:
        shortened = {key: clip(value, limit) for key, value in block["input"].items() if isinstance(value, str)}
        return {**block, "input": {**block["input"], **shortened}}
    return block


def _fitted(blocks: list[Json], room: int, space: Space, emit: ev.Emit) -> list[Json]:
    """Whole if they fit. If not, the long ones give way to their two ends and a file, which leaves room to work."""
    if sum(map(weigh, blocks)) <= room:
        return blocks
    share = max(400, min(room, space.window * CHARACTERS_PER_TOKEN // 4) // len(blocks))

    def fitted(block: Json) -> Json:
        if block["type"] != "text" or (size := weigh(block)) <= share:
            return block
        path = space.save(text := block["text"])
        too_long = f"A text of {len(text):,} characters is too long for the model, which gets its two ends"
        emit(ev.Notice(f"{too_long} and may read the rest in {path}", "warning"))
        where = f"[This is too long for your context, so its middle is left out. All of it is in {path} ]"
        return text_block(f"{where}\n{clip(text, share * len(text) // size)}")

    return list(map(fitted, blocks))


def _tail(model: Model, request: Request, characters: int) -> list[Json]:
    """What the model has not answered yet, with the calls that it belongs to."""
    messages = request.history.messages
    if messages[-1]["role"] != "user":
        return []
    if len(messages) == 1 or not calls_of(calls := messages[-2]["content"]):
        return messages[-1:]
    # DeepSeek refuses calls without their thinking. It cannot be shortened, as it may be signed.
    thought = sum(weigh(block) for block in calls if block["type"] == "thinking")
    keep = thought <= characters // 8 and not model.binds_thinking(request.model)
    return [{"role": "assistant", "content": calls if keep else without(calls, "thinking")}, messages[-1]]


async def compact(
    model: Model, request: Request, conversation: Conversation, standing: str, focus: str, space: Space, emit: ev.Emit
) -> tuple[list[Json], str]:
    """The new messages and the summary in them. `standing` is what still holds, such as live tasks.

    The current request with all that came with it, the accepted plan and the loaded skills stay word for word.
    """
    emit(ev.Activity("Compacting the conversation"))
    characters, messages = space.window * CHARACTERS_PER_TOKEN, request.history.messages
    tail = _tail(model, request, characters)
    prompts = [prompt for turn in conversation.turns[-1:] for prompt in turn.prompts]
    if len(messages) > 1:
        summary = await _summarise(model, request, focus, characters, emit)
    elif (first := text_of(messages[0]["content"][:1])).startswith(_OPENING):  # nothing has been answered since
        summary = clip(first.removeprefix(_OPENING), characters // 6)
        old = messages[0]["content"][: conversation.compacted_blocks]
        told = [block for block in old if block.get("text", "").startswith("<task_notification>")]
        tail = [{"role": "user", "content": [*told, *messages[0]["content"][len(old) :]]}]
    else:
        summary = "Nothing came before this."
    if not summary:
        emit(ev.Notice("The model gave no summary, so an outline of the conversation stands in for one.", "warning"))
        summary = digest(messages[: len(messages) - len(tail)], min(40_000, characters // 8))

    unanswered = [block for message in tail for block in message["content"]]
    restated = [text_block(text) for text in conversation.binding.values()]
    fresh: list[Json] = []
    for prompt in (prompt for turn in conversation.turns[:-1] for prompt in turn.prompts):  # of turns that failed
        fresh += prompt.blocks if any(prompt.blocks[0] is block for block in unanswered) else []
    for number, prompt in enumerate(prompts):
        if prompt.blocks[0] in unanswered:
            fresh += prompt.blocks
        else:
            restated += [text_block(_EARLIER * bool(number) + prompt.blocks[0]["text"]), *prompt.blocks[1:]]
    limit = max(1000, characters // 8 // max(1, len(unanswered)))
    tail = [{**m, "content": [_shrunk(block, limit) for block in m["content"] if block not in fresh]} for m in tail]
    opening = [text_block(_OPENING + summary), text_block(standing)]
    used = space.fixed_characters + sum(map(weigh, [*opening, *(b for message in tail for b in message["content"])]))
    room = characters - min(_ROOM_FOR_REPLY, space.window // 5) * CHARACTERS_PER_TOKEN - used
    kept = _fitted([*restated, *fresh], room, space, emit)
    first_message = {"role": "user", "content": [*opening, *kept[: len(restated)]]}
    return History([first_message, *tail, {"role": "user", "content": kept[len(restated) :]}]).messages, summary
