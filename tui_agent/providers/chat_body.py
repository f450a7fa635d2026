"""OpenAI's Chat Completions as a wire format: its requests."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tui_agent.engine.history.messages import calls_of, encode, images_in, text_block, text_of
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile, is_claude
from tui_agent.providers.chat_stream import REASONING_FIELDS, ChatDecoder
from tui_agent.providers.wire_format import (
    Feed,
    WireFormat,
    cache_key,
    call_id,
    image_url,
    strict_schema,
    without_effort,
)
from tui_agent.system.text import Json

_OPTIONAL = ("stream_options", "cache_control", "prompt_cache_key", "enable_thinking", "thinking", "extra_content")
_OTHER_LIMIT = "the usual output field"  # in a profile's `refused`, like the next
_NO_REASONING = "a reply without its reasoning"


class ChatFormat(WireFormat):
    path = "/chat/completions"

    def origin_of(self, provider: str, model: str) -> str:
        return f"chat {provider} {model}"

    def opening(self, request: Request) -> list[Json]:
        return [{"role": "system", "content": request.system}] if request.system else []

    def fields(self, request: Request, profile: Profile) -> Json:
        dialect = self.dialect
        limit = "max_completion_tokens" if _OTHER_LIMIT in profile.refused else dialect.output_field
        fields: Json = {"model": request.model, limit: profile.max_output, "stream": True}
        fields["stream_options"] = {"include_usage": True}
        if request.tools:
            fields["tools"] = [{"type": "function", "function": function_of(tool)} for tool in request.tools]
        if request.effort in profile.efforts:
            fields |= dialect.thinking_switch
            if dialect.effort_field:
                effort = request.effort
                fields[dialect.effort_field] = {"effort": effort} if dialect.effort_field == "reasoning" else effort
        if dialect.must_be_asked_to_think:
            fields["thinking"] = {"type": "adaptive"}
        if dialect.takes_cache_marker and is_claude(request.model):
            fields["cache_control"] = {"type": "ephemeral"}
        if dialect.takes_cache_key:
            fields["prompt_cache_key"] = cache_key(request)
        return fields

    def items(self, message: Json, before: list[Json], profile: Profile, is_last: bool) -> Iterator[Json]:
        blocks = message["content"]
        if message["role"] == "assistant":
            yield self._reply(blocks, profile)
            return
        ids, rest = {call["id"]: self._id_of(call) for call in calls_of(before)}, []
        for block in blocks:
            if block["type"] != "tool_result":
                rest.append(block)
                continue
            content, sent_id = block["content"], ids[block["tool_use_id"]]
            yield {"role": "tool", "tool_call_id": sent_id, "content": result_text(block)}
            if not isinstance(content, str) and (images := list(images_in(content))):  # a tool message holds only text
                rest += [text_block(f"[From the call {sent_id}:]"), *images]
        if any(block["type"] == "image" for block in rest):
            yield {"role": "user", "content": list(map(_part, rest))}
        elif rest:
            yield {"role": "user", "content": text_of(rest)}

    def _reply(self, blocks: list[Json], profile: Profile) -> Json:
        calls = calls_of(blocks)
        reply: Json = {"role": "assistant", "content": text_of(blocks) or (None if calls else "(no text)")}
        if self.dialect.needs_reasoning or _NO_REASONING in profile.refused:
            reply["reasoning_content"] = ""
        for block in blocks:
            if block["type"] == "thinking" and (replay := self.own_replay(block)):
                reply |= {replay["field"]: block["thinking"]} if replay.get("field") else {}
                reply |= {"reasoning_details": replay["details"]} if replay.get("details") else {}
        if calls:
            reply["tool_calls"] = [self._call(call, call is calls[0], profile) for call in calls]
        return {name: value for name, value in reply.items() if name not in profile.refused}

    def _call(self, call: Json, is_first: bool, profile: Profile) -> Json:
        function = {"name": call["name"][:64], "arguments": encode(call["input"]).decode()}
        extra = self.own_replay(call).get("extra_content")
        if not extra and is_first and (signature := self.dialect.stand_in_signature):
            extra = {"google": {"thought_signature": signature}}
        sent = {"id": self._id_of(call), "type": "function", "function": function}
        return sent | ({"extra_content": extra} if extra and "extra_content" not in profile.refused else {})

    def _id_of(self, call: Json) -> str:
        """Kimi wants its own back, such as `functions.bash:0`, unless we had to replace it as a repeat."""
        given = self.own_replay(call).get("id", "")
        if given and len(given) <= self.dialect.longest_id and re.sub(r"[^\w-]", "_", given, flags=re.A) == call["id"]:
            return str(given)
        return call_id(call["id"], self.dialect.longest_id, self.dialect.has_fixed_ids)

    def decoder(self, feed: Feed) -> ChatDecoder:
        return ChatDecoder(feed, self.origin)

    def without_refused(self, profile: Profile, complaint: str) -> Profile:
        if (
            re.search(r"reasoning[_. ]effort|\beffort\b|enable_thinking|support thinking", complaint)
            and profile.efforts
        ):
            return without_effort(profile, complaint)
        if "reasoning_content" in complaint and re.search(r"(?i)missing|must be passed|required", complaint):
            named = [_NO_REASONING]
        elif re.search(r"(?i)(?:use|instead).*max_completion_tokens", complaint):
            named = [_OTHER_LIMIT]
        else:
            named = [
                name
                for name in (*_OPTIONAL, *REASONING_FIELDS, "reasoning_details")
                if re.search(rf"\b{name}\b", complaint)
            ]
        return profile._replace(refused=profile.refused.union(named))


def function_of(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "parameters": strict_schema(tool["input_schema"])}


def result_text(result: Json) -> str:
    content = result["content"]
    return content if isinstance(content, str) else text_of(content)


def _part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": image_url(block)}}
    return text_block(block["text"])
