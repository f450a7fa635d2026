"""The menu that completes /commands and @paths."""

from __future__ import annotations

import asyncio
import heapq
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.segment import Segment

from tui_agent.frontends.tui.render.lines import Line, truncate
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.widgets.prompt import PromptInput
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import ListFiles
from tui_agent.system.regex import regex
from tui_agent.system.text import one_line

ROWS = 6
_MOST_PATHS = 30
_PATHS_AT_ONCE = 4000  # between two of these batches, keys are handled
_LISTING_LASTS = 10  # seconds
_MENTION = regex(r"(?:^|\s)(@\S{0,200})$")


class Suggestion(NamedTuple):
    text: str
    about: str = ""


async def best_paths(paths: Sequence[str], query: str) -> list[str]:
    """Paths that hold the query's letters in order: those that hold it whole first, and then the shorter."""
    query = query.lower()
    scattered = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query), re.I).match

    def rank(path: str) -> tuple[int, int, str]:
        lowered = path.lower()
        name = lowered.rpartition("/")[2]
        return 3 - name.startswith(query) - (query in name) - (query in lowered), len(path), path

    best: list[str] = []
    for start in range(0, len(paths), _PATHS_AT_ONCE):
        best = heapq.nsmallest(
            _MOST_PATHS, [*best, *filter(scattered, paths[start : start + _PATHS_AT_ONCE])], key=rank
        )
        await asyncio.sleep(0)
    return best


class Completer:
    def __init__(
        self, client: SessionClient, ui: Ui, prompt: PromptInput, commands: Callable[[], list[tuple[str, str]]]
    ) -> None:
        """`commands` gives their names and descriptions."""
        self._client = client
        self._ui = ui
        self._prompt = prompt
        self._list_commands = commands
        self._word = ""
        self._suggestions: list[Suggestion] = []
        self._chosen = 0
        self._searching: asyncio.Future[None] | None = None
        self._listing: asyncio.Future[list[str]] | None = None
        self._listed_at = 0.0
        self._listed_project = ""

    def update(self) -> bool:
        """Follows the draft; true if the menu may have changed."""
        prompt = self._prompt
        before = prompt.before_cursor
        if mention := _MENTION.search(before[-202:]) if "@" in before else None:
            word = mention[1]
        else:
            word = before if re.fullmatch(r"/\S*", before) and prompt.text == before else ""
        if word == self._word:
            return False
        begun, self._word, self._chosen = not self._word, word, 0
        if self._searching:
            self._searching.cancel()
        if word.startswith("@"):
            if self._listed_project != self._client.preferences.project:
                self._listing, self._listed_project = None, self._client.preferences.project
            if self._listing is None or (begun and time.monotonic() - self._listed_at > _LISTING_LASTS):
                self._listing, self._listed_at = self._ui.watch(self._client.request(ListFiles())), time.monotonic()
            self._searching = self._ui.spawn(self._find_paths(self._listing, word[1:]))
        else:
            self._suggestions = self._commands(word[1:].lower()) if word else []
        return True

    def _commands(self, query: str) -> list[Suggestion]:
        suggestions = [Suggestion(f"/{name}", about) for name, about in self._list_commands() if query in name.lower()]
        return sorted(suggestions, key=lambda offer: (offer.text[1:] != query, not offer.text[1:].startswith(query)))

    async def _find_paths(self, listing: asyncio.Future[list[str]], query: str) -> None:
        await asyncio.wait([listing])
        paths = [] if listing.cancelled() or listing.exception() else await best_paths(listing.result(), query)
        self._suggestions = [Suggestion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]
        self._ui.draw()

    @property
    def open(self) -> bool:
        return bool(self._suggestions)

    def move(self, step: int) -> bool:
        if self._suggestions:
            self._chosen = (self._chosen + step) % len(self._suggestions)
        return self.open

    def dismiss(self) -> bool:
        was_open, self._suggestions = self.open, []
        if self._searching:
            self._searching.cancel()
        return was_open

    def accept(self, on_enter: bool) -> bool:
        """True if the key is used up. Enter goes on to send a command, or a path that was typed in full."""
        if not self._suggestions or (self._searching and not self._searching.done()):
            return False
        prompt, text = self._prompt, self._suggestions[self._chosen].text
        whole = self._word[1:].endswith("/") or any(offer.text == self._word for offer in self._suggestions)
        if on_enter and whole and not self._chosen:
            return False
        row, column = prompt.cursor_location
        prompt.replace(f"{text} ", (row, column - len(self._word)), (row, column), maintain_selection_offset=False)
        self.update()
        return not (on_enter and text.startswith("/"))

    def lines(self, width: int) -> list[Line]:
        start = max(0, min(self._chosen - ROWS // 2, len(self._suggestions) - ROWS))
        column = min(24, max((len(offer.text) for offer in self._suggestions), default=0))
        lines = []
        for place, offer in enumerate(self._suggestions[start : start + ROWS], start):
            chosen = place == self._chosen
            name = Segment(
                f" {'❯' if chosen else ' '} {one_line(offer.text):<{column}}  ", palette.key if chosen else None
            )
            lines.append(Line(truncate([name, Segment(one_line(offer.about), palette.muted)], width)))
        return lines
