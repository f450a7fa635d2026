"""What the engine needs from other packages. They implement these, and wiring.py joins them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from tui_agent.engine.tool import Action, Tool, ToolResult
from tui_agent.protocol.values import (
    CustomCommand,
    Extension,
    FileDiff,
    FileStat,
    HookEvent,
    HookResult,
    Hunk,
    JobInfo,
    Mode,
    RevertPlan,
    Review,
    Rule,
    ServerState,
    Span,
    TaskInfo,
)
from tui_agent.system.text import Json


class Verdict(NamedTuple):
    decision: Literal["allow", "ask", "deny"]
    reason: str = ""  # a few words: "writes a file", "leaves the project"
    warning: str = ""  # for a destructive command, or one that kills by name
    grants: tuple[str, ...] = ()  # the rules that "always" would add; none if it must ask every time
    by_rule: bool = False  # an allow rule lets it pass, which counts as the user's approval
    edits: tuple[str, ...] = ()  # the files that a command may change only because undo will cover them
    once_only: bool = False  # it asks because of plan mode, so no rule, hook or sandbox can stand in for a person


class Policy(Protocol):
    rules: list[Rule]

    def judge(self, action: Action, mode: Mode, grants: Sequence[str] = (), confined: bool = False) -> Verdict: ...

    def forbids(self, tool: str) -> bool:
        """Whether a rule denies every call of the tool."""

    def is_temporary(self, path: str) -> bool:
        """Whether it lies in the sandbox's own temp folder."""

    def hidden(self, path: Path) -> bool:
        """Whether the file is secret, or under a deny or ask rule for reading."""


class Secrets(Protocol):
    def refresh(self) -> None:
        """Looks for them anew. Blocks, so call it in a thread."""

    def mask(self, text: str) -> str: ...

    def holds_mask(self, text: str) -> bool: ...


class Surroundings(Protocol):
    """What the model is told of the place where it works."""

    describe_sandbox: Callable[[], str]

    def extra_folders(self) -> list[str]: ...

    def other_sessions(self) -> int:
        """That are open in the same folder."""

    async def branch(self) -> str:
        """Empty outside a repository. Cheap while it stays the same."""

    def look_ahead(self) -> None:
        """Does now what would slow the first `branch` and `overview`."""

    def overview(self) -> list[str]:
        """A line each on the files, git and the toolchain. Blocks, so call it in a thread."""


class CommandOutput(NamedTuple):
    exit_code: int | None  # None: it ran out of time
    stdout: str
    stderr: str


TaskReport = Callable[[str], None]  # adds to a task's log


class Tasks(Protocol):
    """The supervised commands of one session."""

    on_change: Callable[[TaskInfo], None]  # a background task started or ended
    on_update: Callable[[], None]  # something else about one has changed, or it has matching lines

    def attach(self) -> None:
        """Picks up the tasks that an earlier process left for this session. Needs a running event loop."""

    def take_over(self, session_id: str) -> list[str]:
        """Moves the running tasks of a closed session to this new one, and returns their ids. `attach` comes next."""

    def warm_up(self) -> None:
        """Starts the supervisor ahead of the first command, without waiting for it."""

    def background(self) -> list[TaskInfo]: ...

    def info(self, task_id: str) -> TaskInfo: ...

    def add_agent(self, name: str, prompt: str, work: asyncio.Task[ToolResult]) -> tuple[TaskInfo, TaskReport]:
        """Makes a task of a subagent that is at work. Stopping it cancels the work."""

    async def stop(self, task_id: str, by_user: bool = False) -> TaskInfo:
        """Returns when it has ended. The user's second stop kills it."""

    def remove(self, task_id: str) -> None:
        """Forgets a task that has ended, and deletes its files."""

    async def capture(
        self, command: str, stdin: bytes, timeout: float, env: dict[str, str], cwd: str = ""
    ) -> CommandOutput:
        """Runs a helper command, such as a hook, with bounded output. Cancelling kills its tree."""

    def tail(self, key: str, characters: int) -> str:
        """The last lines of a task, or of a running foreground call, with their colours. Cheap."""

    def error_lines(self, task_id: str) -> str:
        """Those that say why it failed."""

    def address(self, task_id: str) -> str:
        """The first loopback address that it printed, if any. Cheap."""

    def has_question(self, task_id: str) -> bool:
        """The model left its terminal at work, and it now waits for input."""

    def note_question_told(self, task_id: str) -> None: ...

    def has_matching_lines(self, task_id: str) -> bool:
        """For its `notify_on`, that the model has not read."""

    async def take_matching_lines(self, task_id: str) -> str: ...

    def unread_tail(self, task_id: str, characters: int) -> str:
        """The end of what the model has not read of a task's output."""

    def orphaned_output(self, call_id: str, command: str) -> str:
        """The end of what a foreground command had printed when an earlier process died."""

    def save_text(self, text: str) -> str:
        """Keeps it beside the logs, where the model may read it, and returns its path."""

    def read_log(self, task_id: str) -> str:
        """A task's whole log, bounded. Blocks, so call it in a thread."""

    def move_to_background(self) -> bool:
        """Turns the running foreground commands into tasks; false if there are none."""

    def kill_foreground(self) -> None:
        """Ends the grace period of foreground commands that are being stopped."""

    def kill_stopping(self) -> None:
        """Likewise for every command, tasks too."""

    async def close(self, keep: bool, keep_services: bool = False) -> None:
        """Kills foreground commands, and stops background tasks unless `keep`. Services have `keep_running`."""


