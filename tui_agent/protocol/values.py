"""Plain values that every layer shares. Start-up imports this module, so it must stay light."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

ActionKind = Literal["read", "write", "command", "input", "fetch", "external", "internal"]
Category = Literal["execute", "read", "edit", "search", "fetch", "think", "switch_mode", "other"]
TurnOutcome = Literal["completed", "cancelled", "provider_timeout", "provider_error", "limit", "blocked", "crashed"]
Outcome = Literal["ok", "error", "denied", "cancelled", "timeout", "signal"]
Mode = Literal["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"]

NARROWEST_FIRST = ("plan", "dontAsk", "default", "acceptEdits", "bypassPermissions")
# The app's commands that win over the user's. Later ones give way, so that no upgrade takes a user's command away.
BUILT_IN_COMMANDS = frozenset(
    "help clear resume model effort diff undo rewind redo compact context cost permissions sandbox job every tasks mcp "  # noqa: SIM905
    "init find history editor copy export theme login quit".split()
)
EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Rule(NamedTuple):
    decision: Literal["allow", "ask", "deny"]
    text: str
    source: str  # "flag", "project", "user", "session", or the name of a Claude Code settings file
    base: str = ""  # where its paths start, if not at the project
    unclear_for: str = ""  # it cannot be honoured, so every call of this tool asks


TaskStatus = Literal["running", "completed", "failed", "stopped"]
Wake = Literal["never", "its own tasks", "any task"]  # when the end of a task starts a turn of the model
Waiting = Literal["", "input", "password"]


class TaskInfo(NamedTuple):
    id: str
    command: str
    status: TaskStatus
    started: float  # seconds since the epoch
    ended: float | None = None
    exit_code: int | None = None
    reason: str = ""  # what the exit code does not say: "timeout", "lost", "SIGKILL"
    log: str = ""  # path
    name: str = ""  # a few words from the model
    keep_running: bool = False  # it outlives a headless run
    folder: str = ""  # where it runs, if not in the project's top folder
    by_user: bool = False  # the user or a schedule started it, and not the model
    confined: bool = False
    is_agent: bool = False  # a subagent, whose `command` is its prompt
    tty: bool = False
    waiting: Waiting = ""  # what its terminal waits for
    full_screen: bool = False
    left_running: bool = False  # its shell has exited, and processes that it started go on

    @property
    def is_alive(self) -> bool:
        return self.status == "running" or self.left_running


class Span(NamedTuple):
    """Two snapshots of the project, between which the agent was at work."""

    before: str
    after: str  # empty if the app died first: who changed what since `before` is then unknown
    yours: Sequence[str] = ()  # the paths that the user changed meanwhile
    doubtful: Sequence[str] = ()  # and those that either may have


class FileChange(NamedTuple):
    path: str  # relative to the project, or absolute
    action: Literal["restore", "delete", "recreate"]
    changed_since: bool  # someone else changed it, or may have, so reverting could overwrite their work


class RevertPlan(NamedTuple):
    spans: tuple[Span, ...] = ()
    files: tuple[FileChange, ...] = ()
    diff: str = ""
    left_out: str = ""  # a sentence on what no checkpoint covers
    warnings: tuple[str, ...] = ()  # on changes that stay


class FileStat(NamedTuple):
    path: str
    added: int  # lines
    removed: int
    certain: bool = True  # if not, someone else may have changed it, and no lines are counted


class Hunk(NamedTuple):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    text: str  # the lines of a unified diff


class FileDiff(NamedTuple):
    path: str  # relative to the project, or absolute
    status: Literal["added", "deleted", "changed"]
    added: int = 0
    removed: int = 0
    hunks: tuple[Hunk, ...] = ()
    note: str = ""
    versions: tuple[str, ...] = ()  # what was compared, which a revert checks; empty if it cannot be reverted
    secret: bool = False  # its lines must not be quoted to the model


ReviewScope = Literal["turn", "session", "uncommitted"]


class Review(NamedTuple):
    files: tuple[FileDiff, ...] = ()
    notes: tuple[str, ...] = ()


class JobInfo(NamedTuple):
    id: str
    prompt: str
    status: TaskStatus
    started: float
    ended: float | None = None
    exit_code: int | None = None
    where: str = "local"
    step: str = ""  # its latest step, in one line
    denied: int = 0  # calls, once it has ended


HookEvent = Literal[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "PreCompact",
    "SubagentStop",
    "Stop",
    "SessionEnd",
]


class HookResult(NamedTuple):
    """What one hook command said."""

    command: str
    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    block: str = ""  # the reason, if it blocks; for PostToolUse and Stop, what the model must hear
    permission: Literal["", "allow", "ask"] = ""
    allows: tuple[str, ...] = ()  # rules, if it allows only the parts of a call that match them
    context: str = ""  # more for the model to read
    halt: str = ""  # the reason, if it ends the turn
    message: str = ""  # for the user: the hook failed, or had something to say


class ServerState(NamedTuple):
    name: str
    status: Literal["connecting", "connected", "failed"]
    detail: str = ""
    tools: tuple[str, ...] = ()


class CustomCommand(NamedTuple):
    name: str  # without the slash
    description: str
    hint: str = ""  # at its arguments


class Extension(NamedTuple):
    """A skill, a kind of subagent or a hook, as it is listed."""

    name: str
    about: str
    source: str


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str  # with the fix, if one is needed


class ProviderInfo(NamedTuple):
    name: str
    title: str
    base_url: str
    is_local: bool
    has_key: bool
    model: str  # to suggest


SessionStatus = Literal["working", "waiting", "idle", "closed"]


class SessionInfo(NamedTuple):
    id: str
    project: str
    updated: float
    title: str  # its first prompt
    preview: str  # its latest exchange, or the card that waits
    path: str
    name: str = ""  # that the user gave it
    status: SessionStatus = "closed"
    branch: str = ""
    step: str = ""  # the latest, in one line
    dollars: float | None = 0.0
    screens: int = 0  # that show it
    tasks: int = 0  # that are running, if it is live
    card_id: str = ""
    said: str = ""  # by both sides, in lower case, for a search

    @property
    def label(self) -> str:
        return self.name or self.title

    @property
    def asks_for_password(self) -> bool:
        return self.status == "waiting" and not self.card_id


class Verbs(NamedTuple):
    """How a call reads on the screen, in front of its subject."""

    plain: str = "Call"
    ongoing: str = "Calling"
    done: str = "Called"


class ToolSpec(NamedTuple):
    """What rules, hooks and front ends need to know of a tool."""

    name: str
    aliases: tuple[str, ...] = ()  # in Claude Code, the current one first
    kind: ActionKind = "external"  # "external": its effects are unknown; "internal": it touches only the session
    subject: str = ""  # the argument that says most about a call
    category: Category = "other"
    body: str = ""  # an argument that is shown in full, as Markdown
    covers: tuple[str, ...] = ()  # the other tools for which a rule about this one holds
    main_agent_only: bool = False
    verbs: Verbs = Verbs()


class Answer(NamedTuple):
    """To a card."""

    card_id: str
    # "project" is "always", saved in the project's settings. "sandbox" turns that on, and runs the command in it.
    choice: Literal["once", "always", "project", "sandbox", "no"]
    text: str = ""  # the reason for a no, or the reply to a question
    arguments: dict[str, Any] | None = None  # that the call runs with, in place of its own


class RunOptions(NamedTuple):
    """How one run differs from another, beyond its settings."""

    attended: bool = True  # someone is there to answer cards
    by_program: bool = False  # or else a program answers them, though it is no person to ask
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    max_turns: int | None = None  # model replies in one turn
    max_budget_usd: float | None = None  # since this process opened the session
    time_budget: float | None = None  # seconds, likewise; the front end stops the run, and the engine warns the model
    keep_tasks: bool = False  # all background tasks outlive a headless run
    starts_turns: bool = True  # a schedule, or a task that ends, may start a turn if someone is there
    answer_schema: str = ""  # the JSON Schema that the turn's answer must fit
    wire_messages: bool = False  # send whole messages as WireEvents too
    wire_stream: bool = False  # and each event of the model's stream


class Preferences(NamedTuple):
    """The settings that a front end needs, before any session is open."""

    project: str
    needs_credential: bool
    model: str
    mode: Mode
    sandbox: bool
    theme: str
    notify: str
    keys: Mapping[str, str]
    untrusted: tuple[str, ...]  # what the project asks for and has not been granted, a line each
    notices: tuple[str, ...]
    touring: bool

    @property
    def needs_setup(self) -> bool:
        return bool(self.untrusted or self.needs_credential or not self.model)
