"""Where a job runs: reaching the place, furnishing it, fetching from it and giving it back."""

from __future__ import annotations

import asyncio
import base64
import re
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from shlex import join, quote

from tui_agent.errors import UserError
from tui_agent.jobs import far_side, workspace
from tui_agent.jobs.detached import BUDGET_SPENT, Link, Run, State, exec_and_wait
from tui_agent.jobs.hosted import E2BSandbox
from tui_agent.jobs.records import ARCHIVE, STDERR, TRAJECTORY, Record
from tui_agent.jobs.sandbox import Sandbox
from tui_agent.jobs.shell import LocalSandbox
from tui_agent.jobs.ssh import SSHSandbox
from tui_agent.system.text import one_line

CHORE_BUDGET = 1800
E2B_LIFETIME = 3600  # the longest that every plan allows
_FETCH_BYTES = 1 << 20

_SURVEY = """
command -v git >/dev/null || {{ reply refused "The remote has no git on its PATH; install it there."; exit; }}
for name in python3 python3.14 python3.13 python3.12 python3.11 ''; do
    [ -n "$name" ] || {{ reply refused "The remote has no Python 3.11 or later on its PATH; install it there."; exit; }}
    "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
done
folder=${{XDG_STATE_HOME:-$HOME/.local/state}}/tui-agent/guest-jobs
(umask 077; mkdir -p "$folder") || {{ reply refused "Cannot make $folder on the remote."; exit; }}
reply ready "$name|$(cd "$folder" && pwd -P)/{id}|${{XDG_CACHE_HOME:-$HOME/.cache}}/tui-agent"
"""


def check_place(on: str) -> None:
    ssh = r"ssh://([\w.%+@-]+@)?(\w[\w.-]*|\[[\w:.%]+\])(:(?P<port>\d{1,5}))?/?"
    place = re.fullmatch(rf"local|e2b(:[\w./:-]+)?|{ssh}", on)
    if not place or not 0 < int(place["port"] or 22) < 1 << 16:
        raise UserError(f"Cannot run a job on {one_line(on, 80)!r}; use local, ssh://USER@HOST:PORT or e2b[:TEMPLATE].")


@asynccontextmanager
async def reach(record: Record, patience: float) -> AsyncIterator[Host]:
    sandbox: Sandbox
    at_first = min(patience, 10)  # a place that has never answered is more likely mistyped than away
    if not record.remote:
        sandbox = LocalSandbox(keep=True)
    elif record.where.startswith("ssh://"):
        sandbox = SSHSandbox(record.where, keep=True, patience=at_first)
    elif record.sandbox_id:
        sandbox = E2BSandbox(sandbox_id=record.sandbox_id, lifetime=E2B_LIFETIME, patience=patience)
    else:  # paused, not destroyed, when its time is up: nobody may look before tomorrow
        template, pause = record.where.partition(":")[2] or None, {"on_timeout": "pause"}
        sandbox = E2BSandbox(
            template, lifetime=E2B_LIFETIME, keep=True, patience=at_first, lifecycle=pause, metadata={"job": record.id}
        )
    async with sandbox:
        if isinstance(sandbox, E2BSandbox) and not record.sandbox_id:
            record.sandbox_id = sandbox.sandbox_id
            record.save()
        yield (RemoteHost if record.remote else Host)(record, Link(sandbox, patience=patience))


class Host:
    """This machine, where a job works in its own record's folder."""

    def __init__(self, record: Record, link: Link) -> None:
        self.record = record
        self.link = link

    @property
    def run(self) -> Run:
        return Run(self.link, f"{self.record.far_folder}/runs/agent", self.record.mark)

    async def furnish(self, snapshot: workspace.Snapshot, with_mcp: bool) -> None:
        """Makes the copy, and fills in the record's far_folder and python."""
        self.record.far_folder, self.record.python = str(self.record.folder), sys.executable
        Path(self.run.folder).mkdir(parents=True)
        await workspace.check_out(self.record.folder, snapshot.tree, snapshot.head)
        if snapshot.head:
            await workspace.share_names(snapshot.root, self.record.folder)

    async def send(self, name: str) -> None:
        """Makes a file of the record's folder available to the job."""

    async def poll(self) -> State:
        import psutil

        with suppress(OSError, ValueError, psutil.Error):  # the usual answer needs no shell
            launcher = psutil.Process(int(Path(self.run.folder, "pid").read_text()))
            if f"{self.run.folder}/launcher" in launcher.cmdline():
                return State("running")
        return await self.run.poll()

    async def fetch_logs(self) -> None:
        pass

    async def collect(self) -> None:
        await workspace.collect(self.record.folder, self.record.tree)

    async def release(self) -> None:
        pass


