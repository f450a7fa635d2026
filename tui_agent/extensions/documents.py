"""Markdown written for the agent: where it may come from, its front matter and its imports."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tui_agent.system.decoding import decode, normalize_newlines

MAX_DOCUMENT_BYTES = 200_000
MAX_IMPORT_DEPTH = 5
MAX_IMPORTS = 50
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)", re.M)
# After one word or a quoted text only: in a loose sentence, as in "Fix issue # 12", the rest belongs to the value.
_COMMENTED = re.compile(r"""([^\s"']+|"[^"]*"|'[^']*') +#.*""")
_CODE_OR_IMPORT = re.compile(r"^[ \t]*(```|~~~)(?s:.*?)(?:^[ \t]*\1|\Z)|`[^`\n]*`|(?<![^\s(])@((?:\\ |\S)+)", re.M)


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

    def read(self, path: Path) -> str:
        """Empty if the file is missing or refused."""
        if not (real := self.resolve(path)):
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
            real = self.resolve(file)
            if not real or real in seen or not (text := self.read(real)):
                continue
            if len(texts) > MAX_IMPORTS:
                self.warn(f"{path} imports over {MAX_IMPORTS} files. The model gets none from {real} on.")
                break
            seen.add(real)
            texts[real] = text
            if depth < MAX_IMPORT_DEPTH:
                pending += [(real.parent / name, depth + 1) for name in _imported_paths(text)]
        return texts


def _imported_paths(text: str) -> list[str]:
    names = (found[2].replace("\\ ", " ").rstrip(".,;:!?)") for found in _CODE_OR_IMPORT.finditer(text) if found[2])
    return [os.path.expanduser(name) if name.startswith("~/") else name for name in dict.fromkeys(names)]


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The top-level fields, each as one line, and the body. Lenient, as many such headers are not valid YAML."""
    if not (header := _FRONT_MATTER.match(text)):
        return {}, text
    fields = {}
    for name, written in _FIELD.findall(header[1]):
        value = " ".join(re.sub(r"\A[ \t]*[|>][-+\d]*[ \t]*\n", "", written).split())
        if (commented := _COMMENTED.fullmatch(value)) and (name.lower() != "description" or value[0] in "\"'"):
            value = commented[1]
        if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1].replace("''", "'") if value[0] == "'" else value[1:-1].replace('\\"', '"')
        fields[name.lower()] = value
    return fields, text[header.end() :].strip()
