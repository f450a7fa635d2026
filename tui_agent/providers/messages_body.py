"""Anthropic's Messages API as a wire format. The history is in its form already."""

from __future__ import annotations

from collections.abc import Iterator

from tui_agent.engine.history.messages import REPLAY, THINKING, text_block
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile, is_claude
from tui_agent.providers.wire_format import Feed, WireFormat, call_id, strict_schema
from tui_agent.system.text import Json

_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKING_BUDGET = 10_000
_SMALLEST_BUDGET = 1024
_LONGEST_ID = 64


class MessagesFormat(WireFormat):
    path = "/v1/messages"

    def origin_of(self, provider: str, model: str) -> str:
        return f"messages {'claude' if is_claude(model) else model}"  # Claude models take each other's thinking

    def fields(self, request: Request, profile: Profile) -> Json:
        fields: Json = {"model": request.model, "max_tokens": profile.max_output, "stream": True}
        if request.system:
            fields["system"] = [{**text_block(request.system), **_CACHED}] if profile.caching else request.system
        if request.tools:
            eager = {"eager_input_streaming": True} if profile.eager_tools else {}
            tools = request.tools if is_claude(request.model) else strict_schema(request.tools)
            fields["tools"] = [{**tool, **eager} for tool in tools]
        if thinking := _thinking(profile):
            fields["thinking"] = thinking
        if request.effort in profile.efforts:
            fields["output_config"] = {"effort": request.effort}
        return fields

    def items(self, message: Json, before: list[Json], profile: Profile, is_last: bool) -> Iterator[Json]:
        """Thinking with no tag is from the first release, which spoke only this format."""
        kept = (
            each
            for each in message["content"]
            if each["type"] not in THINKING or REPLAY not in each or self.own_replay(each)
        )
        content = list(map(_sendable, kept))
        if is_last and profile.caching:
            content[-1] = {**content[-1], **_CACHED}
        yield {**message, "content": content}

    def decoder(self, feed: Feed) -> _Decoder:
        return _Decoder(feed)

    def without_refused(self, profile: Profile, complaint: str) -> Profile:
        if "cache_control" in complaint:
            return profile._replace(caching=False)
        if "output_config" in complaint or "effort" in complaint:
            return profile._replace(efforts=())
        return profile._replace(thinking="") if "thinking" in complaint else profile


class _Decoder:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def feed_whole(self, body: Json) -> bool:
        for event in (
            ({"type": "message_start", "message": body}, {"type": "message_stop"}) if "content" in body else ()
        ):
            self.feed(event)
        return "content" in body


def _sendable(block: Json) -> Json:
    id_field = {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"])
    fitting = {id_field: call_id(block[id_field], _LONGEST_ID)} if id_field else {}
    return {name: value for name, value in block.items() if name != REPLAY} | fitting


def _thinking(profile: Profile) -> Json | None:
    match profile.thinking:
        case "summarized":
            return {"type": "adaptive", "display": "summarized"}
        case "adaptive":
            return {"type": "adaptive"}
        case "budget" if profile.max_output >= 2 * _SMALLEST_BUDGET:
            return {"type": "enabled", "budget_tokens": min(_THINKING_BUDGET, profile.max_output // 2)}
    return None