class RemoteHost(Host):
    async def furnish(self, snapshot: workspace.Snapshot, with_mcp: bool) -> None:
        from tui_agent.jobs.bundle import make_bundle

        record = self.record
        survey = await self.link.ask(far_side.functions() + _SURVEY.format(id=record.id))
        python, far, cache = survey.detail.split("|", 2)
        bundle = await asyncio.to_thread(make_bundle, with_mcp)
        target = f"{cache}/{bundle.name}"
        record.far_folder, record.python = far, f"{target}/bin/python"
        record.save()  # before the folder is made, so that a start that is cut short can take it back
        await self.link.ask(f"{far_side.functions()}umask 077; mkdir -p {quote(self.run.folder)}; reply done")
        pack = await workspace.pack(record.folder, snapshot.tree, snapshot.head)
        await self.send(pack.name)
        await self.send(workspace.ABSENT)
        pack.unlink()
        await self.link.write(f"{far}/bundle.zip", bundle.data)
        await self.link.write(f"{far}/install.py", Path(__file__).with_name("installer.py"))
        install = join([python, f"{far}/install.py", f"{far}/bundle.zip", target])
        await self._carry_out("set up tui-agent", f"{install} && {self._workspace('unpack', snapshot.head)}")

    async def send(self, name: str) -> None:
        await self.link.write(f"{self.record.far_folder}/{name}", self.record.folder / name)

    async def poll(self) -> State:
        return await self.run.poll()

    async def fetch_logs(self) -> None:
        for name in (TRAJECTORY, STDERR):
            await self._fetch(name, self.record.folder / name)

    async def collect(self) -> None:
        await self._carry_out("gather the job's changes", self._workspace("collect"))
        draft = self.record.folder / f"{ARCHIVE}.part"
        draft.unlink(missing_ok=True)
        await self._fetch(ARCHIVE, draft)
        draft.replace(self.record.folder / ARCHIVE)

    async def release(self) -> None:
        if isinstance(self.link.sandbox, E2BSandbox):
            await self.link.sandbox.destroy()
        elif self.record.far_folder.endswith(f"/guest-jobs/{self.record.id}"):
            far = quote(self.record.far_folder)
            await self.link.ask(f"{far_side.functions()}chmod -R u+rwX {far}; rm -rf {far}; reply done", timeout=600)
        self.record.far_folder = self.record.sandbox_id = ""
        self.record.save()

    async def _carry_out(self, what: str, cmd: str) -> None:
        code, tail = await exec_and_wait(
            self.link.sandbox, cmd=cmd, time_budget_sec=CHORE_BUDGET, tag=secrets.token_hex()
        )
        if code:
            cause = f"it took over {CHORE_BUDGET // 60} minutes" if code == BUDGET_SPENT else one_line(tail[-600:], 600)
            raise UserError(f"Could not {what} on {self.record.where}: {cause}")

    def _workspace(self, action: str, *more: str) -> str:
        record = self.record
        return join([record.python, "-P", "-m", workspace.__name__, action, record.far_folder, record.tree, *more])

    async def _fetch(self, name: str, target: Path) -> None:
        """Appends what `target` lacks of a file that only ever grows."""
        with target.open("ab") as file:
            while True:
                request = far_side.call("fetch", f"{self.record.far_folder}/{name}", file.tell(), _FETCH_BYTES)
                if file.write(base64.b64decode((await self.link.ask(request, timeout=300)).detail)) < _FETCH_BYTES:
                    return
