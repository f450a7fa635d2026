"""The replies that are more than a plain value."""

from tui_agent.protocol.events import Event
from tui_agent.protocol.message import Message
from tui_agent.protocol.values import FileChange


class HistoryPage(Message):
    events: tuple[Event, ...]
    next: int | None  # where the next page starts; None after the last


class TurnInfo(Message):
    id: str
    prompt: str
    changed_files: bool


class RestorePreview(Message):
    """What an undo or a redo would do."""

    files: tuple[FileChange, ...] = ()
    diff: str = ""
    left_out: str = ""  # a sentence on what no checkpoint covers
    warnings: tuple[str, ...] = ()  # on changes that stay
    only_a_revert: bool = False  # the redo brings back what a review reverted, and does nothing else


class ContextUsage(Message):
    used: int  # tokens
    window: int
    compacts_at: float  # this share of the window
    shares: tuple[tuple[str, float], ...]  # of each kind of content, largest first
