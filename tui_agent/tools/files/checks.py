"""Looks at a change for two mistakes of models: code replaced by a placeholder, and broken syntax."""

from __future__ import annotations

import ast
import json
import re
import sys
import tomllib
import warnings
from collections.abc import Callable

from tui_agent.engine.tool import ToolError
from tui_agent.system.line_diff import line_changes
from tui_agent.system.text import one_line

MAX_CHECKED_CHARACTERS = 1_000_000  # a parser holds up every thread while it runs
_SOURCE_NAME = "<changed file>"
_COMMENT = r"(?i)(?:#|//|/\*|<!--|^\s*(?:--|;|[\[(]|\"\"\"|(?=\.\.\.\s|…)))(.{0,120})$"
_DOTS = r"\.\.\.|…"
_LEFT_AS_IT_IS = (
    r"\b(?:unchanged|omitted|the same|same as|as before|as is|for brevity|rest of|remainder of|(?:existing|remaining"
    r"|previous|original|other) (?:\w+ )?(?:code|content|implementation|logic|methods|functions|imports|tests|lines))\b"
)
_FEWEST_LOST = 3  # lines; a comment that takes the place of fewer is only a comment

warnings.filterwarnings("ignore", module=_SOURCE_NAME)  # the parser would print them over the screen


def refuse_placeholder(old: str, new: str) -> None:
    """Raises if `new` stands for lines of `old` with a comment such as "... rest unchanged ..."."""
    if not re.search(f"{_DOTS}|{_LEFT_AS_IT_IS}", new, re.IGNORECASE):
        return
    before, after = old.split("\n"), new.split("\n")
    for old_start, old_stop, new_start, new_stop in line_changes(before, after):
        lost = sum(bool(line.strip()) for line in before[old_start:old_stop])
        added = [line.strip() for line in after[new_start:new_stop] if line.strip()]
        found = (line for line in added if _is_placeholder(line, shrinks=lost > 2 * len(added)) and line not in old)
        if lost >= _FEWEST_LOST and (line := next(found, "")):
            raise ToolError(
                f"Nothing was written: `{one_line(line)}` is a placeholder, and would erase the lines that it stands "
                "for. Give the text in full, or change only the lines that differ with edit_file."
            )


def _is_placeholder(line: str, shrinks: bool) -> bool:
    """Where the text `shrinks` by much, either dots or the words are enough."""
    if not (comment := re.search(_COMMENT, line[:300])):
        return False
    has_words = bool(re.search(_LEFT_AS_IT_IS, comment[1], re.IGNORECASE))
    has_dots = bool(re.search(_DOTS, comment[1]))
    return (has_words and (has_dots or shrinks)) or (has_dots and shrinks and not re.search(r"\w", comment[1]))


def _parse_python(text: str) -> None:
    ast.parse(text.removeprefix("\ufeff"), _SOURCE_NAME)


_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    **dict.fromkeys(("py", "pyi"), (f"Python {sys.version_info[0]}.{sys.version_info[1]}", _parse_python)),
    **dict.fromkeys(("json", "ipynb"), ("JSON", json.loads)),
    "toml": ("TOML", tomllib.loads),
}


def syntax_warning(name: str, before: str, after: str, subject: str = "The file") -> str:
    """Empty if the file had an error before: it may be in a dialect that our parser does not know."""
    language, parse = _PARSERS.get(name.rpartition(".")[2].lower(), ("", len))
    if max(len(before), len(after)) > MAX_CHECKED_CHARACTERS or not (error := _error(parse, after)):
        return ""
    return "" if _error(parse, before) else f"{subject} now has a syntax error ({language}): {error}. Fix that next."


def _error(parse: Callable[[str], object], text: str) -> str:
    try:
        if text:
            parse(text)
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError, SystemError):
        pass  # too deeply nested to tell, or Python 3.11's parser was running in two threads
    return ""
