"""Job hosts: connect, provision, fetch results, clean up."""

from __future__ import annotations

import asyncio
import base64
import re
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from shlex import join, quote

from tui_agent.errors import UserError
from tui_agent.jobs.records import OPTIONS, PROMPT, STDERR, TRAJECTORY, JobRecord
from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.base import Sandbox
from tui_agent.jobs.sandboxes.client import SandboxClient, ScriptReply
from tui_agent.jobs.sandboxes.detached import DetachedCommand
from tui_agent.jobs.sandboxes.e2b import E2BSandbox
from tui_agent.jobs.sandboxes.execution import BUDGET_SPENT, exec_and_wait
from tui_agent.jobs.sandboxes.local import LocalSandbox
from tui_agent.jobs.sandboxes.ssh import SSHSandbox
from tui_agent.jobs.workspace.archive import ARCHIVE
from tui_agent.jobs.workspace.checkout import PACK, SPARSE_LIST, check_out, copy_refs_and_config
from tui_agent.jobs.workspace.collect import collect_changes
from tui_agent.jobs.workspace.snapshot import Snapshot, write_pack
from tui_agent.system import atomic
from tui_agent.system.text import one_line

STEP_TIMEOUT = 1800  # seconds for installing on a remote, or for collecting changes there
E2B_LIFETIME = 3600  # the longest that every plan allows
_FETCH_BYTES = 1 << 20

_CHECK_REMOTE = """
command -v git >/dev/null || {{ reply refused "The remote has no git on its PATH; install it there."; exit; }}
for name in python3 python3.14 python3.13 python3.12 python3.11 ''; do
    [ -n "$name" ] || {{ reply refused "The remote has no Python 3.11 or later on its PATH; install it there."; exit; }}
    "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
done
folder=${{XDG_STATE_HOME:-$HOME/.local/state}}/tui-agent/guest-jobs
(umask 077; mkdir -p "$folder") || {{ reply refused "Cannot make $folder on the remote."; exit; }}
reply ready "$name|$(cd "$folder" && pwd -P)/{id}|${{XDG_CACHE_HOME:-$HOME/.cache}}/tui-agent"
"""


class HostUnreachable(UserError):
    """The job's machine does not answer now, which says nothing about the job."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. Try again later.")
        self.problem = problem


@contextmanager
def as_user_errors(where: str) -> Iterator[None]:
    try:
        yield
    except (ConnectionError, TimeoutError) as error:
        raise HostUnreachable(f"Cannot reach {where}: {one_line(str(error)).rstrip('.')}") from error
    except OSError as error:
        raise UserError(f"{error.filename or 'The system says'}: {error.strerror}. Check the disk.") from error


def validate_host(on: str) -> None:
    ssh = r"ssh://([\w.%+@-]+@)?(\w[\w.-]*|\[[\w:.%]+\])(:(?P<port>\d{1,5}))?/?"
    match = re.fullmatch(rf"local|e2b(:[\w./:-]+)?|{ssh}", on)
    if not match or not 0 < int(match["port"] or 22) < 1 << 16:
        raise UserError(f"Cannot run a job on {one_line(on, 80)!r}; use local, ssh://USER@HOST:PORT or e2b[:TEMPLATE].")


@asynccontextmanager
async def connect(record: JobRecord, retry_for: float) -> AsyncIterator[Host]:
    async with _make_sandbox(record, retry_for) as sandbox:
        if isinstance(sandbox, E2BSandbox) and not record.sandbox_id:
            record.sandbox_id = sandbox.sandbox_id
            record.save()
        client = SandboxClient(sandbox, retry_for=retry_for)
        yield RemoteHost(record, client) if record.remote else LocalHost(record, client)


def _make_sandbox(record: JobRecord, retry_for: float) -> Sandbox:
    first_contact = min(retry_for, 10)  # a host that has not answered yet is more likely mistyped than down
    if not record.remote:
        return LocalSandbox(keep=True)
    if record.where.startswith("ssh://"):
        return SSHSandbox(record.where, keep=True, retry_for=first_contact)
    if record.sandbox_id:
        return E2BSandbox(sandbox_id=record.sandbox_id, lifetime=E2B_LIFETIME, retry_for=retry_for)
    return E2BSandbox(
        template=record.where.partition(":")[2] or None,
        lifetime=E2B_LIFETIME,
        keep=True,
        retry_for=first_contact,
        lifecycle={"on_timeout": "pause"},  # not destroyed: the user may not look until tomorrow
        metadata={"job": record.id},
    )


class Host(ABC):
    def __init__(self, record: JobRecord, client: SandboxClient) -> None:
        self.record = record
        self.client = client

    @property
    def agent(self) -> DetachedCommand:
        return DetachedCommand(self.client, f"{self.record.host_folder}/runs/agent", self.record.mark)

    async def poll(self) -> ScriptReply:
        return await self.agent.poll()

    @abstractmethod
    async def provision(self, snapshot: Snapshot, *, with_mcp: bool) -> None:
        """Makes the copy and all else that the agent needs, and sets the record's host_folder and python."""

    @abstractmethod
    async def fetch_logs(self) -> None:
        """Brings the trajectory and stderr in the record's folder up to date."""

    @abstractmethod
    async def collect(self) -> None:
        """Puts the archive of the changes so far in the record's folder."""

    @abstractmethod
    async def release(self) -> None:
        """Removes what the job has outside the record's folder."""


