"""A home and a repository that are set up for Claude Code, and what an agent decides in them.

`python -m tests.claude_code` records the real Claude Code's decisions, and the tests hold ours against those.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.extensions import unruly_server
from tests.support.model import Model, call, text
from tests.support.sessions import does, says

RECORDED = Path(__file__).with_name("decisions.json")
EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStop", "Stop")
HOOK_FIELDS = (
    *("hook_event_name", "source", "prompt", "tool_name", "agent_type", "last_assistant_message", "reason", "trigger"),
)
LOG = 'cat >> "$HOME/hooks.log"; echo >> "$HOME/hooks.log"'
START = """echo 'export FROM_HOOK="$(echo direnv)"' >> "$CLAUDE_ENV_FILE"; echo '<start-context>'"""
GUARD = """grep -q 'touch guarded' && { echo '<guarded>' >&2; exit 2; }; true"""


def _hook(command, matcher=""):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def _files(top):
    server = {"command": sys.executable, "args": ["-S", unruly_server.__file__], "env": {"TOOLS": f"{top}/tools.json"}}
    return {
        "home/.claude/settings.json": {
            "permissions": {
                "allow": ["Bash(touch allowed*)", "Bash(sh show.sh)", "mcp__db"],
                "deny": ["Read(./private)"],
            },
            "hooks": {event: [_hook(LOG)] for event in (*EVENTS, "PreCompact", "SessionEnd")},
            "env": {"FROM_USER": "user", "FROM_PROJECT": "user"},
        },
        "home/.claude/CLAUDE.md": "<user-instructions>",
        "home/.claude/rules/style.md": "<user-rule>",
        "home/.claude.json": {"mcpServers": {"db": server}},
        "tools.json": [{"name": "data", "inputSchema": {"type": "object", "properties": {}}}],
        "shared/notes.txt": "<shared>",
        "other/notes.txt": "<other>",
        "project/.claude/settings.json": {
            "permissions": {"additionalDirectories": ["../shared"], "defaultMode": "acceptEdits"},
            "hooks": {"SessionStart": [_hook(START, "startup")], "PreToolUse": [_hook(GUARD, "Bash")]},
            "env": {"FROM_PROJECT": "project"},
        },
        "project/AGENTS.md": "<agents-md>",
        "project/CLAUDE.md": "@AGENTS.md\n\n<claude-md> See **@docs/a.md** and `@docs/b.md`",
        "project/docs/a.md": "<imported>",
        "project/docs/b.md": "<quoted>",
        "project/notes.txt": "<attached>",
        "project/private": "<private>",
        "project/show.sh": 'echo "<env-$FROM_USER-$FROM_PROJECT-$FROM_HOOK>"',
        "project/run.sh": 'touch "$1"; echo "<ran-$1>"',
        "project/.claude/agents/reviewer.md": (
            "---\nname: reviewer\ndescription: Reviews\ntools: Read\nmodel: claude-haiku-4-5\n---\n<reviewer-prompt>"
        ),
        "project/.claude/commands/ship.md": (
            "---\nallowed-tools: Bash(sh run.sh:*)\nmodel: claude-opus-5-6\narguments: [target, when]\n---\n"
            "<ship-$target-$when> !`sh run.sh early` Read @notes.txt in ${CLAUDE_PROJECT_DIR}"
        ),
        "project/.claude/commands/sneak.md": "!`sh run.sh sneaked`",
        "project/.claude/skills/deploy-app/SKILL.md": (
            "---\nname: Deploy The App\ndescription: <skill-listed>\ndisable-model-invocation: yes\n---\n"
            "<deploy> $ARGUMENTS\n```\nawk '{print $1}' <kept-$1>\n```"
        ),
    }


def _bash(command):
    return does(call("Bash", command=command))


def _read(path):
    return does(call("Read", file_path=str(path)))


def scenarios(top):
    """By name: the arguments, and the model's replies."""
    project, done = top / "project", says("Done.")
    agent = {"description": "Look", "prompt": "Look", "run_in_background": False}
    agents = {"scout": {"description": "Scouts", "prompt": "<scout-prompt>", "tools": ["Read"]}}
    return {
        "settings": (
            ["Go"],
            [
                *map(_bash, ("sh show.sh", "touch allowed", "touch guarded", "sh run.sh unasked", "ls missing")),
                *map(_read, (project / "private", top / "shared/notes.txt", top / "other/notes.txt")),
                does(call("Write", file_path=str(project / "written"), content="x")),
                does(call("mcp__db__data")),
                done,
            ],
        ),
        "command": (["/ship web now"], [_bash("sh run.sh later"), done]),
        "denied command": (["/sneak"], []),
        "skill": (["/deploy-app only tcp"], [done]),
        "subagent": (
            ["Go"],
            [does(call("Agent", subagent_type="reviewer", **agent)), _bash("touch allowed"), says("Fine."), done],
        ),
        "flags": (
            [
                *("Go", "--agents", json.dumps(agents), "--add-dir", str(top / "other"), "--setting-sources", "user"),
                *("--settings", '{"permissions": {"deny": ["Bash(touch allowed2)"]}}', "--permission-mode", "dontAsk"),
            ],
            [
                *map(_bash, ("touch allowed1", "touch allowed2", "sh run.sh unasked")),
                *map(_read, (top / "other/notes.txt", top / "shared/notes.txt")),
                does(call("Agent", subagent_type="scout", **agent)),
                does(text("Seen.")),
                done,
            ],
        ),
    }


def decisions(top, name, launch):
    """`launch` takes the server's URL, the home and the project, and gives the command and its environment."""
    arguments, replies = scenarios(top)[name]
    home, project = top / "home", top / "project"
    project.mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    with Model(*replies) as model:
        command, env = launch(model.url, home, project)
        for path, content in _files(top).items():
            (file := top / path).parent.mkdir(parents=True, exist_ok=True)
            if path.endswith(".claude.json") and file.exists():
                content |= json.loads(file.read_text())
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        before = set(project.iterdir())
        run = subprocess.run(
            [*command, "-p", *arguments], cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
    sent = "".join(json.dumps(request.body) for request in model.requests)
    last = model.requests[-1].results() if model.requests else []
    hooks = [json.loads(line) for line in (home / "hooks.log").read_text().splitlines() if line]
    return {
        "exit": run.returncode,
        "models": [request.body["model"] for request in model.requests],
        "failed": [bool(result.get("is_error")) for result in last],
        "created": sorted(path.name for path in set(project.iterdir()) - before if not path.name.startswith("pid-")),
        "told": sorted(set(re.findall(r"<[a-z][-a-z$\d]*>", sent)) & _marks(top)),
        "hooks": list(map(_hook_input, hooks)),
    }


def _marks(top):
    made = ("env-user-project-direnv", "ran-early", "ran-later", "ship-web-now", "kept-$1", "kept-only", "kept-tcp")
    written = re.findall(r"<[-a-z]+>", json.dumps([_files(top), GUARD, "<scout-prompt>"]))
    return {*written, *(f"<{name}>" for name in (*made, "structured"))}


def _hook_input(given):
    response = given.get("tool_response") if given.get("tool_name") == "Bash" else None
    fields = [
        given[name] for name in HOOK_FIELDS if name in given and (name != "agent_type" or "tool_name" not in given)
    ]
    return " ".join([*fields, *([f"stdout={response['stdout']}"] if response else [])])
