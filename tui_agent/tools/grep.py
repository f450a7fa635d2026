"""The grep tool. It chooses the files itself, so ripgrep and the Python fallback search the same ones."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Call, ToolError, ToolResult, object_schema
from tui_agent.system.gitignore import PathPattern
from tui_agent.system.reading import read_regular
from tui_agent.system.text import clean, one_line
from tui_agent.tools import specs
from tui_agent.tools.files.codec import SAMPLE_BYTES, Codec
from tui_agent.tools.files.listing import walk
from tui_agent.tools.files.patterns import expand_braces
from tui_agent.tools.files.workspace import FileTool, Workspace

MAX_MATCHES = 200
MAX_COLUMNS = 300
MAX_SECONDS = 20
MAX_PATTERN_CHARACTERS = 10_000
MAX_LINE_BYTES = 8_000_000  # both searchers hold a whole line in memory
_ARGUMENT_BYTES = 100_000  # file names for one process: well inside every system's limit


class Grep(FileTool):
    spec = specs.GREP
    description = (
        "Search file contents with a regex, line by line; begin it with (?i) to ignore case. "
        "Gives path:line:text. Honours .gitignore."
    )
    schema = object_schema(
        {"pattern": {"type": "string"}},
        {
            "path": {"type": "string", "description": "File or folder; default the project"},
            "glob": {"type": "string", "description": "Only these files, such as *.py"},
        },
    )
    side_by_side = True

    async def run(self, call: Call) -> ToolResult:
        pattern = clean(call.arguments["pattern"]).replace("\0", r"\x00")
        if not 0 < len(pattern) <= MAX_PATTERN_CHARACTERS:
            raise ToolError(f"pattern must have 1 to {MAX_PATTERN_CHARACTERS:,} characters.")
        target = self.workspace.target(call)
        if os.path.isdir(target):
            listing = await walk(target, self._filter(target, call.arguments.get("glob") or "*"))
            search, note = _Search(self.workspace, target, self.workspace.hidden), listing.note
            files = [file for file in listing.files if file not in listing.links]
        elif os.path.isfile(target):  # asked for by name, so the gate has checked this file
            search, note, files = _Search(self.workspace, target.parent, lambda path: False), "", [target.name]
        else:
            raise ToolError(f"{self.workspace.name(target)} is neither a regular file nor a folder. Check the path.")
        try:
            async with asyncio.timeout(MAX_SECONDS):
                await search.run(pattern, files)
        except TimeoutError:
            note = f"[Stopped after {MAX_SECONDS} s. Simplify the pattern or give a narrower path.]"
            return ToolResult("\n".join([*search.lines, note]), "timeout", "timed out")
        except asyncio.CancelledError:
            call.partial = "\n".join(search.lines)
            raise
        except OSError as error:
            raise ToolError(f"The search could not be started: {error}") from None
        count = len(search.lines)
        if search.full:
            note = f"[Only the first {count} matches. Narrow the pattern, the path or the glob.]"
        lines = search.lines or ["No matches; ignored, secret and binary files are not searched."]
        if search.skipped:
            names = one_line(", ".join(sorted(search.skipped)))
            lines = [*lines, f"[Not searched, because of lines over {MAX_LINE_BYTES // 10**6} MB: {names}]"]
        summary = f"{'over ' if search.full else ''}{count or 'no'} match{'' if count == 1 else 'es'}"
        return ToolResult("\n".join([*lines, note]).rstrip("\n"), summary=summary)

    def _filter(self, root: Path, glob: str) -> Callable[[str], bool]:
        """A glob with a slash may start at the searched folder or at the project."""
        texts = expand_braces(glob[:MAX_PATTERN_CHARACTERS].removeprefix("!"))
        patterns = [PathPattern(text if "/" in text else f"**/{text}") for text in texts]
        prefix, exclude = self.workspace.name(root).strip("/") + "/", glob.startswith("!")
        prefixes = ["", prefix] if "/" in glob and prefix != "./" else [""]
        return lambda path: exclude != any(each.matches(start + path) for each in patterns for start in prefixes)


class _Search:
    def __init__(self, workspace: Workspace, root: Path, hidden: Callable[[Path], bool]) -> None:
        self._workspace, self._root, self._hidden = workspace, root, hidden
        self._shown: dict[bytes, bool] = {}
        self._characters_left = MAX_RESULT_CHARACTERS - 500  # the rest is for the closing notes
        self.lines: list[str] = []
        self.skipped: set[str] = set()  # text files with a line that is too long
        self.full = False

    async def run(self, pattern: str, files: list[str]) -> None:
        error = ""
        for command in _commands(pattern):
            error = await self._run_batches(command, files)
            if not error or self.lines:
                return
        raise ToolError(f"pattern is not a valid regex: {error}. Put a backslash before a literal ( [ or {{.")

    async def _run_batches(self, command: list[str], files: list[str]) -> str:
        """Checks each batch for huge lines while the one before it is searched. Returns an error message, if any."""
        loop = asyncio.get_running_loop()
        checks = (loop.run_in_executor(None, _split_off_huge, self._root, batch) for batch in _batches(files))
        check = next(checks, None)
        while check and not self.full:
            batch, huge = await check
            check = next(checks, None)
            self.skipped.update(self._workspace.name(path) for path in huge if self._may_show(path))
            if batch and (error := await self._collect([*command, *batch])):
                return error
        return ""

    async def _collect(self, command: list[str]) -> str:
        """Runs one process, and returns its error message, if any."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, cwd=self._root, env={}, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, limit=2**20
        )
        assert process.stdout
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                while not self.full:
                    file = await process.stdout.readuntil(b"\0")
                    self._add(file[:-1], await process.stdout.readuntil(b"\n"))
        finally:
            if not process.stdout.at_eof():
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
            _, errors = await process.communicate()
        return errors.decode(errors="replace").strip()[-300:]

    def _may_show(self, path: Path) -> bool:
        return not self._hidden(path) and _is_text(path)

    def _add(self, file: bytes, match: bytes) -> None:
        path = self._root / os.fsdecode(file)
        if file not in self._shown:
            self._shown[file] = self._may_show(path)
        if not self._shown[file]:
            return
        number, _, text = match.decode(errors="replace").rstrip("\r\n").partition(":")
        text = text.removeprefix("\ufeff")
        line = f"{self._workspace.name(path)}:{number}:{text[:MAX_COLUMNS]}{'…' if len(text) > MAX_COLUMNS else ''}"
        self._characters_left -= len(line) + 1
        self.full = len(self.lines) == MAX_MATCHES or self._characters_left < 0
        if not self.full:
            self.lines.append(line)


def _commands(pattern: str) -> Iterator[list[str]]:
    """ripgrep first. The fallback also takes what ripgrep refuses, such as look-ahead."""
    count, columns = MAX_MATCHES + 1, 4 * MAX_COLUMNS + 4
    if ripgrep := shutil.which("rg"):
        options = (
            "--no-config --no-messages --no-mmap --threads=1 --text --crlf --null --with-filename --line-number "
            f"--no-heading --color=never --max-count={count} --max-columns={columns} --max-columns-preview"
        )
        yield [os.path.abspath(ripgrep), *options.split(), f"--regexp={pattern}", "--"]
    script = str(Path(__file__).parent / "files" / "line_search.py")
    yield [sys.executable, "-I", "-S", "-Xutf8", script, str(int(MAX_SECONDS) + 5), str(count), str(columns), pattern]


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
