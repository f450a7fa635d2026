"""A batch's folder: the files of each attempt, and results.jsonl, which says what is done."""

from __future__ import annotations

import contextlib
import fcntl
import io
import itertools
import json
import os
import shlex
import shutil
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from tui_agent.errors import UserError
from tui_agent.jobs.batch.items import RESULTS, Item
from tui_agent.jobs.batch.spending import Ledger
from tui_agent.system import atomic

VERSION = 1
RESULT = "result.json"
_UNFINISHED = ".unfinished"


class Result(NamedTuple):
    """A line of results.jsonl has these keys, and `version`."""

    id: str
    attempt: int
    exit_code: int
    passed: bool | None
    cost_usd: float | None
    turns: int
    seconds: float
    status: Literal["passed", "failed", "broken"]
    error: str = ""  # why it did not complete
    denied: int = 0  # calls
    retries: int = 0  # of requests that the provider was too busy for
    task: str = ""  # the item's digest
    tree: str = ""  # the snapshot of the project
    model: str = ""
    files: int = 0  # that it changed
    answered: bool = True  # False if the model gave no reply; the next run tries it again

    def to_line(self) -> bytes:
        return json.dumps({**self._asdict(), "version": VERSION}).encode() + b"\n"


def parse(line: bytes, where: object) -> Result:
    try:
        fields = json.loads(line)
        if fields["version"] > VERSION:
            raise UserError(f"{where} was written by a newer tui-agent. Upgrade to go on with this batch.")
        return msgspec.convert([fields[name] for name in Result._fields], Result)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{where} is not the result of an attempt. Remove it, or give another --out.") from None


class Results:
    """One process at a time has the folder."""

    def __init__(self, folder: Path) -> None:
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")  # else a later batch's copies would hold these solutions
        self.folder = folder
        self.done: dict[tuple[str, int], Result] = {}
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another batch is running in {folder}. Wait for it, or give another --out.") from None
        self._path = folder / RESULTS
        with contextlib.suppress(FileNotFoundError), self._path.open("r+b") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n") or line.rstrip().endswith(b"}"):
                    if line.strip():
                        result = parse(line, f"Line {number} of {self._path}")
                        self.done[result.id, result.attempt] = result
                    if not line.endswith(b"\n"):
                        file.write(b"\n")
                elif line.startswith(b'{"id"'[: len(line)]):  # cut by a crash; its attempt's folder still has it
                    file.truncate(file.tell() - len(line))
                else:
                    parse(line, f"Line {number} of {self._path}")
        shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)
        self.ledger = Ledger(folder)

    def spent_on(self, name: str, attempt: int) -> float:
        """By all its tries."""
        result = self.done.get((name, attempt))
        return max((result and result.cost_usd) or 0.0, self.ledger.dollars.get((name, attempt), 0.0))

    def spent(self) -> float:
        return sum(self.spent_on(*key) for key in {*self.done, *self.ledger.dollars})

    def missing(
        self, items: Sequence[Item], attempts: int, retry_broken: bool, redo: Collection[str]
    ) -> list[tuple[Item, int]]:
        """Every first attempt comes before any second, in case the budget runs out."""
        missing, by_id = [], {item.id: item for item in items}
        stale = [  # beyond `attempts`, where they would pass for results of today's line
            (number, item)
            for (name, number), result in self.done.items()
            if number > attempts and (item := by_id.get(name))
            if name in redo or (result.task != item.digest and result.status != "broken")
        ]
        for number, item in (*itertools.product(range(1, attempts + 1), items), *stale):
            if (item.id, number) not in self.done and os.path.lexists(place := self.folder / item.id / str(number)):
                if not (place / RESULT).exists():
                    raise UserError(f"{place} is in the way, and no batch made it. Give another --out.")
                self._append(parse((place / RESULT).read_bytes(), place / RESULT))
            result = self.done.get((item.id, number))
            is_retried = result and result.status == "broken" and (retry_broken or result.task != item.digest)
            if not (result and result.answered) or item.id in redo or is_retried:
                missing.append((item, number))
            elif result.task != item.digest:
                raise UserError(
                    f"{self.folder} has results for the id {item.id!r}, but for another prompt, project, set-up or "
                    f"check. Give another --out, or replace them with --redo {shlex.quote(item.id)}."
                )
        return missing

    def add(self, archive: bytes) -> Result:
        """The files come first, so that a line always has them."""
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            result = parse(files.read(RESULT), "An attempt's result")
            files.extractall(unfinished := self.folder / _UNFINISHED)
        for path in unfinished.iterdir():
            _sync(path)
        (place := self.folder / result.id / str(result.attempt)).parent.mkdir(exist_ok=True)
        if self.done.pop((result.id, result.attempt), None):  # it was run again
            atomic.write(self._path, b"".join(each.to_line() for each in self.done.values()), 0o666)
            shutil.rmtree(place, ignore_errors=True)
        unfinished.rename(place)
        self._append(result)
        return result

    def _append(self, result: Result) -> None:
        with self._path.open("ab") as file:
            file.write(result.to_line())
        _sync(self._path)
        self.done[result.id, result.attempt] = result


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def pack(result: Result, files: Sequence[Path] = ()) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(RESULT, result.to_line())
        for path in files:
            archive.write(path, path.name)
    return data.getvalue()
