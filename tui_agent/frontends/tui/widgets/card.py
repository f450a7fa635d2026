"""An approval, a plan or a question, above the input. The body scrolls; the choices stay in view."""

from __future__ import annotations

from collections.abc import Callable

from rich.segment import Segment

from tui_agent.frontends.tui.answers import Verdict
from tui_agent.frontends.tui.render.blocks import Block, FunctionBlock, split_text
from tui_agent.frontends.tui.render.code import highlight
from tui_agent.frontends.tui.render.diff import diff_blocks, with_less_context
from tui_agent.frontends.tui.render.lines import BLANK, Line, boxed, gap, hints, truncate, width_of, wrap
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer
from tui_agent.system.text import one_line, visible

_LONGEST_RULE_AMONG_KEYS = 120
_LETTERS: dict[Verdict, str] = {"once": "y", "always": "a", "project": "p", "sandbox": "s", "no": "n"}
_ENTER_DOES = {
    "approval": {
        "once": "allows it once",
        "always": "allows it, and from now on unasked",
        "project": "allows it, and saves the rule for this project",
        "sandbox": "turns the sandbox on: commands run unasked, but confined",
        "no": "says no",
    },
    "plan": {"once": "accepts the plan", "always": "accepts the plan, and lets it edit", "no": "says no"},
}


def _verbatim(text: str, language: str = "", prose: bool = False) -> list[Block]:
    def block(piece: str) -> Block:
        return FunctionBlock(lambda width: wrap(highlight(piece, language), width, at_spaces=prose))

    return [block(piece) for piece in split_text(visible(text).expandtabs(4))]


