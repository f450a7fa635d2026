"""A Jupyter notebook as text: each cell under a heading. A change rewrites only the cells that it touches."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tui_agent.engine.tool import ToolError
from tui_agent.system.text import Json, clean, clip, plain
from tui_agent.tools.files.checks import syntax_warning
from tui_agent.tools.files.document import split_lines, with_lf_endings

MAX_OUTPUT_CHARACTERS = 2000  # of one cell
HOW_TO_EDIT = (
    "[A notebook. edit_file changes its cells: quote no output. To add a cell, add a line `# %% [new cell: code]` "
    "or `# %% [new cell: markdown]`; to delete one, remove it with its heading.]"
)
_HEADING = r"(?m)^# %% \[(?:cell (\d{1,9})|new cell): (code|markdown|raw)\](?:\n|\Z)"
_LIKE_A_HEADING = r"(?m)^# %% \[(?:cell|new|output).*"
_GAP = r"[\s,:]*"


@dataclass(frozen=True)
class Notebook:
    raw: str
    cells: list[Json]
    has_ids: bool

    @classmethod
    def parse(cls, name: str, raw: str) -> Notebook | None:
        """None for any other file, which is then plain text."""
        if not name.lower().endswith(".ipynb"):
            return None
        try:
            whole = json.loads(raw)
            notebook = cls(raw, whole["cells"], whole.get("nbformat_minor", 0) >= 5)
            headings = re.findall(_HEADING, notebook.text())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        return notebook if notebook.cells and len(headings) == len(notebook.cells) else None

    def text(self, with_outputs: bool = False) -> str:
        return "".join(
            f"# %% [cell {number}: {cell['cell_type']}]\n{_source(cell)}\n{_outputs(cell) if with_outputs else ''}"
            for number, cell in enumerate(self.cells, 1)
        )

    def places_in_cells(self, starts: list[int], old: str) -> list[int]:
        """Of the matches in `text()`, those that do not cut into a heading."""
        headings = [(found.start(), found.end() - 1) for found in re.finditer(_HEADING, self.text())]

        def cuts(start: int, end: int) -> bool:
            return any(start < b and a < end and not (start <= a and b <= end) for a, b in headings)

        return [start for start in starts if not cuts(start, start + len(old))]

    def syntax_warning(self, text: str) -> str:
        """About the first cell of Python that `text` would break. IPython's own lines have no parser here."""
        if not re.search(r'"(?:language|name)": *"python', self.raw):
            return ""
        parts = re.split(_HEADING, text)[1:]
        for place, (number, kind, body) in enumerate(zip(parts[::3], parts[1::3], parts[2::3], strict=True), 1):
            before = _source(self.cells[int(number) - 1]) + "\n" if number else ""
            is_python = kind == "code" and body != before and not re.search(r"(?m)(?:^|=)\s*[%!?]|\?$", body)
            if is_python and (warning := syntax_warning(".py", before, body, f"Cell {place}")):
                return warning
        return ""

    def with_text(self, text: str) -> str:
        """The JSON of the notebook whose `text()` this is."""
        before, *parts = re.split(_HEADING, text)
        if before.strip():
            raise ToolError("Every cell needs its heading, so nothing was written. Keep the `# %% [cell …]` lines.")
        numbers = [number for number in parts[::3] if number]
        odd = [line for body in parts[2::3] for line in re.findall(_LIKE_A_HEADING, body) if line not in self.text()]
        if odd or len(set(numbers)) < len(numbers) or not all(0 < int(each) <= len(self.cells) for each in numbers):
            raise ToolError(f"Nothing was written: keep each cell's heading and number as they are. {HOW_TO_EDIT}")
        start, _ = dict(_members(self.raw, self.raw.index("{")))["cells"]
        spans = [span for _, span in _members(self.raw, start)]
        gap = self.raw[start + 1 : spans[0][0]]
        separator = self.raw[spans[0][1] : spans[1][0]] if spans[1:] else f",{gap}"
        unused = {str(number): each for number, each in enumerate(zip(self.cells, spans, strict=True), 1)}
        pieces = []
        for number, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            source = body.removesuffix("\n")
            cell, span = unused.pop(number, (None, (0, 0)))
            if cell is None or cell["cell_type"] != kind:
                pieces.append(self._dumped(self._new_cell(kind, source), gap))
            else:
                pieces.append(self._with_source(span, source) if source != _source(cell) else self.raw[slice(*span)])
        return self.raw[: spans[0][0]] + separator.join(pieces) + self.raw[spans[-1][1] :]

    def _with_source(self, cell: tuple[int, int], source: str) -> str:
        start, end = dict(_members(self.raw, cell[0]))["source"]
        line = self.raw[max(cell[0], self.raw.rfind("\n", 0, start)) : start]
        margin = line[: len(line) - len(line.lstrip())]
        return self.raw[cell[0] : start] + self._dumped(split_lines(source), margin) + self.raw[end : cell[1]]

    def _new_cell(self, kind: str, source: str) -> Json:
        cell: Json = {"cell_type": kind, "metadata": {}, "source": split_lines(source)}
        cell |= {"id": os.urandom(4).hex()} if self.has_ids else {}
        return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})

    def _dumped(self, value: object, margin: str) -> str:
        """`margin` is the newline and indentation of the line where it begins."""
        step = re.match(r"\s*\{\n([ \t]+)", self.raw)
        dumped = json.dumps(value, indent=step[1] if step else None, ensure_ascii=False, sort_keys=True)
        return dumped.replace("\n", margin or "\n")


def _members(raw: str, start: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """The key, and the span of the value, of each member of the valid JSON object or array at `start`."""
    decoder, gap, key = json.JSONDecoder(), re.compile(_GAP), ""
    position = start + 1

    def after_gap(position: int) -> int:
        return found.end() if (found := gap.match(raw, position)) else position

    while raw[position := after_gap(position)] not in "]}":
        if raw[start] == "{":
            key, position = decoder.raw_decode(raw, position)
            position = after_gap(position)
        end = decoder.raw_decode(raw, position)[1]
        yield key, (position, end)
        position = end


def _source(cell: Json) -> str:
    return clean(with_lf_endings("".join(cell["source"])))


def _joined(value: Any) -> str:
    return "".join(map(str, value)) if isinstance(value, list) else str(value)


def _outputs(cell: Json) -> str:
    texts = []
    for output in filter(lambda each: isinstance(each, dict), cell.get("outputs") or ()):
        data = output["data"] if isinstance(output.get("data"), dict) else {}
        if output.get("output_type") == "error":
            texts.append(f"{output.get('ename')}: {output.get('evalue')}")
        texts.append(_joined(output.get("text") or data.get("text/plain") or "").rstrip("\n"))
        texts += [f"({kind}, not shown)" for kind in data if kind.startswith("image/") or "text/plain" not in data]
    shown = clip(plain("\n".join(filter(None, texts))), MAX_OUTPUT_CHARACTERS)
    return f"# %% [output]\n{shown}\n" if shown else ""
