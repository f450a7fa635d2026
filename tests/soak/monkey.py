"""Seeded keys, bursts, pastes, clicks and resizes, during streams, cards, views and tasks."""

import argparse
import contextlib
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support import app as keys
from tests.support.hosts import kill_hosts
from tests.support.launching import environment
from tests.support.model import Model, Reply, call, text

_KEYS = [
    *(getattr(keys, f"CTRL_{letter}") for letter in "BCFGJOPRTU"),
    *(keys.ESCAPE, keys.BACKSPACE, keys.TAB, keys.SHIFT_TAB, keys.UP, keys.DOWN, keys.PAGE_UP, keys.PAGE_DOWN),
    *(keys.F6, keys.F7, keys.F8, keys.FOCUS_IN, keys.FOCUS_OUT, *[keys.ENTER] * 8),
    *("\x01", "\x05", "\x0b", "\x16", "\x17", "\x18", "\x19", "\x1a", "\x1b\r", "\x1b1", "\x1b[1;2D", "\x1b[1;5H"),
    *("\x1b[C", "\x1b[D", "\x1b[3~", "\x1b[", "\x1b[999~", "\x1b]11;rgb:ff/ff/ff\x07", *"yanfcbsrdkq/@1 ptu?"),
    *("\x1f", "\x1bd", "\x1by", "\x1bu", "\x1b[13;2u", "\x1b[27u", "\x1b[99;5u", "\x1b[57441;2u", keys.F9),
]
_COMMANDS = "help clear resume model effort diff undo rewind redo compact context cost permissions tasks mcp find"
_LINES = [
    *(
        f"/{name}"
        for name in [
            *_COMMANDS.split(),
            "diff all",
            "diff session",
            "history",
            "export",
            "theme",
            "every 1s !echo tick",
            "new words",
        ]
    ),
    *["go on"] * 10,
    *("y", "a", "n", "n not that", "s", "r", "d", "f", "k", "!echo mine", "!sleep 3", "see @notes.md", "汉字 [red] é"),
]
_PASTES = ("y", "one\rtwo\n\tthree", "\x1b[31m‮\x00[/]", "word " * 600, "line\n" * 200, "👩‍💻" * 40)
_REPLY = "# Title\n\nSome **words**, 汉字 and `code`.\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```py\nx = 1\n```\n" * 3


def _reply(chance):
    name = f"f{chance.randrange(4)}"
    calls = [
        call("bash", command=f"seq 300; touch {name}"),
        call("bash", command="sleep 1"),
        call("bash", command="seq 50; sleep 20", run_in_background=True),
        call("task_output", task_id="bg_0001", wait=1),
        call("write_file", path=f"{name}.py", content="x = 1\n" * 60),
        call("edit_file", path=f"{name}.py", old_text="x = 1", new_text="x = 2", replace_all=True),
        call("read_file", path="notes.md"),
        call("grep", pattern="x"),
        call("ask_user", question="Which?", choices=["One", "Two " * 40]),
        call("propose_plan", plan=_REPLY),
        call("todo_write", todos=[{"content": "An item", "status": "pending"}] * 3),
        call("subagent", description="look", prompt="look"),
    ]
    return Reply([text(_REPLY), *chance.sample(calls, chance.randrange(3))], chunk=20, pace=0.005)


def _act(app, chance):
    kind = chance.choices(("key", "burst", "line", "paste", "mouse", "resize"), (8, 3, 7, 1, 3, 1))[0]
    if kind == "resize":
        size = chance.choice([(chance.randint(1, 30), chance.randint(1, 12)), (chance.randint(30, 220), 45), (80, 24)])
        app.resize(*size)
        return size
    if kind == "mouse":
        place, to = (f"{chance.randint(1, 90)};{chance.randint(1, 40)}" for _ in range(2))
        moves = [f"0;{place}M", f"0;{place}m"], [f"0;{place}M", f"32;{to}M", f"0;{to}m"], [f"64;{place}M"] * 5
        typed = "".join(f"\x1b[<{move}" for move in chance.choice(moves))
    elif kind == "paste":
        typed = chance.choice((keys.pasted, str))(chance.choice(_PASTES))
    elif kind == "line":
        typed = keys.CTRL_U + chance.choice(_LINES) + keys.ENTER
    else:
        typed = "".join(chance.choices(_KEYS, k=1 if kind == "key" else chance.randint(2, 12)))
    app.press(typed)
    return typed[:60]


