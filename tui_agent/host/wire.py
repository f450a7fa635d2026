"""What passes between a host and a screen: a line of JSON for each message.

The host speaks first: `{"version": …}` and then a Welcome or a Failure. That first line never changes its form.
"""

from __future__ import annotations

import functools
import json
import zlib
from pathlib import Path
from typing import Any, Literal

from tui_agent import __version__, errors
from tui_agent.errors import UserError
from tui_agent.host.spec import HostSpec
from tui_agent.protocol.events import Event
from tui_agent.protocol.message import Message, to_json
from tui_agent.protocol.requests import R, Request
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Preferences

MAX_LINE = 1 << 30  # bytes
# A visitor only asks. A screen that has switched to another session is "away": it lets this one go on.
Role = Literal["visitor", "screen", "away"]
_ERRORS = (errors.MissingCredential, errors.BadKey, errors.SessionInUse, errors.Disconnected)


class HostRequest(Request[R]):
    pass


class SetRole(HostRequest[None]):
    role: Role


class Detach(HostRequest[None]):
    """The turn may finish after this screen has gone, whatever on_hangup says."""

    wakes: bool  # and tasks and schedules may start more


class Release(HostRequest[None]):
    """Closes the session and keeps its tasks, unless it has a screen or a turn."""


class Call(Message):
    id: int
    request: dict[str, Any]


class Abort(Message):
    id: int


class Welcome(Message):
    """Sent again whenever the history is replaced."""

    preferences: Preferences
    status: Status
    spec: HostSpec


class Events(Message):
    events: tuple[Event, ...]


class Result(Message):
    id: int
    value: Any


class Failure(Message):
    id: int
    kind: str
    text: str

    def error(self) -> UserError:
        return next((kind for kind in _ERRORS if kind.__name__ == self.kind), UserError)(self.text)


class Closed(Message):
    """On purpose. A connection that ends without it has lost its host."""

    reason: str


FromScreen = Call | Abort
FromHost = Welcome | Events | Result | Failure | Closed


def line(message: Message) -> bytes:
    return to_json(message).encode() + b"\n"


def failure(call_id: int, error: BaseException) -> Failure:
    if isinstance(error, UserError | OSError):
        return Failure(call_id, type(error).__name__, str(error))
    from tui_agent.system.log import describe_bug

    return Failure(call_id, "", f"That hit a bug in tui-agent: {describe_bug(error, 'the host')}")


@functools.cache
def version() -> str:
    """A clone that was updated keeps its version number, so the files that define the messages count too."""
    package = Path(__file__).parents[1]
    files = [*sorted(package.glob("protocol/*.py")), package / "host/wire.py", package / "settings/values.py"]
    return f"{__version__}+{zlib.crc32(b''.join(path.read_bytes() for path in files if path.exists())):08x}"


def greeting() -> bytes:
    return json.dumps({"version": version()}).encode() + b"\n"
