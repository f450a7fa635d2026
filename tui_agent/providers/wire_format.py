"""What a wire format provides. The history has one form, and each format translates at the edge."""

from __future__ import annotations

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from tui_agent.engine.history.messages import REPLAY, History, encode, without
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile
from tui_agent.providers.dialects import Dialect
from tui_agent.system.text import Json

Feed = Callable[[Json], None]  # takes the Messages API's stream events, and those below
AMEND = "amend"  # {"index", "fields"}: sets fields of a block that has begun
IMAGES = "images"  # among what a server has refused
NOTICE = "notice"  # {"text"}: for the user


class Decoder(Protocol):
    """Turns one reply's events into the Messages API's."""

    def feed(self, event: Json) -> None: ...

    def feed_whole(self, body: Json) -> bool:
        """For a server that does not stream. False if it is no reply."""


class WireFormat(ABC):
    """For one model. Only the newest message is encoded anew, so the cost of a step does not grow with the history."""

    path: str
    list_field = "messages"

    def __init__(self, provider: str, model: str, dialect: Dialect) -> None:
        self.dialect = dialect
        self.origin = self.origin_of(provider, model)  # only reasoning that came from here is sent back
        self._encoded: WeakKeyDictionary[History, tuple[Profile, list[bytes]]] = WeakKeyDictionary()

    def encode(self, request: Request, profile: Profile) -> bytes:
        messages = request.history.for_request()
        encoded_for, earlier = self._encoded.get(request.history, (profile, []))
        earlier = earlier if encoded_for.refused == profile.refused else []
        self._encoded[request.history] = profile, earlier

        def encoded(place: int) -> bytes:
            before = messages[place - 1]["content"] if place else []
            message = messages[place]
            if IMAGES in profile.refused:
                message = {**message, "content": without(message["content"], "image")}
            return encode(list(self.items(message, before, profile, place == len(messages) - 1)))[1:-1]

        earlier.extend(map(encoded, range(len(earlier), len(messages) - 1)))
        items = b",".join(filter(None, [encode(self.opening(request))[1:-1], *earlier, encoded(len(messages) - 1)]))
        fields = {name: value for name, value in self.fields(request, profile).items() if name not in profile.refused}
        return b'%s,"%s":[%s]}' % (encode(fields)[:-1], self.list_field.encode(), items)

    def own_replay(self, block: Json) -> Json:
        """What this model's server sent with the block, and wants back."""
        replay = block.get(REPLAY)
        return replay if isinstance(replay, dict) and replay.get("origin") == self.origin else {}

    def opening(self, request: Request) -> list[Json]:
        return []

    @abstractmethod
    def origin_of(self, provider: str, model: str) -> str: ...

    @abstractmethod
    def fields(self, request: Request, profile: Profile) -> Json: ...

    @abstractmethod
    def items(self, message: Json, before: list[Json], profile: Profile, is_last: bool) -> Iterator[Json]:
        """`before` are the blocks of the message before it."""

    @abstractmethod
    def decoder(self, feed: Feed) -> Decoder: ...

    @abstractmethod
    def without_refused(self, profile: Profile, complaint: str) -> Profile:
        """Gateways and look-alike servers take fewer parameters than the model's name promises."""


def without_effort(profile: Profile, complaint: str) -> Profile:
    """A server that refuses one level may list the others."""
    listed = re.split(r"(?i)supported values|must be one of|expected one of", complaint)[1:]
    efforts = tuple(level for level in profile.efforts if listed and re.search(rf"\b{level}\b", listed[0]))
    return profile._replace(efforts=() if efforts == profile.efforts else efforts)


def call_id(own: str, longest: int, is_fixed: bool = False) -> str:
    """An id that fits a server's limit, and is the same each time."""
    fits = re.fullmatch(rf"[A-Za-z0-9]{{{longest}}}", own) if is_fixed else len(own) <= longest
    return own if fits else hashlib.sha256(own.encode()).hexdigest()[: min(longest, 32)]


def cache_key(request: Request) -> str:
    first = request.history.messages[0]["content"][0]
    return hashlib.sha256(encode([request.system, first])).hexdigest()[:32]


def image_url(image: Json) -> str:
    source = image["source"]
    return str(source.get("url") or f"data:{source['media_type']};base64,{source['data']}")


def strict_schema(schema: Any) -> Any:
    """Kimi refuses an `enum` without a `type`, and OpenAI an object without `properties`. MCP servers send both."""
    if isinstance(schema, list):
        return list(map(strict_schema, schema))
    if not isinstance(schema, dict):
        return schema
    fixed = {
        name: value if name in ("default", "const", "enum") else strict_schema(value) for name, value in schema.items()
    }
    if isinstance(values := schema.get("enum"), list) and all(isinstance(value, str) for value in values):
        fixed.setdefault("type", "string")
    return {"properties": {}, **fixed} if schema.get("type") == "object" else fixed


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def is_count(value: Any) -> bool:
    """A negative count would lower the cost, and a huge one cannot be priced."""
    return isinstance(value, int | float) and 0 <= value < 10**12


def as_objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def usage_from(total_input: Any, details: Any, output: Any, total: Any) -> Json:
    """OpenAI's formats count cached tokens inside the input, and Gemini counts thinking only in the total."""
    cached, written = (as_object(details).get(name) for name in ("cached_tokens", "cache_write_tokens"))
    counts = (total_input, cached, written, output, total)
    if total_input is output is None or not all(each is None or is_count(each) for each in counts):
        return {}  # so the cost is unknown, not too low
    total_input, cached, written, output, total = (int(each or 0) for each in counts)
    return {
        "input_tokens": max(0, total_input - cached - written),
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written,
        "output_tokens": max(output, total - total_input),
    }
