"""The review of changes: go through them by file and hunk, revert some, and comment on lines."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widget import Widget

from tui_agent.errors import UserError
from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.render.diff import line_counts
from tui_agent.frontends.tui.render.lines import Line, hints, justify, width_of
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.review_document import ReviewDocument, file_row
from tui_agent.frontends.tui.render.viewport import Place
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.widgets.canvas import Clickable
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import Review, ReviewScope
from tui_agent.system.text import counted

_WIDE = 110  # columns from which the file list stands beside the diff
_HEADINGS = {
    "turn": "Changes of the last turn",
    "session": "Changes of this session",
    "uncommitted": "Uncommitted changes",
}
_SCOPES: dict[str, ReviewScope] = {"t": "turn", "s": "session", "a": "uncommitted"}
_ACTIONS = {"r": "revert hunk", "f": "revert file", "u": "undo", "t": "turn", "s": "session", "a": "all"}
_COMMENTS_HEADING = "My comments on the changes:"


class ReviewView(Pager):
    """A letter and Enter acts. Any other words and Enter are a comment, which goes to the input at once."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,alt+up", "jump_to_hunk(-1)"),
        Binding("right,alt+down", "jump_to_hunk(1)"),
        Binding("shift+tab", "jump_to_file(-1)"),
        Binding("tab", "jump_to_file(1)"),
    ]

    def __init__(self, scope: ReviewScope, review: Review, client: SessionClient, ui: Ui, draft: Draft) -> None:
        super().__init__("", [], _ACTIONS)
        self._client, self._ui, self._draft = client, ui, draft
        self._document = ReviewDocument()
        self._file_list = Clickable("files", self._click_file)
        self._panes = Container(self._file_list, self._page, id="panes")
        self._file_list.wheeled = self._wheel_files
        self._page.block_clicked = self._move_to
        self._listed = range(0)  # the files in the list
        self._cursor = 0  # a block
        self._reverts = 0  # that `u` can bring back
        self._adopted = False  # the words were begun as a message
        self._working: asyncio.Future[None] | None = None
        self._load(scope, review)
        self._go_to(self._document.first_change(0))

    def _load(self, scope: ReviewScope, review: Review) -> None:
        self._scope, self.heading = scope, _HEADINGS[scope]
        draft = self._draft.text
        for old, new in self._document.load(review):
            draft = draft.replace(old, new)
        if draft != self._draft.text:
            self._draft.prompt.set_draft(draft)
        self.viewport.blocks[:] = self._document.blocks
        self.viewport.selection = None

    def heading_facts(self) -> list[Segment]:
        files = self._document.files
        counts = line_counts(sum(file.added for file in files), sum(file.removed for file in files))
        return [Segment(f"  {counted(len(files), 'file')} "), *counts]

    def body(self) -> list[Widget]:
        return [self._panes]

    def draw_body(self, width: int, height: int) -> None:
        files, beside = self._document.files, width >= _WIDE
        list_width = min(44, width // 4) if beside else width
        rows = (
            height - (len(files) > height) if beside else 0 if len(files) < 2 else min(len(files), max(2, height // 5))
        )
        self._panes.set_class(beside, "-beside")
        self._file_list.styles.width = list_width
        self.viewport.resize(
            width - 1 - (list_width if beside else 0), height if beside or not rows else height - rows - 1
        )
        self._page.show(self._marked_lines())
        self._page.stamp(self)
        current = self._document.where(self._cursor).file
        first = max(0, min(current - rows // 2, len(files) - rows))
        self._listed = range(len(files))[first : first + rows]
        lines = [file_row(files[place], place == current, list_width - 2) for place in self._listed]
        more = f" {counted(len(files) - rows, 'more file')} " if len(files) > rows else ""
        rule = [Segment("──", palette.rule), Segment(more, palette.muted), Segment("─" * width, palette.rule)]
        self._file_list.fit(lines if not rows or (beside and not more) else [*lines, Line(rule)])

    def _marked_lines(self) -> list[Line]:
        """With the cursor, which follows a scroll, and a bar beside the hunk that it is in."""
        viewport, where = self.viewport, self._document.where
        if self._aiming:
            self._move_to(self._cursor)
        blocks = [place.block for place, _ in viewport.rows()]
        if self._searching and viewport.match:
            self._cursor = viewport.match.block
        self._cursor = max(blocks[0], min(self._cursor, blocks[-1]))
        lines = []
        for block, line in zip(blocks, viewport.lines(), strict=True):
            in_hunk = where(block) == where(self._cursor) and where(block).hunk is not None
            mark = "❯" if block == self._cursor else "▎" if in_hunk else ""
            lines.append(line.led_by(Segment(mark, palette.key)) if mark and line.segments else line)
        return lines

    def footer(self, width: int) -> list[Line]:
        if self._searching:
            return super().footer(width)
        if self._choice:
            keys = [("enter", self._meaning(self._choice))]
        elif self.typed.strip():
            keys = [("enter", "comment on this line" if self._takes_comment else "close, and keep these words")]
        else:
            keys = [
                ("↑↓", "line"),
                ("←→", "hunk"),
                ("tab", "file"),
                ("type", "to comment"),
                ("esc", "close"),
                ("/", "search"),
            ]
        right = hints(keys, width - 14)
        left = self.typed_line("❯", width - 2 - width_of(right))
        return [self._choices_line(width), justify(left, right, width - 1, most=width)]

    def _choices_line(self, width: int) -> Line:
        """What changes files is on the left, and what changes the view on the right."""
        left, right = (
            {letter: words for letter, words in _ACTIONS.items() if (letter in _SCOPES) == side}
            for side in (False, True)
        )
        return justify(self._choice_segments(left), self._choice_segments(right), width - 1)

    def _meaning(self, letter: str) -> str:
        files = self._document.files
        if letter in "rf" and files and files[self._document.where(self._cursor).file].status == "added":
            return "delete this new file"
        if letter in _SCOPES:
            return f"show the {_HEADINGS[_SCOPES[letter]].lower()}"
        return {"r": "revert this hunk", "f": "revert this whole file", "u": "bring back the last revert"}.get(
            letter, "close"
        )

    @property
    def _aiming(self) -> bool:
        """What is being typed is about the cursor's line, so that stays."""
        return bool(self.typed) and not self._searching

    def _move_to(self, block: int) -> None:
        """Scrolls no more than it must."""
        viewport, block = self.viewport, self._cursor if self._aiming else block
        self._cursor = block = max(0, min(block, len(viewport.blocks) - 1))
        if Place(block) < viewport.first_place():
            viewport.top = Place(block)
        elif Place(block, len(viewport.lines_of(block)) - 1) > viewport.rows()[-1][0]:
            viewport.top = Place(block)
            viewport.scroll(min(0, len(viewport.lines_of(block)) - viewport.height))

    def _go_to(self, block: int) -> None:
        """Shows its hunk from the start."""
        self.viewport.top = Place(self._document.start_of(block))
        self._move_to(block)

    def action_step(self, step: int) -> None:
        if self._searching:
            super().action_step(step)
        else:
            self._move_to(self._cursor + step)

    def action_to_start(self) -> None:
        self._move_to(0)

    def action_to_end(self) -> None:
        self._move_to(len(self.viewport.blocks))

    def action_jump_to_hunk(self, step: int) -> None:
        self._go_to(self._document.next_hunk(self._cursor, step))

    def action_jump_to_file(self, step: int) -> None:
        document = self._document
        self._go_to(document.first_change((document.where(self._cursor).file + step) % max(1, len(document.files))))

    def _wheel_files(self, step: int) -> None:
        self._go_to(self._document.first_change(max(0, self._document.where(self._cursor).file + step)))

    def _click_file(self, event: events.Click) -> None:
        if event.y < len(self._listed):
            self._go_to(self._document.first_change(self._listed[event.y]))
        self._ui.draw()

    def action_cancel(self) -> None:
        if self._searching and not self.left_over:
            self.set_typed("")
            self._searching = False
        else:
            self.close(None)

    def adopt(self, words: str) -> bool:
        self._adopted = super().adopt(words)
        return self._adopted

    @property
    def _takes_comment(self) -> bool:
        return bool(self._document.files) and not self._adopted

    def set_typed(self, text: str) -> None:
        super().set_typed(text)
        self._adopted = self._adopted and bool(text)

    def action_enter(self) -> None:
        letter = self._choice
        if self._searching or letter == "q" or (self.left_over and not self._takes_comment):
            super().action_enter()
        elif self.left_over:
            self._comment(self.left_over)
        elif letter and self._working and not self._working.done():
            self._ui.flash("The last step is not done yet. Press Enter again.")
        elif letter:
            self.set_typed("")
            self._working = self._ui.spawn(self._perform(self._action(letter)))

    def _comment(self, words: str) -> None:
        line = self._document.add_comment(self._cursor, words)
        self.viewport.blocks[:] = self._document.blocks
        self.set_typed("")
        self._move_to(self._cursor + 1)
        self._move_to(self._cursor - 1)
        self._draft.give_back(
            line if _COMMENTS_HEADING in self._draft.text else f"{_COMMENTS_HEADING}\n{line}", at_end=True
        )

    def _action(self, letter: str) -> Callable[[], Coroutine[Any, Any, None]]:
        """What it acts on is fixed now, since later keys may move the cursor before it runs."""
        document, where = self._document, self._document.where(self._cursor)

        async def revert() -> None:
            if not document.files:
                raise UserError("There is nothing to revert.")
            file = document.files[where.file]
            if letter == "r" and where.hunk is None and file.hunks:
                raise UserError("Move into a hunk first. f reverts the whole file.")
            hunk = file.hunks[where.hunk] if letter == "r" and where.hunk is not None else None
            await self._client.request(rq.RevertChange(self._scope, file, hunk))
            self._reverts += 1
            done = "Deleted" if file.status == "added" else "Reverted the hunk in" if hunk else "Reverted all of"
            self._ui.flash(f"{done} {links.name(file.path)}. u and Enter brings it back.")

        async def bring_back() -> None:
            if not self._reverts:
                raise UserError("Nothing was reverted in this review. /redo brings back earlier reverts.")
            preview = await self._client.request(rq.PreviewRedo())
            if not preview.only_a_revert or any(file.changed_since for file in preview.files):
                raise UserError("More has happened since that revert. Close this, and use /redo.")
            left = await self._client.request(rq.Redo(overwrite=False))
            self._reverts -= 1
            self._ui.flash(f"{left[0]} could not be written." if left else "Brought it back.")

        async def change_scope() -> None:
            scope = _SCOPES[letter]
            self._load(scope, await self._client.request(rq.GetReview(scope)))
            self._go_to(document.first_change(0))

        async def then_reload() -> None:
            path = document.files[where.file].path if document.files else ""
            try:
                await (bring_back() if letter == "u" else revert())
            finally:
                if not self._ui.closing:
                    notes = document.notes
                    self._load(self._scope, await self._client.request(rq.GetReview(self._scope)))
                    if new_notes := [note for note in document.notes if note not in notes]:
                        self._ui.flash(" ".join([self._ui.remark, *new_notes]))
                    self._go_to(document.nearest(path, where.hunk or 0))

        return change_scope if letter in _SCOPES else then_reload

    async def _perform(self, action: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await action()
        except UserError as error:
            self._ui.flash(str(error), error=True)
        self._ui.draw()
