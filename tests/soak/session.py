"""One session of the soak, in a scratch home and a process of its own."""

import contextlib
import ctypes
import json
import os
import random
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from tests.soak import audit
from tests.soak.plan import Planner
from tests.soak.server import SoakModel
from tests.soak.user import Stuck, User
from tests.support.launching import PROGRAM, environment
from tests.support.openai_model import tables
from tests.support.terminal import alive, until

_PR_SET_CHILD_SUBREAPER = 36
_CONFIG = "[model]\ncontext_window = 200000\nidle_timeout = 1\n"


def _descendants():
    return [process for process in psutil.Process().children(recursive=True) if alive(process.pid)]


def _strays():
    with contextlib.suppress(TimeoutError):
        until(lambda: not _descendants(), "every process to end", 10)
    for process in _descendants():
        with contextlib.suppress(psutil.Error):
            yield f"stray process: {' '.join(process.cmdline())[:200]}"


def _end_descendants():
    while processes := _descendants():
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _furnish(folder, url, api):
    for path, content in {
        "runs": "",
        "project/free.sh": 'exec sh "$1.sh"\n',
        "project/free/.keep": "",
        "project/asked/.keep": "",
        "home/.config/tui-agent/config.toml": f'{_CONFIG}provider = "{api}"\n{tables(url)}',
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)


def _listed_tasks(project, env):
    listing = subprocess.check_output([*PROGRAM, "tasks", "list", "--json"], cwd=project, env=env, timeout=60)
    return [task["id"] for task in json.loads(listing)]


def soak(seed, rounds, source=None, api="anthropic"):
    """The faults found, and a tally of what happened. The scratch folder is kept if there is a fault."""
    # Orphans then become this process's children, which is how strays are found and known to be ours.
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    folder = Path(tempfile.mkdtemp(prefix=f"soak-{seed}-")).resolve()
    planner = Planner(seed)
    plans = [planner.round() for _ in range(rounds)]
    with SoakModel() as model:
        _furnish(folder, model.url, "anthropic" if api == "mixed" else api)
        env = environment(model.url, HOME=str(folder / "home"), **{"PYTHONPATH": source} if source else {})
        user = User(folder / "project", env, model, random.Random(seed) if api == "mixed" else None)
        try:
            faults = _play(user, plans)
            tasks = _listed_tasks(folder / "project", env)
        finally:
            _end_descendants()
            user.app.hang_up()
    works = [work for plan in plans for work in plan.works]
    runs = Counter(user.ran())
    runs.update({path.stem: path.read_text().count("+") for path in folder.glob("project/*/w*.txt")})
    hearing = audit.Hearing(model.requests)
    faults += [f"invalid request: {problem}" for problem in dict.fromkeys(model.violations)]
    faults += [f"unclean ending: {mishap}" for mishap in user.mishaps]
    faults += [
        f"bug: {text}" for log in folder.glob("home/**/tui-agent.log") if "Traceback" in (text := log.read_text())
    ]
    faults += audit.commands(hearing, works, runs, user.approved)
    if user.tally["rounds"] == rounds and user.app.process.returncode == 0:  # else some news is still on its way
        faults += [*audit.messages(hearing, user.accepted), *audit.notifications(hearing, tasks, works)]
    if faults:
        (folder / "user.log").write_text("\n".join(user.diary))
        (folder / "requests.jsonl").write_text("\n".join(request.history() for request in model.requests))
        faults.append(f"(the journal, the requests and what the user did are in {folder})")
    else:
        shutil.rmtree(folder)
    return faults, user.tally + model.tally + Counter(
        {
            "requests": len(model.requests),
            "messages returned to the input": hearing.returned_messages(),
            "commands and edits run": runs.total(),
            "tasks": len(tasks),
            "compactions": len({hearing.era(request) for request in model.requests} - {0}),
        }
    )


def _play(user, plans):
    try:
        for plan in plans:
            user.play(plan)
        user.finish()
    except Stuck as error:
        return [f"stuck after {user.tally['rounds']} rounds: {error}"]
    return list(_strays())
