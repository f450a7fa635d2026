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
from tui_agent.system.text import one_line

MAX_CHECKED_CHARACTERS = 1_000_000  # a parser holds up every thread while it runs
_SOURCE_NAME = "<changed file>"
_DOTS = r"(?:\.\.\.|…)"
_STAYS = r"(?:unchanged|omitted|(?:remains?|stays?|is|are) the same|same as before|as before|for brevity)"
_THE_REST = r"(?:rest of|remainder of|remaining|existing|previous|original|other)"
_CODE = r"(?:code|file|class|module|content|implementation|logic|methods|functions|imports|tests|lines)"
_PLACEHOLDER = (
    rf"(?im)^[ \t]*(?:#|//|\{{?/\*|<!--|--|;|[\[(]|(?={_DOTS}))(?=.{{0,120}}$)"
    rf"(?:(?=.*{_DOTS}).*\b(?:{_STAYS}|{_THE_REST}\b.*\b{_CODE}|rest of)\b"
    rf"|\W*(?:the )?(?:{_THE_REST}\b.*\b{_STAYS}|rest of (?:the )?{_CODE}(?: (?:goes )?here)?)\W*$).*"
)

warnings.filterwarnings("ignore", module=_SOURCE_NAME)  # the parser would print them over the screen


def refuse_placeholder(old: str, new: str) -> None:
    """Raises if `new` stands for lines of `old` with a comment such as "... rest unchanged ..."."""
    kept = set(map(str.strip, new.split("\n")))
    if all(line.strip() in kept for line in old.split("\n")):
        return
    for found in re.finditer(_PLACEHOLDER, new):
        if (line := found[0].strip()) not in old and new.count("\n") <= old.count("\n") + 1:
            raise ToolError(
                f"Nothing was written: `{one_line(line)}` is a placeholder, and would erase the lines that it stands "
                "for. Give the text in full, or change only the lines that differ with edit_file."
            )


def _parse_python(text: str) -> None:
    ast.parse(text.removeprefix("\ufeff"), _SOURCE_NAME)


_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    **dict.fromkeys(("py", "pyi"), (f"Python {sys.version_info[0]}.{sys.version_info[1]}", _parse_python)),
    **dict.fromkeys(("json", "ipynb"), ("JSON", json.loads)),
    "toml": ("TOML", tomllib.loads),
}


def syntax_warning(name: str, before: str, after: str) -> str:
    """Empty if the file had an error before: it may be in a dialect that our parser does not know."""
    language, parse = _PARSERS.get(name.rpartition(".")[2].lower(), ("", len))
    if max(len(before), len(after)) > MAX_CHECKED_CHARACTERS or not (error := _error(parse, after)):
        return ""
    return "" if _error(parse, before) else f"The file now has a syntax error ({language}): {error}. Fix that next."


def _error(parse: Callable[[str], object], text: str) -> str:
    try:
        if text:
            parse(text)
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        pass  # too deeply nested to tell
    return ""
