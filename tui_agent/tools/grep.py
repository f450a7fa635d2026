"""The grep tool. It chooses the files itself, so ripgrep and the Python fallback search the same ones."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from tui_agent.engine.tool import Call, ToolError, ToolResult, object_schema
from tui_agent.system.gitignore import PathPattern
from tui_agent.system.text import Json, clean, one_line
from tui_agent.tools import specs
from tui_agent.tools.files import search
from tui_agent.tools.files.left_out import left_out_note
from tui_agent.tools.files.listing import Listing, walk
from tui_agent.tools.files.patterns import expand_braces, with_plain_brackets
from tui_agent.tools.files.search import MAX_LINE_BYTES, MAX_MATCHES, Query, Search
from tui_agent.tools.files.workspace import PATH_ALIASES, FileTool

MAX_PATTERN_CHARACTERS = 10_000
MAX_CONTEXT = 100
_FILE_TYPES = {
    **{name: f"*.{name}" for name in ("go", "java", "json", "toml", "html", "css", "php", "sql", "swift")},
    **dict.fromkeys(("py", "python"), "*.{py,pyi}"),
    **dict.fromkeys(("md", "markdown"), "*.{md,markdown,mdx}"),
    "js": "*.{js,jsx,mjs,cjs,vue}",
    "ts": "*.{ts,tsx,mts,cts}",
    "rust": "*.rs",
    "ruby": "*.rb",
    "c": "*.{c,h}",
    "cpp": "*.{cpp,cc,cxx,hpp,hh,h}",
    "yaml": "*.{yaml,yml}",
    "sh": "*.{sh,bash,zsh}",
}
_INTEGER = {"type": "integer"}


class Grep(FileTool):
    spec = specs.GREP
    description = "Search the text of files with a regex, line by line. Gives path:line:text."
    schema = object_schema(
        {"pattern": {"type": "string"}},
        {
            "path": {"type": "string", "description": "A file or folder. Omit it to search everywhere"},
            "glob": {"type": "string", "description": "Only these files, such as *.py"},
            "ignore_case": {"type": "boolean"},
            "context": {"type": "integer", "description": "Lines to show around each match"},
        },
    )
    argument_aliases = PATH_ALIASES | {
        "include": "glob",
        "-i": "ignore_case",
        "ignoreCase": "ignore_case",
        "-C": "context",
    }
    unlisted_arguments = {
        "output_mode": {"enum": ["content", "files_with_matches", "count"]},
        "-A": _INTEGER,
        "-B": _INTEGER,
        "head_limit": _INTEGER,
        "-n": {"type": "boolean"},
    }
    side_by_side = True

    def adapt(self, arguments: Json, called_as: str) -> Json:
        if "glob" not in arguments and str(arguments.get("type")) in _FILE_TYPES:
            arguments["glob"] = _FILE_TYPES[arguments.pop("type")]
        return arguments

    async def run(self, call: Call) -> ToolResult:
        query, target = _query(call.arguments), self.workspace.target(call)
        hidden = self.workspace.hidden
        if os.path.isdir(target):
            root, listing = target, await walk(target, self._filter(target, call.arguments.get("glob") or "*"))
        elif os.path.isfile(target):  # asked for by name, so the gate has checked this file
            root, listing, hidden = target.parent, Listing([target.name], set(), [], True), lambda path: False
        elif os.path.lexists(target):
            raise ToolError(f"{self.workspace.name(target)} is neither a regular file nor a folder. Give one of those.")
        else:
            raise ToolError(f"{self.workspace.describe_missing(target)} Omit `path` to search the whole project.")
        found = Search(query, root, self.workspace.name, hidden)
        files = [file for file in listing.files if file not in listing.links]
        left_out = asyncio.get_running_loop().run_in_executor(None, self._left_out, target, files, listing.ignored)
        try:
            async with asyncio.timeout(search.MAX_SECONDS):
                await found.run(files)
        except TimeoutError:
            note = f"[Stopped after {search.MAX_SECONDS} s. Simplify the pattern or give a narrower path.]"
            return ToolResult("\n".join([*found.lines, note]), "timeout", "timed out")
        except asyncio.CancelledError:
            call.partial = "\n".join(found.lines)
            raise
        except OSError as error:
            raise ToolError(f"The search could not be started: {error}. Try again, or use bash.") from None
        notes = "".join(f"\n{note}" for note in (*_notes(found), listing.note, await left_out) if note)
        count = f"{'over ' if found.full else ''}{found.matches or 'no'}"
        summary = f"{count} match{'' if found.matches == 1 else 'es'}"
        return ToolResult("\n".join(found.lines or ["No matches."]) + notes, summary=summary)

    def _left_out(self, target: Path, files: list[str], ignored: list[str]) -> str:
        if not target.is_dir():
            return ""
        hidden = self.workspace.count_hidden(f"{target}/{file}" for file in files)
        return left_out_note(self.workspace, hidden, [target / path for path in ignored])

    def _filter(self, root: Path, glob: str) -> Callable[[str], bool]:
        """A glob with a slash may start at the searched folder or at the project."""
        texts = with_plain_brackets(expand_braces(glob[:MAX_PATTERN_CHARACTERS].removeprefix("!")))
        patterns = [PathPattern(text if "/" in text else f"**/{text}") for text in texts]
        prefix, exclude = self.workspace.name(root).strip("/") + "/", glob.startswith("!")
        prefixes = ["", prefix] if "/" in glob and prefix != "./" else [""]
        return lambda path: exclude != any(each.matches(start + path) for each in patterns for start in prefixes)


def _query(arguments: Json) -> Query:
    pattern = clean(arguments["pattern"]).replace("\0", r"\x00")
    if not 0 < len(pattern) <= MAX_PATTERN_CHARACTERS:
        raise ToolError(f"pattern must have 1 to {MAX_PATTERN_CHARACTERS:,} characters.")
    around = [arguments.get(name, 0) for name in ("context", "-A", "-B")]
    if not all(0 <= lines <= MAX_CONTEXT for lines in around):
        raise ToolError(f"context must be between 0 and {MAX_CONTEXT} lines. For more, use read_file.")
    limit = arguments.get("head_limit", 0)
    return Query(
        pattern=pattern,
        ignore_case=arguments.get("ignore_case", False),
        before=arguments.get("-B", around[0]),
        after=arguments.get("-A", around[0]),
        output=arguments.get("output_mode", "content"),
        limit=limit if 0 < limit < MAX_MATCHES else MAX_MATCHES,
    )


def _notes(found: Search) -> list[str]:
    notes = []
    if found.full:
        notes.append(f"[Only the first {found.matches} matches. Narrow the pattern, the path or the glob.]")
    if found.binary:
        notes.append(f"[Binary files that match: {one_line(', '.join(found.binary))}]")
    if found.too_long:
        names = one_line(", ".join(sorted(found.too_long)))
        notes.append(f"[Not searched, because of lines over {MAX_LINE_BYTES // 10**6} MB: {names}]")
    return notes
