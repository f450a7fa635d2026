"""Searches given files for a regex, with ripgrep or with our fallback, and formats the lines that they find."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, ToolError
from tui_agent.system.reading import read_regular
from tui_agent.system.regex import regex
from tui_agent.tools.files.codec import SAMPLE_BYTES, Codec
from tui_agent.tools.files.disk import MAX_FILE_BYTES

MAX_MATCHES = 200
MAX_COLUMNS = 300
MAX_SECONDS = 20
MAX_LINE_BYTES = 8_000_000  # both searchers hold a whole line in memory
_ARGUMENT_BYTES = 100_000  # file names for one process: well inside every system's limit
_POSITION = regex(rb"(\d+)(?:-|:(\d+):)")  # of a line of context, or of a match with its column in bytes


class Query(NamedTuple):
    pattern: str
    ignore_case: bool = False
    before: int = 0  # lines of context
    after: int = 0
    output: str = "content"  # or "files_with_matches", or "count"
    limit: int = MAX_MATCHES


class Search:
    def __init__(self, query: Query, root: Path, name: Callable[[Path], str], hidden: Callable[[Path], bool]) -> None:
        self._query, self._root, self._name, self._hidden = query, root, name, hidden
        self._names: dict[bytes, str] = {}  # empty for a file that is not shown
        self._characters_left = MAX_RESULT_CHARACTERS - 1500  # the rest is for the closing notes
        self._last_line = (b"", 0)
        self.lines: list[str] = []
        self.matches = 0
        self.too_long: set[str] = set()  # text files with a line that cannot be searched
        self.binary: list[str] = []  # files that match
        self.full = False

    async def run(self, files: list[str]) -> None:
        """A notebook is searched as read_file shows it, in a copy."""
        notebooks = [file for file in files if file.lower().endswith(".ipynb") and not self._hidden(self._root / file)]
        if not notebooks:
            return await self._run_in(self._root, files)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            copied = [file for file in notebooks if await asyncio.to_thread(_copy_cells, self._root, file, folder)]
            skipped = set(copied)
            await self._run_in(self._root, [file for file in files if file not in skipped])
            return await self._run_in(Path(folder), copied)

    async def _run_in(self, folder: Path, files: list[str]) -> None:
        error, found_before = "", len(self.lines)
        for command in _commands(self._query):
            error = await self._run_batches(command, folder, files)
            if not error or len(self.lines) > found_before:
                return
        raise ToolError(f"pattern is not a valid regex: {error}. Put a backslash before a literal ( [ or {{.")

    async def _run_batches(self, command: list[str], folder: Path, files: list[str]) -> str:
        """Checks each batch for huge lines while the one before it is searched. Returns an error message, if any."""
        loop = asyncio.get_running_loop()
        checks = (loop.run_in_executor(None, _split_off_huge, folder, batch) for batch in _batches(files))
        check = next(checks, None)
        while check and not self.full:
            batch, huge = await check
            check = next(checks, None)
            self.too_long.update(self._name(path) for path in huge if not self._hidden(path) and _is_text(path))
            if batch and (error := await self._collect([*command, *batch], folder)):
                return error
        return ""

    async def _collect(self, command: list[str], folder: Path) -> str:
        """Runs one process, and returns its error message, if any."""
        pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        longest = 6 * MAX_LINE_BYTES  # a line that is searched, if each byte turns into U+FFFD
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env={}, stdin=null, stdout=pipe, stderr=pipe, limit=longest
        )
        assert process.stdout
        try:
            with contextlib.suppress(asyncio.IncompleteReadError):
                while not self.full:
                    file = await process.stdout.readuntil(b"\0")
                    self._add(file[:-1], await process.stdout.readuntil(b"\n"))
        finally:
            if not process.stdout.at_eof():
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
            _, errors = await process.communicate()
        return errors.decode(errors="replace").strip()[-300:]

    def _name_to_show(self, file: bytes) -> str:
        if file not in self._names:
            path, self._names[file] = self._root / os.fsdecode(file), ""
            if not self._hidden(path):
                if _is_text(path):
                    self._names[file] = self._name(path)
                else:
                    self.binary.append(self._name(path))
        return self._names[file]

    def _add(self, file: bytes, row: bytes) -> None:
        if not (name := self._name_to_show(file)):
            return
        is_match, line = True, name
        if self._query.output == "count":
            line = f"{name}:{int(row)}"
        elif self._query.output == "content" and (position := _POSITION.match(row)):
            number, is_match = int(position[1]), bool(position[2])
            mark = ":" if is_match else "-"
            line = f"{name}{mark}{number}{mark}{_around(row[position.end() :], int(position[2] or 1) - 1)}"
            if (self._query.before or self._query.after) and self.lines and self._last_line != (file, number - 1):
                line = f"--\n{line}"
            self._last_line = file, number
        self._characters_left -= len(line) + 1
        self.full = (is_match and self.matches == self._query.limit) or self._characters_left < 0
        if not self.full:
            self.lines.append(line)
            self.matches += is_match


def _around(line: bytes, match: int) -> str:
    """A long line is cut to the part where the match begins."""
    line, reach = line.rstrip(b"\r\n"), 4 * MAX_COLUMNS + 4
    before = line[max(0, match - reach) : match].decode(errors="replace")
    text = (before + line[match : match + reach].decode(errors="replace")).removeprefix("\ufeff")
    start = max(0, min(len(before) - MAX_COLUMNS // 3, len(text) - MAX_COLUMNS))
    return f"{'…' if start else ''}{text[start : start + MAX_COLUMNS]}{'…' if start + MAX_COLUMNS < len(text) else ''}"


def _commands(query: Query) -> Iterator[list[str]]:
    """ripgrep first. The fallback also takes what ripgrep refuses, such as look-ahead."""
    count = {"content": query.limit + 1, "files_with_matches": 1}.get(query.output, 0)
    before, after = (query.before, query.after) if query.output == "content" else (0, 0)
    pattern = f"(?i){query.pattern}" if query.ignore_case else query.pattern
    if ripgrep := shutil.which("rg"):
        options = (
            "--no-config --no-messages --no-mmap --threads=1 --text --crlf --null --with-filename --no-heading "
            "--color=never --no-context-separator "
        ) + (f"--line-number --column --max-count={count} -B{before} -A{after}" if count else "--count")
        yield [os.path.abspath(ripgrep), *options.split(), f"--regexp={pattern}", "--"]
    script = str(Path(__file__).parent / "line_search.py")
    numbers = (int(MAX_SECONDS) + 5, count, before, after)
    yield [sys.executable, "-I", "-S", "-Xutf8", script, *map(str, numbers), pattern]


def _batches(files: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for file in files:
        batch.append(f"./{file}")  # a file called - is not standard input
        if (size := size + len(os.fsencode(file)) + 11) > _ARGUMENT_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _copy_cells(root: Path, file: str, folder: str) -> bool:
    from tui_agent.tools.files.notebook import Notebook

    raw = (read_regular(root / file, MAX_FILE_BYTES) or b"").decode("utf-8-sig", "replace")
    if notebook := Notebook.parse(file, raw):
        (copy := Path(folder, file)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(notebook.text(with_outputs=True).encode(errors="replace"))
    return notebook is not None


def _is_text(path: Path) -> bool:
    sample = read_regular(path, SAMPLE_BYTES)
    return sample is not None and not Codec.for_file(sample).is_binary(sample)


def _split_off_huge(root: Path, files: list[str]) -> tuple[list[str], list[Path]]:
    """The files that can be searched, and those with a huge line."""
    prefix = os.path.join(root, "")
    huge = {file for file in files if _has_huge_line(prefix + file)}
    return [file for file in files if file not in huge], [root / file for file in huge]


def _has_huge_line(path: str) -> bool:
    """Reads one line at intervals, which finds every line of twice the limit, and none below the limit."""
    try:
        if (size := os.stat(path).st_size) > 2 * MAX_LINE_BYTES:
            with open(path, "rb") as file:
                for offset in range(0, size, MAX_LINE_BYTES):
                    file.seek(offset)
                    if len(file.readline(MAX_LINE_BYTES)) == MAX_LINE_BYTES:
                        return True
    except OSError:
        pass  # the searcher skips it too
    return False
