"""Everything that happens in a session. Those in RECORDS are journalled, and replaying them rebuilds it."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tui_agent.protocol.values import HookEvent, HookResult, Mode, Outcome, TaskInfo
from tui_agent.system.text import Json

TurnOutcome = Literal["completed", "cancelled", "provider_timeout", "provider_error", "limit", "blocked", "crashed"]


class Prepared(NamedTuple):
    """The system prompt and tools, which stay fixed so that the prompt cache holds."""

    system: str
    tools: list[Json]


class Queued(NamedTuple):
    id: str
    text: str  # as typed
    kind: Literal["message", "shell", "compact"] = "message"
    expanded: str = ""  # what the model reads instead, for a custom command
    attachments: Sequence[Json] = ()


class Dequeued(NamedTuple):
    id: str


class TurnStarted(NamedTuple):
    id: str


class UserMessage(NamedTuple):
    id: str  # of its Queued
    text: str
    blocks: list[Json]


class Note(NamedTuple):
    """Text that only the model reads. A key marks what must be said once."""

    text: str
    key: str = ""


class PartialText(NamedTuple):
    """Streamed text, saved in case the process dies before the reply is whole."""

    text: str


class AssistantMessage(NamedTuple):
    message: Json  # as the Messages API gives it
    interrupted: bool = False


class Spent(NamedTuple):
    model: str
    usage: Json
    dollars: float | None


class Retrying(NamedTuple):
    """The reply so far is void."""

    reason: str
    attempt: int
    attempts: int
    delay: float


class ToolStarted(NamedTuple):
    id: str
    name: str
    target: str


class ToolFinished(NamedTuple):
    id: str
    name: str
    target: str
    outcome: Outcome
    text: str
    summary: str = ""
    diff: str = ""
    images: Sequence[Json] = ()


class TurnEnded(NamedTuple):
    outcome: TurnOutcome
    detail: str = ""


class Compacted(NamedTuple):
    messages: list[Json]  # the whole new history
    summary: str
    tokens_before: int


class Stripped(NamedTuple):
    """Blocks of this type leave the history, because the server refuses them."""

    block_type: Literal["thinking", "image"]
    keep: int = 0  # the latest images


class Refused(NamedTuple):
    """The model declined, so the turn leaves its history: sent again, it would be declined again."""


class Notice(NamedTuple):
    text: str
    level: Literal["info", "warning", "error"] = "info"


class Chosen(NamedTuple):
    """The user changed a setting for this session."""

    mode: Mode | None = None
    model: str | None = None
    effort: str | None = None
    sandbox: bool | None = None


class Limits(NamedTuple):
    """What a resume must not widen."""

    endpoint: str
    env_file: str
    model: str
    denied: Sequence[str]  # the rules that flags gave


class Granted(NamedTuple):
    rule: str
    revoked: bool = False


class FileSeen(NamedTuple):
    path: str
    digest: str
    whole: bool = True


class Checkpoint(NamedTuple):
    """Opens a span of the latest turn, or closes the one that is open."""

    snapshot: str
    closes: bool = False
    yours: Sequence[str] = ()
    doubtful: Sequence[str] = ()


class Restoring(NamedTuple):
    """An undo, or without a turn a redo, is about to take the files from one snapshot to the other."""

    before: str
    after: str
    turn: str
    conversation: bool


class Rewound(NamedTuple):
    turn: str
    conversation: bool
    files: Sequence[str] = ()  # the span of the restore, if files were restored


class Redone(NamedTuple):
    files: Sequence[str] = ()


class TodosSet(NamedTuple):
    todos: list[Json]


class Scheduled(NamedTuple):
    id: str
    when: str
    text: str
    latest: str = ""  # the prompt or task of its latest run


class JobStarted(NamedTuple):
    id: str


class Dismissed(NamedTuple):
    """A task's or job's panel is gone, or a schedule is ended."""

    id: str


class Nested(NamedTuple):
    """An event of the subagent that the call `parent` runs."""

    parent: str
    event: "Event"


class Streamed(NamedTuple):
    """One event of the model's stream, and the text that it added to the reply, if any."""

    raw: Json
    kind: Literal["", "text", "thinking", "call"] = ""
    text: str = ""


class Activity(NamedTuple):
    """What the turn is waiting for."""

    text: str


class Card(NamedTuple):
    """A question for the user."""

    id: str
    kind: Literal["approval", "plan", "question"]
    title: str
    body: str
    diff: str = ""
    reason: str = ""
    warning: str = ""
    grants: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    call_id: str = ""


class CardClosed(NamedTuple):
    id: str


class Returned(NamedTuple):
    """Text that goes back to the input."""

    text: str


class TaskChanged(NamedTuple):
    task: TaskInfo


class HookRan(NamedTuple):
    event: HookEvent
    tool: str
    result: HookResult


Event = (
    Prepared
    | Queued
    | Dequeued
    | TurnStarted
    | UserMessage
    | Note
    | PartialText
    | AssistantMessage
    | Spent
    | Retrying
    | ToolStarted
    | ToolFinished
    | TurnEnded
    | Compacted
    | Stripped
    | Refused
    | Notice
    | Chosen
    | Limits
    | Granted
    | FileSeen
    | Checkpoint
    | Restoring
    | Rewound
    | Redone
    | TodosSet
    | Scheduled
    | JobStarted
    | Dismissed
    | Nested
    | Streamed
    | Activity
    | Card
    | CardClosed
    | Returned
    | TaskChanged
    | HookRan
)
Emit = Callable[[Event], None]

# These names and the fields above are the journal's format: add to them, never rename.
RECORDS: dict[str, type[Event]] = {
    "prepared": Prepared,
    "queued": Queued,
    "dequeued": Dequeued,
    "turn_started": TurnStarted,
    "user": UserMessage,
    "note": Note,
    "partial_text": PartialText,
    "assistant": AssistantMessage,
    "spent": Spent,
    "retrying": Retrying,
    "tool_started": ToolStarted,
    "tool_finished": ToolFinished,
    "turn_ended": TurnEnded,
    "compacted": Compacted,
    "stripped": Stripped,
    "refused": Refused,
    "notice": Notice,
    "chosen": Chosen,
    "limits": Limits,
    "granted": Granted,
    "file_seen": FileSeen,
    "checkpoint": Checkpoint,
    "restoring": Restoring,
    "rewound": Rewound,
    "redone": Redone,
    "todos": TodosSet,
    "scheduled": Scheduled,
    "job_started": JobStarted,
    "dismissed": Dismissed,
}
RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}


def is_record(event: Event) -> bool:
    return type(event.event if isinstance(event, Nested) else event) in RECORD_NAMES
