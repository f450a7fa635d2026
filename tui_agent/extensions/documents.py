"""Markdown written for the agent: where it may come from, and its imports."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tui_agent.system.decoding import decode, normalize_newlines
from tui_agent.system.regex import regex

MAX_DOCUMENT_BYTES = 200_000
MAX_IMPORT_DEPTH = 5
MAX_IMPORTS = 50
_MOST_ENDS = 60
_CODE_OR_IMPORT = regex(
    r"^[ \t]*(```|~~~)(?s:.*?)(?:^[ \t]*\1|\Z)|`[^`\n]*`|(?<![A-Za-z0-9@/.])@(?=((?:\\ |\S){1,1000}))", re.M
)
# Where a path may end in prose, which in many languages puts no space after it.
_END_OF_PATH = regex(r"(?![A-Za-z0-9/-]|[._]+[A-Za-z0-9])")


class Scope(NamedTuple):
    """Where documents may be read from. A repository's must stay inside `boundary`; the user's have no boundary."""

    boundary: Path | None
    hidden: Callable[[Path], bool]
    warn: Callable[[str], None] = lambda problem: None

    def resolve(self, path: Path) -> Path | None:
        """The real file behind `path`, if there is one and it may be read."""
        if not os.path.isfile(path):
            return None
        real = Path(os.path.realpath(path))
        if self.boundary is None:
            return None if real.suffix != ".md" and self.hidden(real) else real
        if not real.is_relative_to(self.boundary) or ".git" in map(str.lower, real.relative_to(self.boundary).parts):
            return None
        return None if self.hidden(real) or self.hidden(Path(os.path.normpath(path))) else real

    def _resolve_or_warn(self, path: Path) -> Path | None:
        if not (real := self.resolve(path)) and os.path.isfile(path):
            is_outside = self.boundary and not Path(os.path.realpath(path)).is_relative_to(self.boundary)
            why = "leads outside the repository" if is_outside else "is secret, or a rule forbids reading it"
            self.warn(f"{os.path.normpath(path)} {why}, so the model does not get it.")
        elif not real and os.path.islink(path) and not os.path.exists(path):
            self.warn(f"{path} is a link to a file that does not exist.")
        return real

    def read(self, path: Path) -> str:
        """Empty if the file is missing or refused."""
        if not (real := self._resolve_or_warn(path)):
            return ""
        try:
            with real.open("rb") as file:
                data = file.read(MAX_DOCUMENT_BYTES + 1)
        except OSError as error:
            self.warn(f"{path} cannot be read ({error.strerror}), so the model does not get it.")
            return ""
        text = normalize_newlines(decode(data[:MAX_DOCUMENT_BYTES]))
        if "\0" in text and path.suffix.lower() != ".md":
            self.warn(f"{path} is not text, so the model does not get it.")
            return ""
        if "\ufffd" in text[:-1]:  # the size limit may have split the last character
            self.warn(f"{path} is not valid UTF-8, so the model cannot read some characters. Save it as UTF-8.")
        text = text.replace("\0", "").lstrip("\ufeff").strip()
        if len(data) <= MAX_DOCUMENT_BYTES:
            return text
        self.warn(f"{path} is over {MAX_DOCUMENT_BYTES // 1000} KB. The model gets its start, and can read the rest.")
        return f"{text}\n[The file continues; read it for the rest.]"

    def read_with_imports(self, path: Path, seen: set[Path]) -> dict[Path, str]:
        """A file and those that it names as `@path`, leaving out those in `seen`, which it adds to."""
        texts: dict[Path, str] = {}
        pending = [(path, 0)]
        for file, depth in pending:
            real = self._resolve_or_warn(file)
            if not real or real in seen or not (text := self.read(real)):
                continue
            if len(texts) > MAX_IMPORTS:
                self.warn(f"{path} imports over {MAX_IMPORTS} files. The model gets none from {real} on.")
                break
            seen.add(real)
            texts[real] = text
            imported = list(self._imports(real, text))
            if depth < MAX_IMPORT_DEPTH:
                pending += [(each, depth + 1) for each in imported]
            elif imported:
                self.warn(f"{real} is {depth} imports deep, so the model does not get what it imports.")
        return texts

    def _imports(self, file: Path, text: str) -> Iterator[Path]:
        """Of each `@`, the longest path after it that is a file."""
        for written in dict.fromkeys(found[2] for found in _CODE_OR_IMPORT.finditer(text) if found[2]):
            word = written.replace("\\ ", " ")
            names = [word[: end.start()] for end in _END_OF_PATH.finditer(word) if end.start()][:_MOST_ENDS]
            paths = (
                file.parent / (os.path.expanduser(name) if name.startswith("~/") else name) for name in names[::-1]
            )
            if path := next(filter(os.path.isfile, paths), None):
                yield path
            elif missing := next((name for name in names if name.endswith(".md")), ""):
                self.warn(f"{file} imports {missing}, which does not exist.")
