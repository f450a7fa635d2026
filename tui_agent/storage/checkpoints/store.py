"""The private git repository. Git gets bytes and never sees the project, so no user config applies."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from tui_agent.errors import UserError
from tui_agent.system import git
from tui_agent.system.paths import make_private, write_private
from tui_agent.system.regex import regex

VERSION = "1"
RESERVE_BYTES = 5_000_000  # disk space that a snapshot leaves free for the journal
_LEFTOVERS = ("fast_import_crash_*", "objects/pack/*.keep", "objects/*/tmp_*", "refs/snapshots/*.lock")
_UNPACKED_BELOW = 100  # git unpacks a pack with fewer objects, which doubles the space needed
_CONFIG = b"""[core]
repositoryformatversion = 0
bare = true
compression = 1
quotePath = false
"""
_RAW_DIFF = regex(rb"[0-9a-f]{40} [0-9a-f]{40}\n|:\d+ \d+ (\w+) (\w+) \w\0([^\0]+)\0")


class OperationCancelled(Exception):
    """The caller has cancelled."""


class TreeEdit(NamedTuple):
    """One change to a tree."""

    path: str
    content: bytes | str | None  # the bytes, the id of a stored blob, or None to remove the entry
    mode: str = "100644"


class WrittenTree(NamedTuple):
    tree: str
    ref: str  # the name that keeps the tree from being pruned; it begins with the time


def blob_id(content: bytes) -> str:
    import hashlib

    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def stored_version(folder: Path) -> str | None:
    try:
        return (folder / "version").read_text(errors="replace").strip() or None
    except FileNotFoundError:
        return None


def ref_age(ref: str) -> float:
    return time.time() - int(ref.partition("-")[0])


def _quoted(path: str) -> bytes:
    return b'"%b"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path))


class Store:
    """One operation's use of the repository. It runs in a worker thread, and `cancel` is called from outside."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.repository = folder / "git"
        self.refs = self.repository / "refs" / "snapshots"
        self._cancel_lock = threading.Lock()
        self._cancelled = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock_fds: tuple[int, ...] = ()
        self.uncancellable = False

    def cancel(self) -> None:
        with self._cancel_lock:
            if not self.uncancellable:
                self._cancelled.set()
                if self._process:
                    git.kill(self._process)

    def check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise OperationCancelled

    def forbid_cancel(self) -> None:
        with self._cancel_lock:
            self.check_cancelled()
            self.uncancellable = True

    @contextlib.contextmanager
    def locked(self, *, exclusive: bool = False) -> Iterator[None]:
        """Locks the store, creating it if needed. A shared lock waits; an exclusive one raises BlockingIOError."""
        if (version := stored_version(self.folder)) not in (None, VERSION):
            raise UserError(f"The checkpoints in {self.folder} have the newer format {version}. Upgrade tui-agent.")
        descriptor = os.open(make_private(self.folder) / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while True:
                try:
                    fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if exclusive:
                        raise
                    if self._cancelled.wait(0.02):
                        raise OperationCancelled from None
            self._lock_fds = (descriptor,)
            if not stored_version(self.folder):
                make_private(self.refs)
                make_private(self.repository / "objects" / "pack")
                write_private(self.repository / "HEAD", b"ref: refs/heads/unused\n")
                write_private(self.repository / "config", _CONFIG)
                write_private(self.folder / "version", f"{VERSION}\n".encode())
            yield
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _git(self, *arguments: str, input: bytes | None = None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yields a git command's stdin and stdout. On exit it waits for git, and raises if git failed."""
        if not shutil.which("git"):
            raise UserError("Checkpoints need git, which is not on PATH. Install git to use /diff, /undo and /rewind.")
        with tempfile.TemporaryFile(dir=self.folder) as errors, tempfile.TemporaryFile(dir=self.folder) as input_file:
            input_file.write(input or b"")
            input_file.seek(0)
            with self._cancel_lock:
                self.check_cancelled()
                process = self._process = git.Git(self.repository, env={"GIT_DIR": "."}, isolated=True).start(
                    *arguments,
                    stdin=subprocess.PIPE if input is None else input_file,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    pass_fds=self._lock_fds,
                    umask=0o077,
                )
            assert process.stdout
            try:
                with contextlib.suppress(BrokenPipeError), process:
                    yield process.stdin or input_file, process.stdout
            finally:
                process.stdout.close()
                process.wait()
            self.check_cancelled()
            if process.returncode not in (0, -signal.SIGPIPE):  # SIGPIPE: the caller stopped reading
                errors.seek(0)
                cause = errors.readline(300).decode(errors="replace").strip() or f"status {process.returncode}"
                raise UserError(f"Checkpoints failed ({cause}). Check the free space, or delete {self.folder}.")

    def run(self, *arguments: str, input: bytes = b"", limit: int = -1) -> bytes:
        with self._git(*arguments, input=input) as (_, output):
            return output.read(limit)

    def write_tree(self, edits: Iterable[TreeEdit], base: str = "", *, reserve_space: bool = False) -> WrittenTree:
        """Every tree has a ref of its own, so writers never wait for each other and no stale lock is in the way."""
        ref = f"{int(time.time())}-{os.urandom(6).hex()}"
        with self._git("fast-import", "--quiet", "--done", "--depth=0") as (stream, output):
            stream.write(f"commit refs/snapshots/{ref}\nmark :1\ncommitter tui-agent <> 0 +0000\n".encode())
            # The message makes the pack unique: git fails if two writers make the same one at once.
            stream.write(f"data {len(ref)}\n{ref}\n".encode())
            if base:
                stream.write(f'M 040000 {base} ""\n'.encode())
            written = room = 0
            for count, (path, content, mode) in enumerate(edits):
                self.check_cancelled()
                size = len(content) if isinstance(content, bytes) else 0
                written, room = written + size, room - size
                if reserve_space and room <= 0:
                    room = self._room(size + (written if count < _UNPACKED_BELOW else 0))
                if content is None:
                    stream.write(b"D %b\n" % _quoted(path))
                elif isinstance(content, str):
                    stream.write(b"M %b %b %b\n" % (mode.encode(), content.encode(), _quoted(path)))
                else:
                    stream.write(
                        b"M %b inline %b\ndata %d\n%b\n" % (mode.encode(), _quoted(path), len(content), content)
                    )
            stream.write(b'\nls :1 ""\ndone\n')
            stream.close()
            answer = output.read()
        return WrittenTree(answer.split()[2].decode(), ref)

    def _room(self, needed: int) -> int:
        """How many more bytes may be written before free space is checked again."""
        if (room := shutil.disk_usage(self.folder).free - RESERVE_BYTES - needed) < 0:
            raise UserError(f"The disk of {self.folder} is nearly full. Free some space.")
        return room // 4

    def remove_leftovers(self) -> None:
        """Removes what a failed or killed git left. Needs the exclusive lock: a running git has such files too."""
        for pattern in _LEFTOVERS:
            for path in self.repository.glob(pattern):
                path.unlink()

    def require(self, trees: Iterable[str]) -> None:
        wanted = set(trees)
        if all(re.fullmatch("[0-9a-f]{40}", tree) for tree in wanted):
            found = self.run("cat-file", "--batch-check", input="".join(f"{tree}\n" for tree in wanted).encode())
            if found.count(b" tree ") == len(wanted):
                return
        raise UserError(
            "That checkpoint has been pruned or deleted, so its files cannot be restored. Pick a later turn."
        )

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[list[tuple[str, str | None, str | None]]]:
        """For each pair of trees, the entries that differ, with their old and new blobs."""
        input = "".join(f"{old} {new}\n" for old, new in pairs).encode()
        differences: list[list[tuple[str, str | None, str | None]]] = []
        for found in _RAW_DIFF.finditer(self.run("diff-tree", "--stdin", "-r", "-z", "--no-renames", input=input)):
            if found[3] is None:
                differences.append([])
            else:
                old, new = (blob.decode() if blob.strip(b"0") else None for blob in found.group(1, 2))
                differences[-1].append((os.fsdecode(found[3]), old, new))
        return differences

    def entries(self, tree: str, folders: Sequence[str]) -> list[str]:
        return os.fsdecode(self.run("ls-tree", "-r", "-z", "--name-only", tree, *folders)).split("\0")[:-1]

    @contextlib.contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes | None]]:
        """A reader of blobs by id, which gives None for one that is lost."""
        with self._git("cat-file", "--batch") as (requests, output):

            def read(blob: str) -> bytes | None:
                requests.write(f"{blob}\n".encode())
                requests.flush()
                header = output.readline().split()
                content = output.read(int(header[2]) + 1)[:-1] if len(header) == 3 else b""
                return content if blob_id(content) == blob else None

            yield read
