"""What a host is started with."""

from typing import TYPE_CHECKING, NamedTuple

from tui_agent.protocol.values import Mode, Rule, RunOptions
from tui_agent.settings.values import Flags

if TYPE_CHECKING:
    from tui_agent.protocol.status import Status


class Choices(NamedTuple):
    """A session's settings as they stand, which beat the flags that it began with."""

    mode: Mode
    model: str
    provider: str
    effort: str | None
    sandbox: bool

    @classmethod
    def of(cls, status: "Status") -> "Choices":
        return cls(status.mode, status.model, status.provider, status.effort, status.sandbox)


class HostSpec(NamedTuple):
    project: str
    cwd: str  # where the paths in its flags start
    flags: Flags
    options: RunOptions
    session_id: str | None = None  # None: a new session
    dropped: tuple[Rule, ...] = ()  # rules from flags that the user has revoked
    choices: Choices | None = None
    opens: bool = True  # false: it serves only the set-up screen
