"""The edit_file tool."""

from __future__ import annotations

import unicodedata

from tui_agent.engine.tool import ToolError, object_schema
from tui_agent.system.text import Json
from tui_agent.tools import specs
from tui_agent.tools.files.codec import ENCODING_SCHEMA
from tui_agent.tools.files.disk import MAX_FILE_BYTES
from tui_agent.tools.files.document import Document, with_lf_endings
from tui_agent.tools.files.writing import Original, Revision, WritingTool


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

    def revise(self, arguments: Json, original: Original) -> Revision:
        name, document = original.name, original.document
        if not original.exists:
            raise ToolError(f"{name} does not exist. Find it with glob, or create it with write_file.")
        if not document:
            raise ToolError(f"{name} is a binary file, so it cannot be edited as text. If it is text, pass `encoding`.")
        old, new = with_lf_endings(arguments["old_text"]), with_lf_endings(arguments["new_text"])
        if old == new:
            raise ToolError("old_text and new_text are the same, line endings aside, so there is nothing to change.")
        if not old and document.text:
            raise ToolError("old_text is empty. Quote the text to replace, or use write_file for the whole file.")
        starts = _find(document, old, name, replace_all=arguments.get("replace_all") is True) if old else [0]
        if len(starts) * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolError(f"That would grow {name} beyond the limit of {MAX_FILE_BYTES:,} bytes.")
        verb = "Edited" if len(starts) == 1 else f"Edited {len(starts):,} places in"
        return Revision(document.replaced(starts, old, new), verb)


def _find(document: Document, old: str, name: str, *, replace_all: bool) -> list[int]:
    from tui_agent.tools.files.diffs import closest_excerpt, match_excerpts

    text = document.text
    starts: list[int] = []
    start = text.find(old)
    while start >= 0 and (replace_all or len(starts) < 100):
        starts.append(start)
        start = text.find(old, start + (len(old) if replace_all else 1))  # overlapping matches are ambiguous too
    if not starts:
        excerpt = "The file is empty."
        if text:
            excerpt = f"{_near_miss(text, old)}The nearest text:\n{closest_excerpt(text, old)}"
        if document.note:
            excerpt += f"\n{document.note}"
        raise ToolError(
            f"old_text was not found in {name}. Copy it exactly from the file, indentation included.",
            excerpt,
        )
    if len(starts) > 1 and not replace_all:
        raise ToolError(
            f"old_text matches {len(starts)}{' or more' if start >= 0 else ''} places in {name}. "
            "Quote more of the lines around the one you mean, or set replace_all.",
            f"The first matches:\n{match_excerpts(text, starts)}",
        )
    return starts


def _near_miss(text: str, old: str) -> str:
    """Names a difference that is hard to see."""
    if old.strip() and "".join(old.split()) in "".join(text.split()):
        return "Only white space differs: check tabs, trailing spaces and no-break spaces. "
    if unicodedata.normalize("NFC", old) in unicodedata.normalize("NFC", text):
        return "Only the Unicode form of accented letters differs: quote a part without them. "
    return ""
