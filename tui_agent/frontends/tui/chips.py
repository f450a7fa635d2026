"""Short labels that stand in the input for a long paste or an image."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from urllib.parse import unquote, urlsplit

from tui_agent.system.regex import regex
from tui_agent.system.text import counted, one_line

_MOST_PASTED_LINES = 10
_MOST_PASTED_CHARACTERS = 1000
_LONGEST_DRAFT = 10_000  # characters; each key in a longer one is slow
_LONGEST_DROP = 20_000
_CHIP = regex(r"\[(?:Pasted|Image) #\d+: [^\[\]\n]{1,60}\]")
_IMAGE_PATH = regex(r'/[^"\n\0]+\.(?:png|jpe?g|gif|webp)', re.I)


def dropped_images(pasted: str) -> list[str]:
    """A terminal pastes the full paths of dropped files: as they are, quoted for a shell, or as addresses."""
    if len(pasted) > _LONGEST_DROP or not pasted.lstrip().startswith(("/", "'/", '"/', "file:")):
        return []
    readings = [pasted.strip().splitlines()]
    with contextlib.suppress(ValueError):  # an apostrophe in a name that is not quoted
        readings.append(shlex.split(pasted))
    for words in readings:
        paths = [unquote(urlsplit(word).path) if word.startswith("file:/") else word for word in words]
        if all(_IMAGE_PATH.fullmatch(path) and os.path.isfile(path) for path in paths):
            return paths
    return []


class Chips:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}  # by chip, what it stands for
        self.opened: set[str] = set()  # the chips whose text has been put in their place
        self._images: dict[str, str] = {}  # by chip, the path

    @property
    def in_use(self) -> bool:
        return bool(self._texts)

    def for_paste(self, text: str) -> str:
        """The text itself if it is short, and does not spell a chip."""
        short = len(text) <= _MOST_PASTED_CHARACTERS and text.rstrip("\n").count("\n") < _MOST_PASTED_LINES
        return text if short and not self.spans(text) else self._for_text(text)

    def _for_text(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        self._texts[chip := f"[Pasted #{len(self._texts) + 1}: {size}]"] = text
        return chip

    def for_image(self, path: str, name: str = "") -> str:
        name = one_line(re.sub(r"[\[\]]", "", name or os.path.basename(path)), 40)
        chip = f"[Image #{len(self._texts) + 1}: {name}]"
        self._texts[chip], self._images[chip] = f'@"{path}"', path
        return chip

    def images_in(self, text: str) -> tuple[str, ...]:
        """The paths of those that an expanded text mentions."""
        return tuple(path for chip, path in self._images.items() if self._texts[chip] in text)

    def without_pastes(self, text: str) -> str:
        """What the user typed of an expanded text."""
        for chip, whole in self._texts.items():
            text = text if chip in self._images or chip in self.opened else text.replace(whole, chip)
        return text

    def pasted_text(self, chip: str) -> str | None:
        return None if chip in self._images else self._texts.get(chip)

    def spans(self, line: str) -> list[tuple[int, int]]:
        return [found.span() for found in _CHIP.finditer(line) if found[0] in self._texts] if self._texts else []

    def expand(self, draft: str) -> str:
        def expanded(found: re.Match[str]) -> str:
            text, at = self._texts.get(found[0], found[0]), found.start()
            if found[0] in self._images:  # a mention needs a space before it
                return f" {text}" if at and not draft[at - 1].isspace() else text
            # What cannot be seen must not run as a command.
            return f" {text}" if not at and text.startswith(("!", "/")) else text

        return _CHIP.sub(expanded, draft) if self._texts else draft

    def collapse(self, text: str) -> str:
        """For text that comes back to the input."""
        short = text
        for chip, whole in sorted(self._texts.items(), key=lambda item: -len(item[1])):
            if whole in short:
                short = short.replace(whole, chip)
                self.opened.discard(chip)
        return short if len(short) <= _LONGEST_DRAFT else self._for_text(text)