class LocalHost(Host):
    """This machine, where a job works in its record's folder."""

    async def provision(self, snapshot: Snapshot, *, with_mcp: bool) -> None:
        self.record.host_folder, self.record.python = str(self.record.folder), sys.executable
        Path(self.agent.folder).mkdir(parents=True)
        await check_out(self.record.folder, snapshot.tree, snapshot.head)
        if snapshot.head:
            await copy_refs_and_config(snapshot.root, self.record.folder)

    async def poll(self) -> ScriptReply:
        import psutil

        with suppress(OSError, ValueError, psutil.Error):  # the usual answer needs no shell
            launcher = psutil.Process(int(Path(self.agent.folder, "pid").read_text()))
            if f"{self.agent.folder}/launcher" in launcher.cmdline():
                return ScriptReply("running")
        return await super().poll()

    async def fetch_logs(self) -> None:
        pass

    async def collect(self) -> None:
        await collect_changes(self.record.folder, self.record.tree)

    async def release(self) -> None:
        pass


class RemoteHost(Host):
    async def provision(self, snapshot: Snapshot, *, with_mcp: bool) -> None:
        from tui_agent.jobs.bundle import make_bundle

        record = self.record
        reply = await self._run_script(_CHECK_REMOTE.format(id=record.id))
        system_python, folder, cache = reply.detail.split("|", 2)
        bundle = await asyncio.to_thread(make_bundle, with_mcp)
        venv = f"{cache}/{bundle.name}"
        record.host_folder, record.python = folder, f"{venv}/bin/python"
        record.save()  # before the folder is made, so that an interrupted start can still remove it
        await self._run_script(f"umask 077; mkdir -p {quote(self.agent.folder)}; reply done")
        pack = await write_pack(record.folder, snapshot)
        for name in (PACK, SPARSE_LIST, PROMPT, OPTIONS):
            await self.client.write(f"{folder}/{name}", record.folder / name)
        pack.unlink()
        await self.client.write(f"{folder}/bundle.zip", bundle.data)
        await self.client.write(f"{folder}/install.py", Path(__file__).with_name("installer.py"))
        install = join([system_python, f"{folder}/install.py", f"{folder}/bundle.zip", venv])
        await self._run_step("set up tui-agent", f"{install} && {self._workspace_command('unpack', snapshot.head)}")

    async def fetch_logs(self) -> None:
        for name in (TRAJECTORY, STDERR):
            await self._fetch(name, self.record.folder / name)

    async def collect(self) -> None:
        await self._run_step("collect the job's changes", self._workspace_command("collect"))
        with atomic.replacing(self.record.folder / ARCHIVE) as temporary:
            await self._fetch(ARCHIVE, temporary)

    async def release(self) -> None:
        if isinstance(self.client.sandbox, E2BSandbox):
            await self.client.sandbox.destroy()
        elif self.record.host_folder.endswith(f"/guest-jobs/{self.record.id}"):
            folder = quote(self.record.host_folder)
            await self._run_script(f"chmod -R u+rwX {folder}; rm -rf {folder}; reply done", timeout=600)
        self.record.host_folder = self.record.sandbox_id = ""
        self.record.save()

    async def _run_script(self, script: str, timeout: int = 30) -> ScriptReply:
        return await self.client.run_script(scripts.functions() + script, timeout=timeout)

    async def _run_step(self, description: str, cmd: str) -> None:
        """Runs a long command detached, so that a dropped connection does not restart it."""
        tag = secrets.token_hex()
        code, tail = await exec_and_wait(self.client.sandbox, cmd=cmd, time_budget_sec=STEP_TIMEOUT, tag=tag)
        if code:
            cause = f"it took over {STEP_TIMEOUT // 60} minutes" if code == BUDGET_SPENT else one_line(tail[-600:], 600)
            raise UserError(f"Could not {description} on {self.record.where}: {cause}")

    def _workspace_command(self, action: str, *arguments: str) -> str:
        """See workspace/__main__.py: the code on the remote may be from an earlier release."""
        record = self.record
        module = [record.python, "-P", "-m", "tui_agent.jobs.workspace"]
        return join([*module, action, record.host_folder, record.tree, *arguments])

    async def _fetch(self, name: str, target: Path) -> None:
        """Appends what `target` lacks of a remote file that only ever grows."""
        with target.open("ab") as file:
            while True:
                script = scripts.call("fetch", f"{self.record.host_folder}/{name}", file.tell(), _FETCH_BYTES)
                reply = await self.client.run_script(script, timeout=300)
                if file.write(base64.b64decode(reply.detail)) < _FETCH_BYTES:
                    return