def _still_listens(app):
    """Ctrl-C leads back to the input from anywhere."""
    app.resize(100, 30)
    for attempt in range(15):
        app.process.send_signal(signal.SIGCONT)  # as `fg` would, if Ctrl-Z reached the editor
        app.press(f"{keys.CTRL_C * 3}ping{attempt}")
        with contextlib.suppress(TimeoutError):
            app.screen()
            app.wait(rf"ping{attempt} *│\n╰", timeout=1)
            return True
    return False


def play(seed, actions):
    """What went wrong; empty if nothing did."""
    chance, replies = random.Random(seed), random.Random(seed)
    script = [lambda _: _reply(replies)] * 5000
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, Model(*script) as model:
        project, home = Path(scratch, "project"), Path(scratch, "home")
        for folder in (project, home):
            folder.mkdir()
        (project / "notes.md").write_text("Notes\n")
        # A burst can spell anything after a `!`, so its commands find only harmless programs.
        env = environment(model.url) | {"HOME": str(home), "EDITOR": "true", "PATH": _harmless_path(Path(scratch))}
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), model.url)  # /login must not find a way out
        env["PYTHONFAULTHANDLER"] = "1"
        mode = chance.choice(("default", "default", "plan", "bypassPermissions"))
        with keys.App(project, env, "--permission-mode", mode) as app:
            app.see(keys.EMPTY)
            done, faults = [], []
            while len(done) < actions and app.process.poll() is None:
                done.append(_act(app, chance))
                time.sleep(chance.choice((0, 0.003, 0.02, 0.06)))  # the pace is part of the input
            if app.process.poll() is None and not _still_listens(app) and app.process.poll() is None:
                faults.append(f"it no longer listens\n{app.screen()}")
            app.process.send_signal(signal.SIGABRT if faults else signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                app.process.wait(20)
            if app.process.returncode is None:
                app.process.send_signal(signal.SIGABRT)  # it prints where each thread stands
                app.process.send_signal(signal.SIGCONT)
            if (status := app.process.wait()) not in (0, 143):
                faults.append(f"exit status {status}\n{app.raw[-12000:].decode(errors='replace')}")
        kill_hosts(home)  # it may have chosen /detach, or left a turn running
        logs = "".join(log.read_text() for log in home.glob("**/tui-agent.log"))
        faults += re.findall(r"Traceback.{0,6000}", logs, re.S)[:1]
        faults += re.findall(rb"Traceback.{0,3000}", app.raw, re.S)[:1]
        faults += model.violations[:1]
    return f"seed {seed}: " + "\n".join(map(str, faults)) + f"\nlast input: {done[-12:]}" if faults else ""


def _harmless_path(scratch):
    (folder := scratch / "bin").mkdir()
    for name in ("bash", "sh", "git", "seq", "sleep", "touch", "setsid", "true"):
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.monkey", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--actions", type=int, default=200, help="for each seed")
    parser.add_argument("--at-once", type=int, default=2)
    options = parser.parse_args()
    seeds, failed = range(options.first, options.first + options.seeds), 0
    with ProcessPoolExecutor(options.at_once) as pool:
        for fault in filter(None, pool.map(play, seeds, [options.actions] * len(seeds))):
            failed += 1
            print(fault, flush=True)
    print(f"{len(seeds)} seeds of {options.actions} actions; {failed} failed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
