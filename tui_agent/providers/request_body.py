"""Builds the body of a Messages API request."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from tui_agent.engine.history.messages import History, encode, text_block
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile
from tui_agent.system.text import Json

_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKING_BUDGET = 10_000
_SMALLEST_BUDGET = 1024


class RequestEncoder:
    """Only the newest message is encoded anew, so the cost of a step does not grow with the history."""

    def __init__(self) -> None:
        self._encoded: WeakKeyDictionary[History, list[bytes]] = WeakKeyDictionary()

    def encode(self, request: Request, profile: Profile) -> bytes:
        messages, earlier = request.history.for_request(), self._encoded.setdefault(request.history, [])
        earlier.extend(map(encode, messages[len(earlier) : -1]))
        return _body(request, profile, earlier, messages[-1])


def _body(request: Request, profile: Profile, earlier: list[bytes], last: Json) -> bytes:
    fields: Json = {"model": request.model, "max_tokens": profile.max_output, "stream": True}
    if request.system:
        fields["system"] = [{**text_block(request.system), **_CACHED}] if profile.caching else request.system
    if request.tools:
        eager = {"eager_input_streaming": True} if profile.eager_tools else {}
        fields["tools"] = [{**tool, **eager} for tool in request.tools]
    if thinking := _thinking(profile):
        fields["thinking"] = thinking
    if request.effort in profile.efforts:
        fields["output_config"] = {"effort": request.effort}
    if profile.caching:
        last = {**last, "content": [*last["content"][:-1], {**last["content"][-1], **_CACHED}]}
    return b'%s,"messages":[%s]}' % (encode(fields)[:-1], b",".join([*earlier, encode(last)]))


def _thinking(profile: Profile) -> Json | None:
    match profile.thinking:
        case "summarized":
            return {"type": "adaptive", "display": "summarized"}
        case "adaptive":
            return {"type": "adaptive"}
        case "budget" if profile.max_output >= 2 * _SMALLEST_BUDGET:
            return {"type": "enabled", "budget_tokens": min(_THINKING_BUDGET, profile.max_output // 2)}
    return None
