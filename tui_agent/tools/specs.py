"""What each built-in tool is: its names, what it acts on and how it is shown.

These stand apart from the tools' code because rules are checked at start-up, before any tool is imported.
"""

from tui_agent.protocol.values import ToolSpec

BASH = ToolSpec("bash", ("Bash",), kind="command", subject="command", category="execute")
READ_FILE = ToolSpec("read_file", ("Read",), kind="read", subject="path", category="read", covers=("grep", "glob"))
WRITE_FILE = ToolSpec("write_file", ("Write",), kind="write", subject="path", category="edit", covers=("edit_file",))
EDIT_FILE = ToolSpec(
    "edit_file", ("Edit", "MultiEdit"), kind="write", subject="path", category="edit", covers=("write_file",)
)
GLOB = ToolSpec("glob", ("Glob", "LS"), kind="read", subject="pattern", category="search")
GREP = ToolSpec("grep", ("Grep",), kind="read", subject="pattern", category="search")
WEB_FETCH = ToolSpec("web_fetch", ("WebFetch",), kind="fetch", subject="url", category="fetch")
TASK_OUTPUT = ToolSpec("task_output", ("TaskOutput", "BashOutput"), kind="internal", subject="task_id")
TASK_STOP = ToolSpec("task_stop", ("TaskStop", "KillShell", "KillBash"), kind="internal", subject="task_id")
TODO_WRITE = ToolSpec("todo_write", ("TodoWrite",), kind="internal", category="think", main_agent_only=True)
ASK_USER = ToolSpec("ask_user", ("AskUserQuestion",), kind="internal", subject="question", main_agent_only=True)
SUBAGENT = ToolSpec(
    "subagent", ("Task", "Agent"), kind="internal", subject="description", category="think", main_agent_only=True
)
SKILL = ToolSpec("skill", ("Skill",), kind="internal", subject="name")
PROPOSE_PLAN = ToolSpec(
    "propose_plan", ("ExitPlanMode",), kind="internal", category="switch_mode", body="plan", main_agent_only=True
)

SPECS = {spec.name: spec for spec in list(globals().values()) if isinstance(spec, ToolSpec)}
