"""What a tool is. Tools describe and run calls; the gate alone decides whether a call may run."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec import Struct, field

from tui_agent.protocol.values import ActionKind, Outcome, ToolSpec
from tui_agent.system.text import Json

MAX_RESULT_CHARACTERS = 50_000
_UNKNOWN = ToolSpec("")


class Input(NamedTuple):
    """What a call would type into a task."""

    lines: tuple[str, ...]  # that it enters or begins, with what is there already
    own_lines: tuple[str, ...]  # and without that
    shown: str  # on its card
    task_name: str
    confined: bool  # the task runs in the sandbox
    to_shell: bool  # or it may be one
    has_shell: bool  # one may get what the program in front of it leaves
    is_unclear: bool  # keys such as Up or Tab make a line that only the program knows


class Action(NamedTuple):
    """What a call would do, as permissions judge it and a card shows it.

    `target` is an absolute path with links resolved (read, write), a command, a URL (fetch), a task's id
    (input), or a short description.
    """

    tool: str
    kind: ActionKind
    target: str
    leaves_sandbox: bool = False
    cause: str = ""  # why it comes up, if the model did not ask for it
    own_name: str = ""  # an MCP tool's, if the API made us change it
    options: tuple[str, ...] = ()  # the call's arguments, as "name:value"
    folder: str = ""  # where a command runs, if not in the project's top folder
    input: Input | None = None
    other_target: str = ""  # that a rule may name too: a subagent's kind


class ToolResult(NamedTuple):
    text: str  # for the model
    outcome: Outcome = "ok"
    summary: str = ""  # a few words for the screen: "exit 1", "+3 -1"
    diff: str = ""
    images: Sequence[Json] = ()  # image blocks
    task: str = ""  # the id of the background task that it started
    pinned: bool = False  # the call and its result outlast a compaction word for word
    from_user: bool = False  # it is the user's answer, which the reply's later calls were made without
    denial: str = ""  # why it was denied, for the user
    needs_rule: bool = False  # it was denied only because nobody was there to approve it
    remark: str = ""  # the part of the text that says how it ended, which the screen shows in its own way


class ToolError(Exception):
    """A call cannot be done; the message tells the model what to do instead.

    `excerpt` quotes the target file. The gate passes it on only if that file may be read unasked.
    """

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message)
        self.excerpt = excerpt


async def _refuse(action: Action) -> None:
    raise ToolError(f"Permission denied: {action.target} was not approved.")


async def _never() -> None:
    await asyncio.Event().wait()


class Call(Struct):
    """One use of a tool. Its arguments have been checked against the tool's schema."""

    id: str
    name: str
    arguments: Json
    asker: str = ""  # the subagent that made it
    by_user: bool = False
    approved: bool = False  # by a card, an allow rule or the mode, and so it may see secrets
    confined: bool = False  # commands must run in the sandbox
    edits: tuple[str, ...] = ()  # the files that a command changes, if that is why it passed
    spec: ToolSpec = _UNKNOWN
    tools: Mapping[str, "Tool"] = field(default_factory=dict)  # of the agent that made it
    grants: tuple[str, ...] = ()  # from the command or skill that is at work
    agent: Mapping[str, str] = field(default_factory=dict)  # what hooks are told of the subagent that made it
    partial: str = ""  # set by a tool that is being cancelled: what it had produced
    notes: Json = field(default_factory=dict)  # carries what `preview` saw to `run`
    # Puts a further action through the gate, such as a redirect to another host. Raises if it is refused.
    authorize: Callable[[Action], Awaitable[None]] = _refuse
    # Returns once the user has something to tell the model. A tool that only waits should stop then.
    wait_for_user: Callable[[], Coroutine[Any, Any, None]] = _never


class Tool(ABC):
    spec: ToolSpec
    description: str
    schema: Json
    side_by_side = False  # may run at the same time as its neighbours in one reply
    may_change = False  # something outside the conversation, though its action is "internal"
    needs_person = False  # so it is not offered to a headless run
    on_demand = False  # it is not offered, but found and called through other tools
    serves: tuple[str, ...] = ()  # the start of the names of the tools that it is of no use without
    argument_aliases: Mapping[str, str] = {}  # by other agents' names for its arguments, its own
    unlisted_arguments: Mapping[str, Json] = {}  # schemas of other agents' arguments, which it takes but does not offer

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def definition(self) -> Json:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}

    @property
    def accepted_arguments(self) -> Json:
        listed = self.schema.get("properties")
        return {**listed, **self.unlisted_arguments} if isinstance(listed, dict) else {}

    def stands_for(self, arguments: Json) -> tuple[str, Json] | None:
        """The other tool and its arguments, if a call is only a way to call that."""
        return None

    def adapt(self, arguments: Json, called_as: str) -> Json:
        """Translates what another agent's tool of that name would take. The arguments are not checked yet."""
        return arguments

    @abstractmethod
    def action(self, call: Call) -> Action:
        """What the call would do. Reads no content and changes nothing; may raise ToolError."""

    async def preview(self, call: Call) -> str:
        """The unified diff that the call would apply, if it writes. Always awaited before `run`."""
        return ""

    @abstractmethod
    async def run(self, call: Call) -> ToolResult:
        """Does the work. On cancellation it cleans up, fills `call.partial` and lets the error through."""


def object_schema(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": {**required, **(optional or {})}, "required": list(required)}


def find_tool(name: str, tools: Mapping[str, Tool]) -> Tool | None:
    """By its own name, or by Claude Code's."""
    if name in tools:
        return tools[name]
    named = (tool for tool in tools.values() if name.lower() in map(str.lower, (tool.name, *tool.spec.aliases)))
    return next((tool for tool in named if tool.spec.kind != "external"), None)


def select_tools(tools: Mapping[str, Tool], names: Sequence[str], with_helpers: bool = True) -> dict[str, Tool]:
    """By our names, Claude Code's, or an MCP server's. Helpers are those that serve one of them."""
    chosen = {tool.name for name in names if (tool := find_tool(name, tools))}
    patterns = [re.sub(r"[^\w*-]", "_", name, flags=re.A) for name in names if name.startswith("mcp__")]
    chosen |= {
        name for name in tools for each in patterns if fnmatchcase(name, each) or fnmatchcase(name, f"{each}__*")
    }
    if with_helpers:
        chosen |= {name for name, tool in tools.items() if any(each.startswith(tool.serves) for each in chosen)}
    return {name: tool for name, tool in tools.items() if name in chosen}


def spec_of(name: str, tools: Mapping[str, Tool]) -> ToolSpec:
    """The history may hold calls of tools that are gone, or that never were."""
    return tool.spec if (tool := find_tool(name, tools)) else ToolSpec(name)


def subject_of(block: Json, tools: Mapping[str, Tool]) -> str:
    """The argument that says most about a tool_use block."""
    spec, arguments = spec_of(block["name"], tools), block["input"]
    candidates = arguments.values() if spec.kind == "external" else [arguments.get(spec.subject)]
    return next((value for value in candidates if isinstance(value, str)), "")
