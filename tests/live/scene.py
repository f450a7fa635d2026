"""What a user does in the live run, and in its replay: a background task, an approved edit, a cancel and a resume."""

import re
import subprocess
from pathlib import Path

from tests.support.app import ARMED, CTRL_C, CTRL_D, EMPTY, ENTER, App
from tests.terminal.steps import write_config

RECORDING = "samples/streams/smollm3"  # below tests/
_FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "build.sh": "echo building; sleep 1; echo BUILD-OK\n",
}


def play(project, env, patience):
    """`patience` is the seconds that one step may take."""
    for name, content in _FILES.items():
        (project / name).write_text(content)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    write_config(Path(env["HOME"]), "[tasks]\nwake = false")  # each reply answers a prompt

    def ask(prompt):
        app.wait(EMPTY)
        app.send(prompt)

    def approve(card):
        app.screen()
        app.wait(rf"{ARMED}|❯ Use(?![^❯]*ctrl-c stop)[^❯]*\Z", patience)
        assert re.search(f"╭─ {card}", app.screen()), f"The model made no such call.\n{app.screen()}"
        app.press("y" + ENTER)
        app.miss(ARMED)

    def finish(sign):
        app.wait(sign, patience)
        app.screen()
        app.wait("ctrl-c stop", patience, gone=True)

    with App(project, env) as app:
        ask("Use the bash tool to run `sh build.sh` with run_in_background set to true.")
        approve("Run command in the background")
        finish("✓ bg_0001 completed")
        app.see("│ BUILD-OK")
        ask("/clear")  # once it has answered in prose, a model this small only describes its calls
        app.miss("bg_0001")
        ask("Use the edit_file tool on calc.py to replace `a - b` with `a + b`.")
        approve("Change file")
        finish("✓ Edited calc.py")
        assert (project / "calc.py").read_text() == _FILES["calc.py"].replace("-", "+")
        ask("Now, without any tool, write a story of 500 words about a lighthouse.")
        app.wait(r"about a lighthouse\.\s*\n\s*\n[\s\S]*\w+ \w+ \w+[\s\S]*Writing ·", patience)
        app.press(CTRL_C)
        finish("Cancelled")
        app.press(CTRL_D)
        assert app.process.wait(30) == 0

    with App(project, env, "--continue") as app:
        app.see("✓ Edited calc.py", "Cancelled")
        ask("Forget the story. Which file did you edit? Answer in a few words.")
        finish(r"in a few words\.[\s\S]*calc\.py")
        return re.sub(r"\n{2,}", "\n", app.screen())
