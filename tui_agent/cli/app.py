"""Starts the full-screen app: attaches to a live session, or starts a host beside the screen."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.attach import starting
from tui_agent.errors import SessionInUse, UserError
from tui_agent.frontends.tui import launch
from tui_agent.host.spec import HostSpec

if TYPE_CHECKING:
    from tui_agent.attach.switchboard import Switchboard
    from tui_agent.bootstrap import Bootstrap
    from tui_agent.frontends.tui.early import EarlyInput
    from tui_agent.storage.hosts import HostRecord


def live_host(project: Path, prefix: str) -> HostRecord | None:
    """Of the session that `--resume PREFIX` names. It is found from any folder."""
    from tui_agent.storage import hosts
    from tui_agent.storage.journal_files import journals

    if not (live := [host for host in hosts.running() if host.session.id.startswith(prefix)]):
        return None
    saved = [path.stem for path in journals(None if prefix else project) if path.stem.startswith(prefix)]
    named = {*saved, *(host.session.id for host in live)} if prefix else set(saved[:1])
    return next((host for host in live if named == {host.session.id}), None)


def require_terminal() -> None:
    if not (os.isatty(0) and os.isatty(1) and os.isatty(2)):
        raise UserError("The full-screen app needs a terminal. For scripts and pipes, use `tui-agent -p PROMPT`.")


def run(spec: HostSpec, start: launch.Start, tour: bool = False) -> int:
    require_terminal()
    env = dict(os.environ)  # before the project's settings add to it
    resumes = spec.session_id is not None and not (spec.flags.fork or tour)
    if live := live_host(Path(spec.project), spec.session_id or "") if resumes else None:
        spec = spec._replace(session_id=live.session.id, project=live.session.project)
        return launch.run(launch.early_input("", start), lambda _: True, lambda: _connect(None, spec, env), start)
    from tui_agent.bootstrap import Bootstrap

    bootstrap = Bootstrap(Path(spec.project), spec.flags, spec.options, tour)
    bootstrap.prepare_resume(spec.session_id)
    preferences = bootstrap.preferences()
    spec = spec._replace(project=preferences.project)
    may_be_refused = spec.session_id is not None or preferences.sandbox or bool(spec.flags.new_session_id)
    shows_set_up = preferences.needs_setup or tour
    early = None if shows_set_up else launch.early_input(f" {preferences.mode} · {preferences.model}", start)
    # macOS allows few of its libraries after a fork. The tour and the set-up have state that only a fork hands over.
    if sys.platform == "linux" or shows_set_up:
        started = _fork_host(spec, bootstrap, None if may_be_refused else early)
    else:
        started = starting.spawn_host(spec, env)

    def has_answered(seconds: float) -> bool:
        return may_be_refused and bool(select.select([started.connection], [], [], max(0, seconds))[0])

    return launch.run(early, has_answered, lambda: _connect(started, spec, env), start)


def _fork_host(spec: HostSpec, bootstrap: Bootstrap, early: EarlyInput | None) -> starting.Started:
    """`early` takes typing meanwhile."""
    with contextlib.ExitStack() as on_failure:
        if early:
            on_failure.callback(early.abandon)
            early.start()
        starting.load_shared()
        with early.without_thread() if early else contextlib.nullcontext():
            started = starting.fork_host(spec, bootstrap)
        on_failure.pop_all()
    return started


def _connect(started: starting.Started | None, spec: HostSpec, env: Mapping[str, str]) -> Switchboard:
    from tui_agent.attach import link
    from tui_agent.attach.switchboard import Switchboard

    if started:
        with contextlib.suppress(SessionInUse):  # another screen may have been quicker
            return Switchboard(link.to_started(started), spec, env)
        from tui_agent.storage import sessions

        spec = spec._replace(session_id=sessions.find(Path(spec.project), spec.session_id or "").stem)
    if (first := link.reach(spec, env)).is_ours:
        return Switchboard(first, spec, env)
    from tui_agent.attach.flags import requests_for

    return Switchboard(first, spec, env, requests_for(spec, first.welcome.spec, first.welcome.status.session_id))