Interval = tuple[float, float]  # nanoseconds since the epoch


class WorkTimes(NamedTuple):
    """Who was at work in a span, and when."""

    opened: int
    agent: Sequence[Interval]  # its foreground calls
    tasks: Sequence[Interval] = ()
    user: Sequence[Interval] = ()  # their own commands, and the calls of other sessions
    written: frozenset[str] = frozenset()  # by the file tools


class Checkpoints(Protocol):
    """Snapshots of the project's files. Every method may raise UserError."""

    async def snapshot(self) -> str: ...

    async def close(self, before: str, times: WorkTimes) -> Span:
        """Takes a snapshot, and tells whose each change since `before` is."""

    def working(self) -> AbstractContextManager[None]:
        """Held around each call that may change files, for the other sessions in the folder to see."""

    def cover(self, path: str) -> None:
        """Has every later snapshot hold this file, wherever it is."""

    def holds(self, path: str, times: WorkTimes) -> bool:
        """Whether a write to this file could be undone without a new snapshot first."""

    async def stats(self, spans: Sequence[Span]) -> list[FileStat]: ...

    async def review(self, spans: Sequence[Span] | None) -> Review:
        """What is left of the spans' changes; without spans, all that is not committed."""

    async def prepare_revert(self, file: FileDiff, hunk: Hunk | None) -> Span:
        """Changes no file. Returns the span to `restore`."""

    async def plan(self, spans: Sequence[Span]) -> RevertPlan: ...

    async def prepare(self, plan: RevertPlan, overwrite: bool) -> tuple[Span, list[str]]:
        """Changes no file. Returns the span to `restore`, whose own revert is the redo, and the paths spared."""

    async def restore(self, span: Span, unstage: bool = False) -> list[str]:
        """Takes each path from the span's one end to the other; returns those it could not. It can be repeated."""


class Jobs(Protocol):
    """Detached runs of the agent on a copy of the project. Every method may raise UserError."""

    async def start(self, prompt: str, flags: Sequence[str] = (), on: str = "local") -> JobInfo: ...

    async def info(self, job_id: str) -> JobInfo: ...

    async def log(self, job_id: str) -> str: ...

    async def diff(self, job_id: str) -> str: ...

    async def apply(self, job_id: str) -> str:
        """Merges the job's changes into the project, and says what happened."""

    async def stop(self, job_id: str) -> JobInfo: ...

    async def remove(self, job_id: str) -> None: ...


class Hooks(Protocol):
    def listed(self) -> list[Extension]: ...

    def wanted(self, event: HookEvent, subject: str = "") -> bool:
        """`subject` is what matchers look at, such as the tool."""

    async def run(self, event: HookEvent, subject: str, payload: Json) -> list[HookResult]:
        """`payload` has the session's fields and the event's own, such as tool_name and tool_input."""


class ToolServers(Protocol):
    """MCP servers."""

    def start(self) -> None:
        """Begins to connect, without waiting."""

    async def tools(self) -> list[Tool]:
        """Waits, for a bounded time, until every server has connected or failed."""

    def states(self) -> list[ServerState]: ...

    async def sign_in(self, server: str, tell: Callable[[str], None]) -> None: ...

    def instructions(self) -> str:
        """What they tell the model."""

    async def close(self) -> None: ...


class Invocation(NamedTuple):
    """A command or skill, with its arguments filled in."""

    names: tuple[str, ...]
    parts: tuple[str, ...]  # texts, with a shell command between each two
    prose: str  # where an @path attaches a file
    rules: tuple[str, ...]  # that allow, for the turn
    model: str


class AgentKind(NamedTuple):
    name: str
    description: str
    prompt: str = ""
    tools: tuple[str, ...] | None = None  # None: all
    denied_tools: tuple[str, ...] = ()
    model: str = ""
    max_steps: int = 0
    in_background: bool = False
    source: str = ""


class Guidance(Protocol):
    """What the user and the project wrote for the agent: instruction files, skills and commands."""

    def problems(self) -> list[str]:
        """What has been cut or left out of all that was read so far."""

    def system_text(self) -> str:
        """The instructions that apply from the start, and the list of skills."""

    def on_entering(self, action: Action) -> dict[str, str]:
        """By file path, the instructions of subfolders that the action works in."""

    def commands(self) -> list[CustomCommand]: ...

    def skills(self) -> list[Extension]: ...

    def expand(self, name: str, arguments: str) -> Invocation | None:
        """None if there is no such command or skill."""

    def load_skill(self, name: str, arguments: str) -> Invocation:
        """For the model. Raises ToolError."""

    def agents(self) -> dict[str, AgentKind]: ...

    def add_agents(self, document: Json) -> None: ...
