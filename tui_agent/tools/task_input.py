"""The task_input tool."""

from __future__ import annotations

from tui_agent.engine.tool import Action, Call, Input, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.task_names import name_of
from tui_agent.system.text import Json, clean, one_line
from tui_agent.tasks import typed
from tui_agent.tasks.wording import for_the_model, state_of
from tui_agent.tools import specs
from tui_agent.tools.task_output import DEFAULT_WAIT, ID_ALIASES, TaskWaiter, check_waiting

MAX_CHARACTERS = 100_000
MAX_KEYS = 500


class TaskInput(Tool):
    spec = specs.TASK_INPUT
    description = (
        "Types into a task that has a `tty`: `text` as it is (\\n is Enter), then `keys`. Returns its new output or "
        "screen once it exits, matches `until`, waits for input or goes quiet. With only the id, it just looks."
    )
    schema = object_schema(
        {"task_id": {"type": "string"}},
        {
            "text": {"type": "string"},
            "keys": {"type": "array", "items": {"type": "string"}, "description": "Such as Down, Enter, Ctrl-C"},
            "wait": {"type": "number", "description": f"Most seconds; default {DEFAULT_WAIT}"},
            "until": {"type": "string", "description": "Regex"},
        },
    )
    serves = ("bash",)
    argument_aliases = ID_ALIASES | dict.fromkeys(("chars", "input"), "text") | {"key": "keys"}

    def __init__(self, waiter: TaskWaiter) -> None:
        self._waiter = waiter

    def adapt(self, arguments: Json, called_as: str) -> Json:
        return arguments | ({"keys": [arguments["keys"]]} if isinstance(arguments.get("keys"), str) else {})

    def action(self, call: Call) -> Action:
        check_waiting(call.arguments)
        with for_the_model():
            entry = self._waiter.registry.entry(task_id := call.arguments["task_id"])
        if not (pieces := _pieces(call.arguments)):
            return Action(self.name, "internal", task_id)
        task = entry.describe()
        if not task.tty:
            raise ToolError(f"{task_id} has no terminal, so nothing was typed. Start the command with `tty: true`.")
        if entry.ending or not entry.command:
            raise ToolError(f"Nothing was typed: {task_id} is {state_of(task)}. task_output gives its last output.")
        call.notes["terminal"] = terminal = entry.command.terminal
        if typed.is_interrupt(pieces):  # no more than task_stop may do unasked
            return Action(self.name, "internal", task_id)
        self._waiter.refuse_password(terminal)
        lines = typed.lines_after(terminal.line, pieces)
        keys = " ".join(f"[{name}]" for name in call.arguments.get("keys", ()))
        text = call.arguments.get("text", "").replace("\r\n", "\n").replace("\r", "\n").replace("\n", " ⏎\n")
        before = f"# after: {terminal.line[-2000:]}" if terminal.line and not terminal.is_alternate else ""
        typing = Input(
            lines=tuple(line for line in lines if line.strip()),
            own_lines=tuple(line for line in typed.lines_after("", pieces) if line.strip()),
            shown="\n".join(filter(None, (before, text.removesuffix("\n"), keys))),
            task_name=name_of(task),
            confined=task.confined,
            to_shell=terminal.is_shell and not terminal.is_alternate,
            has_shell=terminal.has_shell,
            is_unclear=any(typed.UNCLEAR in line for line in lines),
        )
        return Action(self.name, "input", task_id, folder=terminal.folder or task.folder, input=typing)

    async def run(self, call: Call) -> ToolResult:
        arguments, pieces = call.arguments, _pieces(call.arguments)
        seconds = arguments.get("wait", DEFAULT_WAIT if pieces or arguments.get("until") else 0)
        result = await self._waiter.report(call, arguments["task_id"], seconds, pieces=pieces)
        text = arguments.get("text", "").rstrip()
        if "\t" in text and "\n" not in text and call.notes["terminal"].is_shell:
            return result._replace(text=f"{result.text}\n[A shell takes a tab as the key that completes a word.]")
        return result


def _pieces(arguments: Json) -> list[typed.Piece]:
    text, names = clean(arguments.get("text", "")), arguments.get("keys", ())
    if len(text) > MAX_CHARACTERS or len(names) > MAX_KEYS:
        raise ToolError(f"One call types at most {MAX_CHARACTERS:,} characters and {MAX_KEYS} keys. Send less.")
    pieces: list[typed.Piece] = [("text", text, 0)] if text else []
    for name in names:
        if not (piece := typed.key(name)):
            known = f"{typed.KEY_NAMES}, F1 to F12 and single characters, also after Ctrl-, Alt- or Shift-"
            raise ToolError(f"Nothing was typed: {one_line(name, 40)!r} is no key. Words go in `text`. Keys: {known}.")
        pieces.append(piece)
    return pieces
