"""The files that a hook runs are told from those that it only checks."""

import pytest

from tests.settings.files import write
from tui_agent.extensions.hook_scripts import scripts_of
from tui_agent.settings.values import Hook


@pytest.mark.parametrize(
    "command",
    [
        "bash -euo pipefail scripts/check.py src/app.py",
        'cd "$CLAUDE_PROJECT_DIR/scripts" && sh check.py',
        "uv run --with ruff scripts/check.py",
        "pnpm exec tsx scripts/check.py",
        "jq -r .tool_input.file_path | xargs scripts/check.py",
        "timeout 5s scripts/check.py >> src/app.py",
        "bash -c 'sh scripts/check.py'",
        "sh $(pwd)/scripts/check.py",
        'echo "$(scripts/check.py)"',
        "python3 -m scripts.check",
        "uv run ruff format src/app.py && python -m pytest src/app.py; scripts/check.py",
    ],
)
def test_the_script_is_found_and_the_source_is_not(project, command):
    script = write(project / "scripts/check.py", "")
    write(project / "src/app.py", "")
    assert scripts_of([Hook("Stop", command)], project) == [script.resolve()]
