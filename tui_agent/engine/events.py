"""Everything that happens in a session. Those in RECORDS are journalled, and replaying them rebuilds it."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import field

from tui_agent.protocol import events as shown
from tui_agent.protocol.message import Message
from tui_agent.protocol.values import Mode, Outcome, TaskStatus, TurnOutcome
from tui_agent.system.text import Json

# These change no state and are not stored, so they reach front ends as they are.
Activity = shown.Activity
CardClosed = shown.CardClosed
CardOpened = shown.CardOpened
DraftRestored = shown.DraftRestored
HookRan = shown.HookRan
StructuredAnswer = shown.StructuredAnswer
ReplyDelta = shown.ReplyDelta
TaskChanged = shown.TaskChanged
WireEvent = shown.WireEvent


class SystemPrepared(Message):
    """The system prompt and tools, which stay fixed so that the prompt cache holds."""

    system: str
    tools: list[Json]
    facts: dict[str, str] = field(default_factory=dict)  # by topic, what `system` says of the run


class PromptQueued(Message):
    id: str
    text: str  # as typed
    kind: Literal["message", "shell", "compact"] = "message"
    expanded: str = ""  # what the model reads instead, for a custom command
    attachments: Sequence[Json] = ()
    attached: Sequence[str] = ()  # their names
    dropped: Sequence[str] = ()  # mentioned paths that need no approval
    typed: str = ""  # the text without its long pastes


class PromptDequeued(Message):
    id: str


class TurnStarted(Message):
    id: str


class UserMessage(Message):
    id: str  # of its PromptQueued
    text: str
    blocks: list[Json]
    attached: Sequence[str] = ()  # the names of the files among them


class Note(Message):
    """Text that only the model reads. A key marks what must be said once."""

    text: str
    key: str = ""
    facts: dict[str, str] = field(default_factory=dict)  # by topic, what the text says of the run


class PartialText(Message):
    """Streamed text, saved in case the process dies before the reply is whole."""

    text: str


class AssistantMessage(Message):
    message: Json  # with content blocks, as in history/messages.py
    interrupted: bool = False


class UsageRecorded(Message):
    model: str
    usage: Json
    dollars: float | None


class Retrying(Message):
    """The reply so far is void."""

    reason: str
    attempt: int
    attempts: int
    delay: float


class ToolStarted(Message):
    id: str
    name: str
    target: str


class ToolFinished(Message):
    """Most fields are those of its ToolResult."""

    id: str
    name: str
    target: str
    outcome: Outcome
    text: str
    summary: str = ""
    diff: str = ""
    images: Sequence[Json] = ()
    task: str = ""
    pinned: bool = False
    denial: str = ""
    needs_rule: bool = False
    secret_diff: bool = False
    remark: str = ""


class TurnEnded(Message):
    outcome: TurnOutcome
    detail: str = ""
    seconds: float | None = None
    dollars: float | None = None


class Compacted(Message):
    messages: list[Json]  # the whole new history
    summary: str
    tokens_before: int
    manual: bool = False


class BlocksStripped(Message):
    """Blocks of this type leave the history, because the server refuses them."""

    block_type: Literal["thinking", "image"]
    keep: int = 0  # the latest images


class TurnRefused(Message):
    """The model declined, so the turn leaves its history: sent again, it would be declined again."""


class Notice(Message):
    text: str
    level: shown.Level = "info"


class SettingsChanged(Message):
    """By the user, for this session."""

    mode: Mode | None = None
    model: str | None = None
    effort: str | None = None
    sandbox: bool | None = None


class LimitsSet(Message):
    """What a resume must not widen."""

    endpoint: str
    env_file: str
    model: str
    denied: Sequence[str]  # the rules that flags gave
    mode: Mode | None = None
    provider: str = "anthropic"


class RuleGranted(Message):
    rule: str
    revoked: bool = False


class Renamed(Message):
    name: str


class FolderAdded(Message):
    path: str


class FileSeen(Message):
    path: str
    digest: str
    whole: bool = True


class Checkpoint(Message):
    """Opens a span of the latest turn, or closes the one that is open."""

    snapshot: str
    closes: bool = False
    yours: Sequence[str] = ()
    doubtful: Sequence[str] = ()


class RestoreStarted(Message):
    """An undo, a revert, or with neither a redo, is about to take the files from one snapshot to the other."""

    before: str
    after: str
    turn: str
    conversation: bool
    reverts: str = ""
    since: str = ""


class Reverted(Message):
    """The user took back a change in a review."""

    what: str
    note: str  # for the model
    files: Sequence[str]  # the span of the restore; empty if it failed
    since: str = ""  # the first turn of the review; empty if it showed all uncommitted work


class Rewound(Message):
    turn: str
    conversation: bool
    files: Sequence[str] = ()  # the span of the restore, if files were restored


class Redone(Message):
    files: Sequence[str] = ()


class TodosSet(Message):
    todos: list[Json]


class ScheduleSet(Message):
    id: str
    when: str
    text: str
    latest: str = ""  # the prompt or task of its latest run


class ScheduleDue(Message):
    """The time of a schedule's next run is known."""

    id: str


class TasksUpdated(Message):
    """Something other than a start or an end, such as a terminal that now waits for input."""


class TaskEnded(Message):
    id: str
    name: str
    status: TaskStatus
    exit_code: int | None
    reason: str
    seconds: float
    left_running: bool = False


class TaskSeen(Message):
    """Its failure needs no more attention."""

    id: str


class JobStarted(Message):
    id: str


class PanelDismissed(Message):
    """A task's or job's panel is gone, or a schedule is ended."""

    id: str


class SubagentEvent(Message):
    """An event of the subagent that the call `parent` runs."""

    parent: str
    event: "Event"


Event = Message
Emit = Callable[[Event], None]

# These names and the fields above are the journal's format, which a test pins: add to them, never rename.
RECORDS: dict[str, type[Event]] = {
    "prepared": SystemPrepared,
    "queued": PromptQueued,
    "dequeued": PromptDequeued,
    "turn_started": TurnStarted,
    "user": UserMessage,
    "note": Note,
    "partial_text": PartialText,
    "assistant": AssistantMessage,
    "spent": UsageRecorded,
    "retrying": Retrying,
    "tool_started": ToolStarted,
    "tool_finished": ToolFinished,
    "turn_ended": TurnEnded,
    "compacted": Compacted,
    "stripped": BlocksStripped,
    "refused": TurnRefused,
    "notice": Notice,
    "chosen": SettingsChanged,
    "limits": LimitsSet,
    "granted": RuleGranted,
    "folder_added": FolderAdded,
    "renamed": Renamed,
    "file_seen": FileSeen,
    "checkpoint": Checkpoint,
    "restoring": RestoreStarted,
    "rewound": Rewound,
    "reverted": Reverted,
    "redone": Redone,
    "todos": TodosSet,
    "scheduled": ScheduleSet,
    "task_ended": TaskEnded,
    "task_seen": TaskSeen,
    "job_started": JobStarted,
    "dismissed": PanelDismissed,
}
RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}


def is_record(event: Event) -> bool:
    return type(event.event if isinstance(event, SubagentEvent) else event) in RECORD_NAMES
