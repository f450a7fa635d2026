"""The edit_file tool."""

from __future__ import annotations

import re
import unicodedata

from tui_agent.engine.tool import ToolError, object_schema
from tui_agent.system.text import Json
from tui_agent.tools import specs
from tui_agent.tools.files.codec import ENCODING_SCHEMA
from tui_agent.tools.files.disk import MAX_FILE_BYTES, stale_error
from tui_agent.tools.files.document import Document, with_lf_endings
from tui_agent.tools.files.workspace import PATH_ALIASES
from tui_agent.tools.files.writing import Original, Revision, WritingTool

_MOST_COUNTED = 100  # matches


class EditFile(WritingTool):
    spec = specs.EDIT_FILE
    description = (
        "Replace old_text with new_text in a file. old_text must match exactly, without read_file's line numbers, "
        "and only once unless replace_all is true. Line endings are kept."
    )
    schema = object_schema(
        {"path": {"type": "string"}, "old_text": {"type": "string"}, "new_text": {"type": "string"}},
        {"replace_all": {"type": "boolean"}, "encoding": ENCODING_SCHEMA},
    )
    argument_aliases = PATH_ALIASES | {
        f"{which}{ending}": f"{which}_text"
        for which in ("old", "new")
        for ending in ("_string", "_str", "String", "Text")
    }

    def revise(self, arguments: Json, original: Original) -> Revision:
        from tui_agent.tools.files.notebook import Notebook

        name, document = original.name, original.document
        if not original.exists:
            raise ToolError(f"{self.workspace.describe_missing(original.path)} To create it, use write_file.")
        if not document:
            raise ToolError(f"{name} is a binary file, so it cannot be edited as text. If it is text, pass `encoding`.")
        old, new = with_lf_endings(arguments["old_text"]), with_lf_endings(arguments["new_text"])
        if old == new:
            raise ToolError("old_text and new_text are the same, line endings aside. Put the change in new_text.")
        if not old and document.text:
            raise ToolError("old_text is empty. Quote the text to replace, or use write_file for the whole file.")
        replace_all = arguments.get("replace_all") is True
        if notebook := Notebook.parse(name, document.text):
            text = notebook.text()
            if (starts := notebook.places_in_cells(_find(text, old, replace_all), old)) or old not in document.text:
                cells = _edited(
                    original._replace(document=Document.from_text(text, original.codec)), old, new, starts, replace_all
                )
                revised = document.replaced([0], document.text, notebook.with_text(cells.document.text))
                remark = " ".join(filter(None, (cells.remark, notebook.syntax_warning(cells.document.text))))
                return cells._replace(document=revised, remark=remark, shown=(text, cells.document.text))
        return _edited(original, old, new, _find(document.text, old, replace_all) if old else [0], replace_all)


def _edited(original: Original, old: str, new: str, starts: list[int], replace_all: bool) -> Revision:
    from tui_agent.tools.files.checks import refuse_placeholder

    name, document, remark = original.name, original.document, ""
    assert document
    if original.stale and (len(starts) != 1 or _splits_a_word(document.text, starts[0], starts[0] + len(old))):
        raise stale_error(name)
    if not starts:
        start, old, new, ignored = _find_loosely(document, name, old, new)
        starts, remark = [start], f"old_text matched only with its {ignored} ignored; the file's indentation is kept."
    if len(starts) > 1 and not replace_all:
        raise _ambiguous(document, name, starts)
    if len(starts) * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"That would grow {name} beyond the limit of {MAX_FILE_BYTES:,} bytes. Change less.")
    refuse_placeholder(old, new)
    verb = "Edited" if len(starts) == 1 else f"Edited {len(starts):,} places in"
    return Revision(document.replaced(starts, old, new), verb, remark)


def _splits_a_word(text: str, *places: int) -> bool:
    """`timeout = 3` is still there once the user has made it 30, but not as the model saw it."""
    return any(re.fullmatch(r"\w\w|\d\.", text[max(0, place - 1) : place + 1]) for place in places)


def _find(text: str, old: str, replace_all: bool) -> list[int]:
    starts: list[int] = []
    start = text.find(old)
    while start >= 0 and (replace_all or len(starts) < _MOST_COUNTED):
        starts.append(start)
        start = text.find(old, start + (len(old) if replace_all else 1))  # overlapping matches are ambiguous too
    return starts


def _find_loosely(document: Document, name: str, old: str, new: str) -> tuple[int, str, str, str]:
    from tui_agent.tools.files.diffs import closest_excerpt, match_excerpts
    from tui_agent.tools.files.loose_match import loose_matches

    text = document.text
    matches = loose_matches(text, old, new)
    if len(matches) == 1 and matches[0].old != matches[0].new:
        return matches[0]
    if len(matches) > 1:
        excerpt = f"With other indentation it fits several places:\n{match_excerpts(text, [m.start for m in matches])}"
    else:
        excerpt = (
            f"{_near_miss(text, old)}The nearest text:\n{closest_excerpt(text, old)}" if text else "The file is empty."
        )
    raise ToolError(
        f"old_text was not found in {name}. Copy it exactly from the file, indentation included.",
        "\n".join(filter(None, (excerpt, document.note))),
    )


def _ambiguous(document: Document, name: str, starts: list[int]) -> ToolError:
    from tui_agent.tools.files.diffs import match_excerpts

    return ToolError(
        f"old_text matches {len(starts)}{' or more' if len(starts) == _MOST_COUNTED else ''} places in {name}. "
        "Quote more of the lines around the one you mean, or set replace_all.",
        f"The first matches:\n{match_excerpts(document.text, starts)}",
    )


def _near_miss(text: str, old: str) -> str:
    """Names a difference that is hard to see."""
    if old.strip() and "".join(old.split()) in "".join(text.split()):
        return "Only white space differs: check tabs, trailing spaces and no-break spaces. "
    if unicodedata.normalize("NFC", old) in unicodedata.normalize("NFC", text):
        return "Only the Unicode form of accented letters differs: quote a part without them. "
    return ""
