"""The bash tool."""

from __future__ import annotations

from pathlib import Path

from tui_agent.engine.prompts import task_started
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.values import Outcome, RunOptions, TaskInfo
from tui_agent.system.text import Json, one_line
from tui_agent.tasks.records import Ending
from tui_agent.tasks.shell import Launch, check_command
from tui_agent.tasks.wording import for_the_model
from tui_agent.tools import specs
from tui_agent.tools.files.workspace import Workspace
from tui_agent.tools.task_output import DEFAULT_WAIT, TaskWaiter, check_pattern

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 24 * 3600


class Bash(Tool):
    spec = specs.BASH
    description = (
        "Runs a command in a fresh bash, with no stdin. Returns the output and exit code. What it leaves running "
        "(`&`) is stopped: for servers and slow independent work use run_in_background, which starts a task."
    )
    schema = object_schema(
        {"command": {"type": "string"}},
        {
            "cwd": {"type": "string", "description": "Folder to run in. Omit it for the project's top folder"},
            "timeout": {"type": "number", "description": f"Seconds; default {DEFAULT_TIMEOUT}, or none for a task"},
            "run_in_background": {"type": "boolean"},
            "description": {"type": "string", "description": "A few words that name the task"},
            "keep_running": {"type": "boolean", "description": "The task outlives a headless run"},
            "tty": {
                "type": "boolean",
                "description": "A task with a terminal, for task_input: a REPL, an editor, a prompt",
            },
            "notify_on": {"type": "string", "description": "Regex; the task's matching lines are reported to you"},
            "outside_sandbox": {"type": "boolean", "description": "Only if a sandbox blocked it; needs approval"},
        },
    )
    argument_aliases = {
        **dict.fromkeys(("background", "is_background"), "run_in_background"),
        **dict.fromkeys(("workdir", "directory", "dir_path"), "cwd"),
        "cmd": "command",
        "pty": "tty",
        "dangerouslyDisableSandbox": "outside_sandbox",
    }

    def __init__(self, waiter: TaskWaiter, workspace: Workspace, options: RunOptions) -> None:
        self._waiter = waiter
        self._registry = waiter.registry
        self._workspace = workspace
        self._options = options

    def adapt(self, arguments: Json, called_as: str) -> Json:
        if called_as in self.spec.aliases and type(arguments.get("timeout")) in (int, float):
            arguments["timeout"] /= 1000
        if arguments.get("keep_running") is True or arguments.get("notify_on"):
            arguments.setdefault("run_in_background", True)
        if arguments.get("tty") is True:
            arguments["run_in_background"] = True
        return arguments

    def action(self, call: Call) -> Action:
        arguments = call.arguments
        with for_the_model():
            check_command(arguments["command"])
        if not 0 < arguments.get("timeout", 1) <= MAX_TIMEOUT:
            raise ToolError(f"timeout is in seconds, and must be above 0 and at most {MAX_TIMEOUT}.")
        if (arguments.get("keep_running") or arguments.get("notify_on")) and not arguments.get("run_in_background"):
            raise ToolError("Only a background task can keep running, or notify. Set run_in_background to true.")
        check_pattern("notify_on", arguments.get("notify_on", ""))
        leaves = arguments.get("outside_sandbox") is True
        folder = self._folder(call)
        folder = folder and str(self._workspace.from_host(Path(folder)))
        return Action(self.name, "command", arguments["command"], leaves_sandbox=leaves, folder=folder)

    def _folder(self, call: Call) -> str:
        """Empty for the project's top folder."""
        if not call.arguments.get("cwd"):
            return ""
        folder = self._workspace.pin(call, self._workspace.resolve(call.arguments["cwd"]))
        if not folder.is_dir():
            problem = f"{self._workspace.name(folder)} is not a folder, so nothing ran."
            raise ToolError(f"{problem} Omit `cwd` to run in the project's top folder.")
        return "" if folder == self._workspace.project else str(folder)

    async def run(self, call: Call) -> ToolResult:
        arguments, background = call.arguments, call.arguments.get("run_in_background") is True
        launch = Launch(
            command=arguments["command"],
            timeout=arguments.get("timeout") or (None if background or call.by_user else DEFAULT_TIMEOUT),
            folder=self._folder(call),
            confined=call.confined,
            approved=call.approved,
            by_user=call.by_user,
            name=one_line(arguments.get("description", ""), 80),
            keep_running=arguments.get("keep_running") is True,
            tty=arguments.get("tty") is True,
            notify_on=arguments.get("notify_on", ""),
        )
        with for_the_model():
            if background:
                task = await self._registry.start(launch)
                if launch.tty and not call.by_user:
                    return await self._first_output(task, call)
                return _started(task, self._what_follows(task, call))
            output, result = await self._registry.run(call, launch)
        if isinstance(result, TaskInfo):
            return _started(result, f"The user moved it to the background. {self._what_follows(result, call)}", output)
        outcome, summary, sentence = _verdict(result, launch.timeout)
        remark = f"{'' if output else '(no output)'}\n[{sentence}]"
        return ToolResult(output + remark, outcome, summary, remark=remark)

    async def _first_output(self, task: TaskInfo, call: Call) -> ToolResult:
        call.partial = f"{task_started(task.id)}\nIt is still running."
        result = await self._waiter.report(call, task.id, DEFAULT_WAIT, is_fresh=True)
        heading = f"{task_started(task.id)}\n"
        return result._replace(text=heading + result.text, remark=heading + result.remark, task=task.id)

    def _what_follows(self, task: TaskInfo, call: Call) -> str:
        wait = "To wait for it, call task_output: your answer ends"
        if self._options.attended:
            return f"{wait} your work." if call.asker else "You will be notified when it ends."
        if task.keep_running or self._options.keep_tasks:
            return f"It stays up after this run. {wait} the run."
        return f"{wait} the run, and that stops the task. To leave a service up, start it with keep_running."


def _started(task: TaskInfo, sentence: str, output: str = "") -> ToolResult:
    remark = f"{task_started(task.id)}\n{sentence}" + (" Output so far:\n" if output else "")
    return ToolResult(remark + output, summary=f"started {task.id}", task=task.id, remark=remark)


def _verdict(ending: Ending, timeout: float | None) -> tuple[Outcome, str, str]:
    if ending.cause == "timeout":
        advice = "Give it a longer timeout, or use run_in_background"
        return "timeout", f"timed out after {timeout:g} s", f"Timed out after {timeout:g} s and was killed. {advice}"
    if ending.cause == "lost":
        return "error", "lost", "Lost: the command's supervisor died, so it may not have finished"
    if ending.status == "stopped":
        return "signal", "stopped", "Stopped from outside before it finished"
    if ending.reason:
        return "signal", ending.reason, f"Killed by {ending.reason}, exit code {ending.exit_code}"
    return "error" if ending.code else "ok", f"exit {ending.code}", f"Exit code {ending.code}"