class CardView:
    def __init__(self, card: Card, label: Callable[[str], str], can_grow: bool = True) -> None:
        """`label` names the key of an action."""
        self.card = card
        self.shown_at: float | None = None  # when it reached the screen
        self.full_screen = False
        self._more_row = -1  # the line that says how to see the rest
        self._label = label
        self._can_grow = can_grow
        self._rules = visible(", ".join(card.grants)).expandtabs(4)
        self._rules_fit = len(self._rules) <= _LONGEST_RULE_AMONG_KEYS and "\n" not in self._rules
        self._marked: Answer | None = None
        self._choice_blocks: dict[Block, str] = {}
        self._targets: list[tuple[int, range, Answer]] = []  # the row and columns in which a click answers
        self.viewport = Viewport(self._body())

    @property
    def scrolls(self) -> bool:
        return not (self.viewport.at_start and self.viewport.at_end)

    def was_shown_by(self, when: float) -> bool:
        """Input can wait in a queue while a card appears, and must not answer it."""
        return self.shown_at is not None and self.shown_at <= when

    def offers_more_at(self, y: int) -> bool:
        return y == self._more_row

    def answer_at(self, x: int, y: int) -> Answer | None:
        return next((answer for row, columns, answer in self._targets if row == y and x in columns), None)

    def _body(self) -> list[Block]:
        card = self.card
        if card.kind == "plan":
            return markdown_blocks(visible(card.body))
        if card.kind == "question":
            self._choice_blocks = {self._choice(number, text): text for number, text in enumerate(card.choices, 1)}
            return [*_verbatim(card.body, prose=True), *self._choice_blocks]
        blocks = _verbatim(card.body, card.language)
        blocks += with_less_context(diff_blocks(card.diff, visible, names=False), 2) if card.diff else []
        return blocks if self._rules_fit else [*blocks, *_verbatim(f"\n[a] would allow: {self._rules}")]

    def _choice(self, number: int, text: str) -> Block:
        def draw(width: int) -> list[Line]:
            style = palette.selected if self._marked and self._marked.text == text else None
            return wrap([Segment(f"[{number}] {visible(text).expandtabs(4)}", style)], width)

        return FunctionBlock(draw)

    def _choices(self, brief: bool = False) -> dict[Verdict, list[Segment]]:
        rule = Segment(self._rules if self._rules_fit else "the rule at the end", palette.teal)
        words: dict[Verdict, tuple[str, list[Segment]]] = {}
        if self.card.kind == "plan":
            amend = [Segment(" (or say what to change)", palette.muted)]
            words = {"once": ("accept", []), "always": ("accept, and let it edit", []), "no": ("no", amend)}
        elif self.card.kind == "approval":
            words = {"once": ("once", []), "always": ("always", [Segment(" "), rule])}
            words = words if self.card.grants else {"once": words["once"]}
            words["no"] = ("no", [Segment(" (or n REASON)", palette.muted)])
            if self.card.offers_saving:
                words["project"] = ("save" if brief else "always, and save for this project", [])
            if self.card.offers_sandbox:
                words["sandbox"] = ("sandbox" if brief else "use the sandbox from now on", [])
        choices = {}
        for verdict, (meaning, more) in words.items():
            mark = palette.selected if self._marked and self._marked.choice == verdict else None
            choices[verdict] = [
                Segment(f"[{_LETTERS[verdict]}]", palette.key + mark),
                Segment(f" {meaning}", mark),
                *more,
            ]
        return choices

    def _footer(self, width: int) -> list[tuple[Line, list[tuple[range, Verdict]]]]:
        """Each line, with the columns of its choices."""
        wordings = [self._choices(), self._choices(brief=True)]
        return min((self._rows(choices, width) for choices in wordings), key=len)

    def _rows(
        self, choices: dict[Verdict, list[Segment]], width: int
    ) -> list[tuple[Line, list[tuple[range, Verdict]]]]:
        rows: list[tuple[list[Segment], list[tuple[range, Verdict]]]] = []
        for verdict, choice in choices.items():
            if not rows or width_of(rows[-1][0]) + 3 + width_of(choice) > width:
                rows.append(([], []))
            segments, places = rows[-1]
            if segments:
                segments.append(Segment("   "))
            places.append((range(width_of(segments), width_of(segments) + width_of(choice)), verdict))
            segments += choice
        return [(line, places) for segments, places in rows for line in wrap(segments, width)]

    def _advice(self, drafting: bool, width: int) -> Line:
        """What Enter will do, or how to answer."""
        card, answer, label = self.card, self._marked, self._label
        if answer:
            with_words = {
                "approval": "says no, and why",
                "plan": "has the plan amended",
                "question": f"answers: {one_line(answer.text, 50)}",
            }
            does = with_words[card.kind] if answer.text else _ENTER_DOES[card.kind][answer.choice]
            return Line(truncate([Segment(f"Enter {does}.", palette.key)], width))
        if card.kind == "question":
            opening = "Type a number or your answer, and Enter." if card.choices else "Type your answer and Enter."
            keys = [(label("choice_1"), "the first, …")] if card.choices else []
            keys.append((label("no"), "skip"))
        else:
            opening = "Type a letter and Enter, or click."
            keys = [(label(verdict), _LETTERS[verdict]) for verdict in self._choices() if verdict != "sandbox"]
        start = [
            Segment("Enter sends a message; the card stays.", palette.warn)
            if drafting
            else Segment(opening, palette.muted)
        ]
        bound = [(key, meaning) for key, meaning in keys if key != "unbound"]
        return Line(truncate([*start, Segment("  "), *hints(bound, width - width_of(start) - 2)], width))

    def _more(self) -> str:
        viewport = self.viewport
        if not self.full_screen:
            arrow = "↑ more above" if viewport.at_end else "↓ more below"
            return arrow + " (PgDn opens it full-screen)" * self._can_grow if self.scrolls else ""
        parts = [] if viewport.at_start else ["↑ more above (PgUp)"]
        parts += [] if viewport.at_end else [f"↓ more below (PgDn) {viewport.percent}%"]
        return "   ".join([*parts, "Esc shrinks it"])

    def lines(self, width: int, height: int, drafting: bool = False, answer: Answer | None = None) -> list[Line]:
        """`answer` is what the draft would answer."""
        card, inner, viewport = self.card, width - 4, self.viewport
        if answer != self._marked:
            self._marked = answer
            for block in self._choice_blocks:
                block.version += 1
        colour = palette.bad if card.warning else palette.warn if card.kind == "approval" else palette.accent
        warning = wrap([Segment(f"! {one_line(card.warning, 300)}", palette.bad)], inner) if card.warning else []
        footer = self._footer(inner)
        room = height - 2 - len(warning) - len(footer)
        viewport.resize(inner, room)
        if self.scrolls or self.full_screen:
            viewport.resize(inner, room - 1)
        shown = viewport.lines()
        if self.full_screen:
            shown += [BLANK] * (viewport.height - len(shown))
        more = self._more()
        self._more_row = 1 + len(warning) + len(shown) if more else -1
        divider = [Line(truncate([Segment(more, colour)], inner))] if more else gap(len(shown) < room)
        body = [*warning, *shown, *divider]
        self._targets = [
            (row, range(2, width - 2), Answer(card.id, "once", choice))
            for row, (place, _) in enumerate(viewport.rows(), 1 + len(warning))
            if (choice := self._choice_blocks.get(viewport.blocks[place.block]))
        ] + [
            (row, range(columns.start + 2, columns.stop + 2), Answer(card.id, verdict))
            for row, (_, places) in enumerate(footer, 1 + len(body))
            for columns, verdict in places
        ]
        body += [line for line, _ in footer]
        reason = [Segment(one_line(card.reason), palette.muted)] if card.reason else []
        return boxed(
            [Segment(one_line(card.title), colour + palette.bold)],
            reason,
            body,
            width,
            colour,
            foot=self._advice(drafting, inner - 2).segments,
        )
