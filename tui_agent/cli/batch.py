"""`tui-agent batch`: run each line of a file as a job, here or on Ray."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import functools
import gc
import os
import re
import shutil
import sys
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.errors import UserError
from tui_agent.settings.flags import Parser, add_agent_options, amount, count, settings_flags
from tui_agent.system.text import counted, plain

if TYPE_CHECKING:
    from tui_agent.jobs.batch.items import Item
    from tui_agent.jobs.batch.results import Results
    from tui_agent.settings.values import Settings

MAX_PARALLEL = 10_000
MAX_ATTEMPTS = 1000


def _parser() -> Parser:
    parser = Parser(prog="tui-agent batch", description="Run each line of a file as a job, on its own copy.")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    run = actions.add_parser("run", help="run what is missing of a batch", allow_abbrev=False)
    add = run.add_argument
    add(
        "file",
        metavar="FILE",
        type=Path,
        help="JSON Lines, each with a prompt, and perhaps id, project, setup and check",
    )
    add("--out", metavar="DIR", type=Path, required=True, help="where results go; give it again to go on")
    add("--on", default="local", metavar="PLACE", help="local, ray or ray://HOST:PORT")
    add("--parallel", metavar="N", type=count, help="attempts at once (default: 4, or on Ray one for each core)")
    add("--attempts", metavar="N", type=count, default=1, help="for each line (default: 1)")
    add("--total-budget-usd", metavar="X", type=amount, help="start no more attempts once this is spent")
    add("--retry-broken", action="store_true", help="run the broken attempts again")
    add("--redo", metavar="ID", action="append", default=[], help="run this id again, in place of its results")
    add_agent_options(run)
    return parser


def main(argv: list[str]) -> int:
    if argv[:1] == ["attempt"] and len(argv) == 3:
        from tui_agent.jobs.batch.keeper import keep

        keep(int(argv[1]), int(argv[2]), _attempt)
    options = _parser().parse_args(argv)
    if not re.fullmatch(r"local|ray(://\S+)?", options.on):
        raise UserError(f"A batch cannot run on {options.on!r}. Use local, ray or ray://HOST:PORT.")
    if (options.parallel or 0) > MAX_PARALLEL or options.attempts > MAX_ATTEMPTS:
        raise UserError(f"--parallel takes at most {MAX_PARALLEL:,}, and --attempts {MAX_ATTEMPTS:,}.")
    return _run(options)


def _attempt(folder: Path, order: bytes) -> None:
    gc.set_threshold(500_000)  # start-up makes many objects and little garbage
    from tui_agent.cli.job import run_agent
    from tui_agent.jobs.batch import attempt

    attempt.run(folder, order, functools.partial(run_agent, keeps_state_there=True))


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"tui-agent: {plain(text)}", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    from tui_agent.cli.arguments import current_project
    from tui_agent.jobs.batch import report
    from tui_agent.jobs.batch.items import read_items
    from tui_agent.jobs.batch.results import Results
    from tui_agent.jobs.workspace.archive import PATCHES

    items, out = read_items(options.file, current_project()), Path(os.path.realpath(options.out))
    if inside := next((item for item in items if item.project.is_relative_to(out)), None):
        raise UserError(f"--out must not hold a project, and it holds {inside.project}. Name a new folder.")
    if unknown := set(options.redo) - {item.id for item in items}:
        raise UserError(f"--redo names {min(unknown)!r}, which is no id in {options.file}.")
    results = Results(out)
    status = None
    if missing := results.missing(items, options.attempts, options.retry_broken, options.redo):
        status = _run_missing(options, items, missing, results)
    elif options.model:
        _require_same_model(results, {item.id: options.model for item in items}, ())
    print(plain(report.summary(items, options.attempts, results.done)), flush=True)
    own = [[results.done.get((item.id, n + 1)) for n in range(options.attempts)] for item in items]
    if left := sum(result is None for attempts in own for result in attempts):
        _say(f"Not run yet: {counted(left, 'attempt')}. The same command goes on with what is missing.")
    if (more := results.spent() - sum(result.cost_usd or 0 for result in results.done.values())) > 1e-9:
        _say(f"Tries that were interrupted or replaced have cost {report.dollars(more)} more.")
    if any(result and result.status == "broken" for attempts in own for result in attempts):
        _say("--retry-broken runs the broken attempts again.")
    if patches := next(out.glob(f"*/*/{PATCHES}"), None):
        _say(f"Commits on other branches or in a stash are not in changes.diff, but beside it, as in {patches}.")
    return status or int(not all(any(each and each.status == "passed" for each in attempts) for attempts in own))


def _require_same_model(results: Results, models: Mapping[str, str], again: Container[tuple[str, int]]) -> None:
    """`models` has a name for each id. That of a provider may stand before it."""
    for key, result in results.done.items():
        model = models.get(result.id)
        if key not in again and result.model and model and not model.endswith(result.model):
            raise UserError(f"{results.folder} has results of {result.model}, not of {model}. Give another --out.")


def _run_missing(
    options: argparse.Namespace, items: Sequence[Item], missing: Sequence[tuple[Item, int]], results: Results
) -> int:
    """Returns the exit status of a signal, if one stopped it."""
    from tui_agent.jobs.batch import places, report, sources
    from tui_agent.jobs.batch.driver import Driver
    from tui_agent.jobs.spec import JobSpec
    from tui_agent.system.signals import on_signals
    from tui_agent.system.spawn import spawn

    spec, remote, loader = JobSpec.from_flags("", options), options.on != "local", _Loader(options)
    address = "" if not remote else options.on if "://" in options.on else os.environ.get("RAY_ADDRESS", "")
    with contextlib.ExitStack() as at_end:
        scratch = _scratch_folder(results.folder)
        at_end.callback(shutil.rmtree, scratch, ignore_errors=True)
        paths = (item.project for item in dict(missing))
        projects = asyncio.run(
            sources.prepare(
                paths, lambda path: spec.settings_from(loader.load(path)), scratch, results.folder, remote=remote
            )
        )
        again = {(item.id, number) for item, number in missing}
        _require_same_model(results, {item.id: loader.models.get(item.project, "") for item in items}, again)
        loader.finish(is_cluster=bool(address))
        trees = {item.id: projects[item.project].source.snapshot.tree for item in items if item.project in projects}
        if any(result.tree not in ("", trees.get(result.id, result.tree)) for result in results.done.values()):
            _say("A project has changed since the earlier attempts. The new ones start from it as it is now.")
        place = places.OnRay(address, options.parallel, loader.with_mcp) if remote else places.Here(options.parallel)
        at_end.callback(place.close)
        wanted = ((item.id, number + 1) for item in items for number in range(options.attempts))
        progress = report.Progress([results.done[key] for key in wanted if key not in again], len(missing))
        at_end.callback(progress.end)
        driver: Driver = Driver(
            place=place,
            projects=projects,
            spec=spec,
            results=results,
            budget=options.total_budget_usd,
            remote=remote,
            on_change=lambda result: progress.show(result, len(driver.running), driver.limit < place.parallel),
        )

        async def until_signalled() -> int:
            running, received = spawn(driver.run(missing)), list[int]()

            def stop(number: int) -> None:
                if not received:  # a second cancel would cut the clean-up short
                    running.cancel()
                received.append(number)

            on_signals(stop)
            with contextlib.suppress(asyncio.CancelledError):
                await running
            return 128 + received[0] if received else 0

        status = asyncio.run(until_signalled())
    if driver.stopped_because:
        _say(driver.stopped_because)
    return status


def _scratch_folder(out: Path) -> Path:
    """For the snapshots. Its name is fixed, so that the next run clears what a killed one left."""
    from tui_agent.system.paths import make_private, project_key, state_dir

    shutil.rmtree(folder := state_dir() / "batches" / project_key(out), ignore_errors=True)
    return Path(os.path.realpath(make_private(folder)))


class _Loader:
    """Loads the settings of each project, and says each thing about them once."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.with_mcp = False
        self.models: dict[Path, str] = {}
        self._options = options
        self._env = dict(os.environ)
        self._notices: dict[str, None] = {}
        self._keys: set[str] = set()  # variables
        self._urls: set[str] = set()

    def load(self, project: Path) -> Settings:
        from tui_agent.bootstrap import load
        from tui_agent.cli.job import notices_of
        from tui_agent.providers.models import Models

        options, settings = self._options, load(project, settings_flags(self._options))
        os.environ.clear()  # one project's proxy is not another's
        os.environ.update(self._env)
        if options.total_budget_usd and settings.model:
            models = Models(settings, False)
            if models.price(models.choose(settings.model, is_name=True).name, {}) is None:
                raise UserError(f"The price of {settings.model} is unknown, so --total-budget-usd cannot hold.")
        self._notices |= dict.fromkeys(notices_of(settings))
        self.models[project] = settings.model or ""
        self._keys |= (self._env.keys() - settings.command_env.keys()) - {"VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT"}
        self._urls.add(settings.endpoint.base_url)
        self.with_mcp |= bool(settings.mcp_servers)
        return settings

    def finish(self, is_cluster: bool) -> None:
        """Also takes the keys out of this process's environment, which Ray and each attempt inherit."""
        from tui_agent.settings.endpoint import is_loopback

        for notice in self._notices:
            _say(notice)
        for url in filter(is_loopback, self._urls if is_cluster else ()):
            _say(f"Each node will look for {url} on itself, not on this machine.")
        for name in self._keys:
            del os.environ[name]
