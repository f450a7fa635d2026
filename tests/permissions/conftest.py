"""A sample project with secrets and links, and a short way to judge a command in it."""

import pytest

from tui_agent.engine.tool import Action
from tui_agent.permissions.policy import RulePolicy
from tui_agent.protocol.values import Rule

FILES = [
    *("README.md", "package.json", "pyproject.toml", "data.csv", "build.log", "run.sh", "notes.txt"),
    *("src/app.py", "src/util.py", "tests/test_app.py", "docs/user guide.md", "node_modules/left/index.js"),
    *(".env", ".env.local", ".env.example", ".deploy/id_ed25519", ".git/HEAD", ".git/config", "../other/notes.txt"),
]


@pytest.fixture
def sample(project):
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("text\n")
    (project / ".gitignore").write_text(".env\n.env.local\n.deploy/\nnode_modules/\nsettings-link\n")
    (project / "settings-link").symlink_to(".env")
    (project / "vendor").mkdir()
    (project / "vendor/outside").symlink_to(project.parent / "other")
    return project


@pytest.fixture
def judge(sample):
    """Judges a command, or an Action, under rules given as allow=[...], ask=[...] and deny=[...]."""

    def judge(action, mode="default", grants=(), confined=False, **rules):
        policy = RulePolicy(sample, [Rule(kind, text, "flag") for kind, texts in rules.items() for text in texts])
        action = Action("bash", "command", action) if isinstance(action, str) else action
        return policy.judge(action, mode, grants, confined)

    return judge
