"""The one list of built-in tools."""

from __future__ import annotations

from tui_agent.engine.session.session import Session
from tui_agent.engine.tool import Tool
from tui_agent.system.text import Json
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tools.ask_user import AskUser
from tui_agent.tools.bash import Bash
from tui_agent.tools.edit_file import EditFile
from tui_agent.tools.files.workspace import Workspace
from tui_agent.tools.glob import Glob
from tui_agent.tools.grep import Grep
from tui_agent.tools.propose_plan import ProposePlan
from tui_agent.tools.read_file import ReadFile
from tui_agent.tools.skill import Skill
from tui_agent.tools.subagent import Subagent
from tui_agent.tools.task_input import TaskInput
from tui_agent.tools.task_output import TaskOutput, TaskWaiter
from tui_agent.tools.task_stop import TaskStop
from tui_agent.tools.todo_write import TodoWrite
from tui_agent.tools.web_fetch import WebFetch
from tui_agent.tools.write_file import WriteFile


def builtin_tools(session: Session, workspace: Workspace, tasks: TaskRegistry, has_skills: bool) -> dict[str, Tool]:
    options, guidance = session.dependencies.options, session.dependencies.guidance
    waiter = TaskWaiter(tasks, session.limits.seconds_to_wait, options.attended)
    tools = [
        Bash(waiter, workspace, options),
        ReadFile(workspace),
        WriteFile(workspace),
        EditFile(workspace),
        Glob(workspace),
        Grep(workspace),
        TaskOutput(waiter),
        TaskInput(waiter),
        TaskStop(tasks),
        TodoWrite(session.emit),
        Subagent(session.subagents, guidance),
        WebFetch(),
        AskUser(session.approvals if options.attended else None),
        ProposePlan(session.state, session.approvals, session.emit),
        *([Skill(guidance, session.invocations)] if has_skills else []),
    ]
    return {tool.name: tool for tool in tools}


def definitions() -> list[Json]:
    """As a request offers them, with no session."""
    kinds = (kind for kind in list(globals().values()) if isinstance(kind, type) and issubclass(kind, Tool))
    return [
        {"name": kind.spec.name, "description": kind.description, "input_schema": kind.schema}
        for kind in kinds
        if kind is not Tool
    ]
