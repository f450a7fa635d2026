"""OpenAI's Responses API as a wire format: its requests. Nothing is stored on the server."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator

from tui_agent.engine.history.messages import encode
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile
from tui_agent.providers.chat_body import function_of
from tui_agent.providers.responses_stream import ResponsesDecoder
from tui_agent.providers.wire_format import Feed, WireFormat, cache_key, call_id, image_url, without_effort
from tui_agent.system.text import Json

_LONGEST_ID = 64
_SUMMARY = "reasoning.summary"


class ResponsesFormat(WireFormat):
    path = "/responses"
    list_field = "input"

    def origin_of(self, provider: str, model: str) -> str:
        return f"responses {provider} {model}"

    def fields(self, request: Request, profile: Profile) -> Json:
        fields: Json = {"model": request.model, "max_output_tokens": profile.max_output, "stream": True, "store": False}
        fields |= {"include": ["reasoning.encrypted_content"], "prompt_cache_key": cache_key(request)}
        if request.system:
            fields["instructions"] = request.system
        if request.tools:  # a strict one could have no optional argument
            fields["tools"] = [{"type": "function", **function_of(tool), "strict": False} for tool in request.tools]
        reasoning = {} if _SUMMARY in profile.refused else {"summary": "auto"}
        reasoning |= {"effort": request.effort} if request.effort and request.effort in profile.efforts else {}
        return fields | ({"reasoning": reasoning} if reasoning else {})

    def items(self, message: Json, before: list[Json], profile: Profile, is_last: bool) -> Iterator[Json]:
        blocks = message["content"]
        if message["role"] == "assistant":
            for _, of_one_response in itertools.groupby(blocks, lambda block: self.own_replay(block).get("response")):
                yield from self._output(list(of_one_response))
            return
        for result in (block for block in blocks if block["type"] == "tool_result"):
            content, sent_id = result["content"], call_id(result["tool_use_id"], _LONGEST_ID)
            output = content if isinstance(content, str) else list(map(_part, content))
            yield {"type": "function_call_output", "call_id": sent_id, "output": output}
        if rest := [_part(block) for block in blocks if block["type"] != "tool_result"]:
            yield {"type": "message", "role": "user", "content": rest}

    def _output(self, blocks: list[Json]) -> Iterator[Json]:
        """The server refuses reasoning without the item after it, and that item's id without the reasoning.

        So a response goes back exactly if it is whole from its start, and else with neither.
        """
        replays = list(map(self.own_replay, blocks))
        is_exact = [replay.get("place") for replay in replays] == list(range(len(blocks))) and blocks[-1][
            "type"
        ] != "thinking"
        is_exact = is_exact and all(_can_be_replayed(replay["item"]) for replay in replays)
        for block, replay in zip(blocks, replays, strict=True):
            item = replay["item"] if is_exact else {}
            if block["type"] == "tool_use":
                fields = {"call_id": call_id(block["id"], _LONGEST_ID), "name": block["name"][:64]}
                yield {"type": "function_call", **item, **fields, "arguments": _arguments(block, item)}
            elif is_exact:
                yield item
            elif block["type"] == "text":
                phase = {"phase": replay["item"]["phase"]} if replay.get("item", {}).get("phase") else {}
                yield {"type": "message", "role": "assistant", "content": block["text"], **phase}

    def decoder(self, feed: Feed) -> ResponsesDecoder:
        return ResponsesDecoder(feed, self.origin)

    def without_refused(self, profile: Profile, complaint: str) -> Profile:
        if "effort" in complaint and profile.efforts:
            return without_effort(profile, complaint)
        patterns = {
            _SUMMARY: r"summar",
            "include": r"(?i)\binclude\b|encrypted content is not supported",
            "prompt_cache_key": "prompt_cache_key",
            "reasoning": r"""parameter.{0,20}\breasoning['"`]""",
        }
        return profile._replace(
            refused=profile.refused.union(name for name in patterns if re.search(patterns[name], complaint))
        )


def _can_be_replayed(item: Json) -> bool:
    """Reasoning that is only an id would have to be looked up on the server."""
    return item.get("type") != "reasoning" or bool(item.get("encrypted_content") or item.get("content"))


def _arguments(call: Json, item: Json) -> str:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if json.loads(item.get("arguments", "")) == call["input"]:  # else it was broken, or a compaction has cut it
            return str(item["arguments"])
    return encode(call["input"]).decode()


def _part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": image_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}
