"""A snapshot of a session: all that a front end shows apart from the history."""

from typing import Any, Literal, Self

from msgspec import field

from tui_agent.protocol.message import Message
from tui_agent.protocol.values import Mode, SessionStatus, TaskInfo

INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
USAGE_FIELDS = (*INPUT_FIELDS, "output_tokens")


class Usage(Message):
    requests: int = 0
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = 0.0  # None once any part has no known price

    @property
    def tokens(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in USAGE_FIELDS}

    def __add__(self, other: Self) -> Self:
        return type(self)(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            cache_creation_input_tokens=self.cache_creation_input_tokens + other.cache_creation_input_tokens,
            cache_read_input_tokens=self.cache_read_input_tokens + other.cache_read_input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            dollars=None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
        )


class Card(Message):
    """A question for the user."""

    id: str
    kind: Literal["approval", "plan", "question"]
    title: str
    body: str
    diff: str = ""
    reason: str = ""
    warning: str = ""
    grants: tuple[str, ...] = ()  # the rules that "always" would add
    choices: tuple[str, ...] = ()
    call_id: str = ""
    tool: str = ""  # with `arguments`, the call under Claude Code's names, for a program that answers
    arguments: dict[str, Any] = field(default_factory=dict)
    language: str = ""  # of the body
    offers_sandbox: bool = False  # the command would pass in the sandbox, which works here and is off
    grants_last: bool = True  # false if they name a task, whose id means another in the next session

    @property
    def offers_saving(self) -> bool:
        return bool(self.grants) and self.grants_last


class Todo(Message):
    content: str
    status: Literal["pending", "in_progress", "completed"]


class Schedule(Message):
    id: str
    when: str
    text: str
    due: float | None  # seconds since the epoch


class Status(Message):
    mode: Mode
    model: str
    sandbox: bool
    effort: str | None = None
    provider: str = ""
    session_id: str = ""  # empty until a session is open
    name: str = ""  # that the user gave it
    screens: int = 0  # that show it
    saved: bool = False  # it has a journal, so it can be resumed
    save_failed: bool = False  # the journal lacks records, as on a full disk
    busy: bool = False  # a turn runs
    has_turns: bool = False
    context_tokens: int = 0
    dollars: float | None = 0.0
    edits_unasked: bool = False  # by the mode, a grant or a rule
    card: Card | None = None
    queue: tuple[str, ...] = ()
    todos: tuple[Todo, ...] = ()
    tasks: tuple[TaskInfo, ...] = ()
    jobs: tuple[str, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    dismissed: frozenset[str] = frozenset()  # tasks and jobs whose panels are hidden
    folded: frozenset[str] = frozenset()  # ended tasks that need no more attention

    @property
    def state(self) -> SessionStatus:
        is_waiting = self.card or any(task.waiting == "password" for task in self.tasks)
        return "waiting" if is_waiting else "working" if self.is_at_work else "idle"

    @property
    def is_at_work(self) -> bool:
        """Closing the session now would cut something short that cannot go on without it."""
        return bool(self.busy or self.card or any(task.is_agent for task in self.running_tasks))

    @property
    def running_tasks(self) -> list[TaskInfo]:
        return [task for task in self.tasks if task.is_alive]
