"""What each built-in tool is: its names, what it acts on and how it is shown.

These stand apart from the tools' code because rules are checked at start-up, before any tool is imported.
"""

from tui_agent.protocol.values import ToolSpec, Verbs

BASH = ToolSpec(
    "bash", ("Bash",), kind="command", subject="command", category="execute", verbs=Verbs("Run", "Running", "Ran")
)
READ_FILE = ToolSpec(
    "read_file",
    ("Read",),
    kind="read",
    subject="path",
    category="read",
    covers=("grep", "glob"),
    verbs=Verbs("Read", "Reading", "Read"),
)
WRITE_FILE = ToolSpec(
    "write_file",
    ("Write",),
    kind="write",
    subject="path",
    category="edit",
    covers=("edit_file",),
    verbs=Verbs("Write", "Writing", "Wrote"),
)
EDIT_FILE = ToolSpec(
    "edit_file",
    ("Edit", "MultiEdit"),
    kind="write",
    subject="path",
    category="edit",
    covers=("write_file",),
    verbs=Verbs("Edit", "Editing", "Edited"),
)
GLOB = ToolSpec(
    "glob", ("Glob", "LS"), kind="read", subject="pattern", category="search", verbs=Verbs("List", "Listing", "Listed")
)
GREP = ToolSpec(
    "grep",
    ("Grep",),
    kind="read",
    subject="pattern",
    category="search",
    verbs=Verbs("Search for", "Searching for", "Searched for"),
)
WEB_FETCH = ToolSpec(
    "web_fetch",
    ("WebFetch",),
    kind="fetch",
    subject="url",
    category="fetch",
    verbs=Verbs("Fetch", "Fetching", "Fetched"),
)
TASK_OUTPUT = ToolSpec(
    "task_output",
    ("TaskOutput", "BashOutput"),
    kind="internal",
    subject="task_id",
    verbs=Verbs("Check", "Waiting for", "Checked"),
)
TASK_INPUT = ToolSpec(
    "task_input", kind="input", subject="task_id", verbs=Verbs("Type into", "Waiting for", "Typed into")
)
TASK_STOP = ToolSpec(
    "task_stop",
    ("TaskStop", "KillShell", "KillBash"),
    kind="internal",
    subject="task_id",
    verbs=Verbs("Stop", "Stopping", "Stopped"),
)
TODO_WRITE = ToolSpec(
    "todo_write",
    ("TodoWrite",),
    kind="internal",
    category="think",
    main_agent_only=True,
    verbs=Verbs("Update the to-dos", "Updating the to-dos", "Updated the to-dos"),
)
ASK_USER = ToolSpec(
    "ask_user",
    ("AskUserQuestion",),
    kind="internal",
    subject="question",
    main_agent_only=True,
    verbs=Verbs("Ask", "Asking", "Asked"),
)
SUBAGENT = ToolSpec(
    "subagent",
    ("Agent", "Task"),
    kind="internal",
    subject="description",
    category="think",
    main_agent_only=True,
    verbs=Verbs("Delegate", "Delegating", "Delegated"),
)
SKILL = ToolSpec(
    "skill",
    ("Skill",),
    kind="internal",
    subject="name",
    verbs=Verbs("Load the skill", "Loading the skill", "Loaded the skill"),
)
PROPOSE_PLAN = ToolSpec(
    "propose_plan",
    ("ExitPlanMode",),
    kind="internal",
    category="switch_mode",
    body="plan",
    main_agent_only=True,
    verbs=Verbs("Propose a plan", "Proposing a plan", "Proposed a plan"),
)

SPECS = {spec.name: spec for spec in list(globals().values()) if isinstance(spec, ToolSpec)}
