"""Views that cover the transcript and take the keyboard until they are closed: readers, pickers and fields."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.segment import Segment
from textual import events

from tui_agent.frontends.tui.render.blocks import MARGIN, Block
from tui_agent.frontends.tui.render.ink import ink
from tui_agent.frontends.tui.render.lines import BLANK, Line, fitted, hints, spread, width_of, wrap
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.system.text import one_line, plain

_LONGEST_FIELD = 8000


class View:
    viewport: Viewport | None = None

    def __init__(self, title: str) -> None:
        self.title = title
        self.result: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.typed = ""
        self.shown_at: float | None = None  # when it reached the screen
        self._deliberate = True  # what is typed was not pasted, nor begun before the view was there

    @property
    def left_over(self) -> str:
        """Words that turned out not to be meant for this view."""
        return ""

    def adopt(self, words: str) -> bool:
        """Takes over what the user was typing as it opened; false if it has no use for it."""
        if self.typed:
            return False
        self._retype(words)
        self._deliberate = False
        return True

    def close(self, result: str | None) -> None:
        if not self.result.done():
            self.result.set_result(result)

    def paste(self, text: str) -> None:
        self._retype(self.typed + one_line(text, _LONGEST_FIELD))

    def _retype(self, text: str) -> None:
        self.typed = text
        self._deliberate = self._deliberate or not text

    def press(self, event: events.Key) -> None:
        if event.key == "escape":
            self.close(None)
        elif event.key in ("backspace", "ctrl+u"):
            self._retype(self.typed[:-1] if event.key == "backspace" else "")
        elif event.key in ("ctrl+w", "alt+backspace"):
            self._retype("".join(self.typed.rstrip().rpartition(" ")[:2]))
        elif event.key in ("ctrl+j", "alt+enter") and self.typed:
            self._retype(f"{self.typed} ")
        elif event.is_printable and event.character:
            self._retype(self.typed + event.character)

    def _body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def _footer(self, width: int) -> Line:
        raise NotImplementedError

    def _above_footer(self, width: int) -> Line:
        return BLANK

    def lines(self, width: int, height: int) -> list[Line]:
        title = [Segment("── ", ink.rule), Segment(one_line(self.title), ink.key), Segment(f" {'─' * width}", ink.rule)]
        room = max(1, height - 3)
        body = self._body(width, room)[:room]
        return [Line(title), *body, *[BLANK] * (room - len(body)), self._above_footer(width), self._footer(width)]

    def _field(self, label: str, text: str, width: int) -> list[Segment]:
        end = plain(text[-max(4, width - 20) :]).replace("\n", " ").replace("\t", " ")
        return [Segment(f"  {label} ", ink.accent), Segment(end), Segment(" ", ink.selected)]


def _keys(pairs: Sequence[tuple[str, str]], width: int) -> Line:
    return Line([*MARGIN, *hints(pairs, width - 2)])


class Reader(View):
    """A document to scroll and search. It closes with the letter of one of its actions, or with None.

    As on a card, a letter needs Enter. A bare Enter takes the `marked` action, if there is one.
    """

    viewport: Viewport

    def __init__(
        self, title: str, blocks: list[Block] | Viewport, actions: Mapping[str, str] | None = None, marked: str = ""
    ) -> None:
        super().__init__(title)
        self.viewport = blocks if isinstance(blocks, Viewport) else Viewport(blocks)
        self._actions = actions or {}
        self._marked = marked
        self._searching = False
        self._found = True
        self._direction = -1 if self.viewport.top is None else 1

    def searching(self, query: str = "") -> Reader:
        self._searching, self._direction = True, -1
        self._retype(query)
        return self

    @property
    def _choice(self) -> str:
        """The letter that Enter would take; "q" closes."""
        if self._searching:
            return ""
        if not (word := self.typed.strip().lower()):
            return self._marked
        word = {"yes": "y", "no": "n"}.get(word, word)
        return word if self._deliberate and word in (*self._actions, "q") else ""

    @property
    def left_over(self) -> str:
        return "" if self._searching or self._choice else self.typed.strip()

    def close(self, result: str | None) -> None:
        self.viewport.query = ""
        super().close(result)

    def paste(self, text: str) -> None:
        if self._searching:
            super().paste(text)
        else:
            self.typed, self._deliberate = self.typed + text.replace("\r\n", "\n").replace("\r", "\n"), False

    def _retype(self, text: str) -> None:
        super()._retype(text)
        if self._searching:
            self._found = self.viewport.search(self.typed, self._direction, anew=True) or not text

    def press(self, event: events.Key) -> None:
        key, viewport = event.key, self.viewport
        unseen = self.shown_at is None or event.time < self.shown_at
        if self._searching and key in ("enter", "up", "down"):
            viewport.search(self.typed, {"up": -1, "down": 1}.get(key, self._direction))
        elif key in ("up", "down"):
            viewport.scroll(-1 if key == "up" else 1)
        elif key in ("pageup", "pagedown") or (key == "space" and not (self.typed or self._searching)):
            viewport.page(-1 if key == "pageup" else 1)
        elif key in ("home", "ctrl+home"):
            viewport.top = Place(0)
        elif key in ("end", "ctrl+end"):
            viewport.to_end()
        elif self._searching:
            super().press(event)
        elif key in ("slash", "ctrl+f") and not self.typed:
            self._searching = True
        elif key in ("left", "right", "tab") and self._actions and not self.typed:
            letters, step = list(self._actions), -1 if key == "left" else 1
            self._marked = letters[(letters.index(self._marked) + step) % len(letters) if self._marked else 0]
        elif key != "enter":
            super().press(event)
            self._deliberate = self._deliberate and not (unseen and self.typed)
        elif self.typed.strip() or (self._choice and not unseen):
            self.close(self._choice if self._choice in self._actions else None)

    def _body(self, width: int, height: int) -> list[Line]:
        self.viewport.resize(width - 1, height)
        return self.viewport.lines()

    def _above_footer(self, width: int) -> Line:
        segments = []
        for letter, meaning in () if self._searching else self._actions.items():
            mark = ink.selected if letter == self._choice else None
            segments += [
                Segment("  "),
                Segment(f"[{letter}]", ink.key + mark),
                Segment(f" {meaning}", mark),
                Segment(" "),
            ]
        return Line(fitted(segments, width))

    def _footer(self, width: int) -> Line:
        if self._searching:
            keys = [("↑↓", "previous, next"), ("esc", "close")] if self._found else [("no match", "")]
            return spread(self._field("find", self.typed, width // 2), hints(keys, width // 2), width - 1)
        if self.left_over:
            keys = [("enter", "close, and keep these words")]
        elif self._choice:
            keys = [("enter", self._actions.get(self._choice, "close"))]
        else:
            keys = [("a letter, then enter", "")] * bool(self._actions)
        if not self.typed:
            keys += [("esc", "close"), *[("↓", "more")] * (not self.viewport.at_end), ("/", "search")]
        right = hints(keys, width * 2 // 3 - 1)
        return spread(self._field("❯", self.typed, width - width_of(right) + 12), right, width - 1)


class Choice(NamedTuple):
    value: str
    label: str
    note: str = ""
    preview: str = ""


class Picker(View):
    """A list that typing narrows. It closes with the chosen value; with `free`, what was typed may be the value."""

    def __init__(self, title: str, choices: Sequence[Choice], intro: str = "", free: bool = False) -> None:
        super().__init__(title)
        self._choices = choices
        self._intro = intro
        self._free = free
        self._shown = list(choices)
        self._chosen = 0

    @property
    def left_over(self) -> str:
        is_sentence = not self._shown and len(self.typed.split()) > 1
        return self.typed.strip() if is_sentence or not self._deliberate else ""

    def _retype(self, text: str) -> None:
        super()._retype(text)
        words = self.typed.lower().split()
        self._shown = [c for c in self._choices if all(word in " ".join(c[1:]).lower() for word in words)]
        self._shown.sort(key=lambda choice: not all(word in choice.label.lower() for word in words))
        if self._free and len(words) == 1 and self.typed.strip() not in (choice.value for choice in self._shown):
            self._shown.append(Choice(self.typed.strip(), self.typed.strip(), "as typed"))
        self._chosen = 0

    def press(self, event: events.Key) -> None:
        step = {"up": -1, "down": 1, "ctrl+r": 1, "pageup": -10, "pagedown": 10}.get(event.key)
        if step:
            self._deliberate = True
            self._chosen = max(0, min(len(self._shown) - 1, self._chosen + step))
        elif event.key == "enter" and (self._shown or self.left_over):
            self.close(None if self.left_over else self._shown[self._chosen].value)
        else:
            super().press(event)

    def _body(self, width: int, height: int) -> list[Line]:
        lines = [*_intro(self._intro, width), Line(self._field("filter", self.typed, width)) if self.typed else BLANK]
        if not self._shown:
            return [*lines, Line([Segment("  Nothing matches.", ink.muted)])]
        preview = self._shown[self._chosen].preview
        rows = max(1, (height - len(lines)) // (2 if preview else 1))
        start = max(0, min(self._chosen - rows // 2, len(self._shown) - rows))
        column = min(width * 2 // 3, max(len(choice.label) for choice in self._shown[start : start + rows]))
        for place, choice in enumerate(self._shown[start : start + rows], start):
            chosen = place == self._chosen
            label = Line(fitted([Segment(one_line(choice.label, 400), ink.key if chosen else None)], column))
            row = [Segment("  ❯ " if chosen else "    ", ink.key), *label.padded(column + 2)]
            lines.append(Line(fitted([*row, Segment(one_line(choice.note), ink.muted)], width)))
        text = [Segment(plain(preview[:4000]).expandtabs(4), ink.muted)]
        return [*lines, BLANK, *wrap(text, width - 1, [Segment("  │ ", ink.rule)])] if preview else lines

    def _footer(self, width: int) -> Line:
        enter = "close, and keep these words" if self.left_over else "choose"
        return _keys([("↑↓", "move"), ("enter", enter), ("type", "to filter"), ("esc", "back")], width)


class Palette(Picker):
    """Its choices act, so several words are taken for a sentence and choose nothing."""

    def _retype(self, text: str) -> None:
        super()._retype(text)
        if len(text.split()) > 1:
            self._shown = []


class Field(View):
    """One line to fill in."""

    def __init__(self, title: str, intro: str, text: str = "", secret: bool = False) -> None:
        super().__init__(title)
        self.typed = text
        self._intro = intro
        self._secret = secret

    def adopt(self, words: str) -> bool:
        return False

    def press(self, event: events.Key) -> None:
        if event.key == "enter":
            self.close(self.typed.strip())
        else:
            super().press(event)

    def _body(self, width: int, height: int) -> list[Line]:
        shown = "•" * len(self.typed) if self._secret else self.typed
        return [*_intro(self._intro, width), BLANK, Line(self._field("❯", shown, width))]

    def _footer(self, width: int) -> Line:
        return _keys([("enter", "go on"), ("ctrl-u", "clear"), ("esc", "back")], width)


def _intro(text: str, width: int) -> list[Line]:
    return [BLANK, *wrap([Segment(plain(text))], min(width - 1, 100), MARGIN)] if text else []
