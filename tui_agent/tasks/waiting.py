"""The model's side of a task: types into its terminal, and waits for the next thing that is worth reading."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from tui_agent.errors import UserError
from tui_agent.system.spawn import spawn
from tui_agent.tasks import wire
from tui_agent.tasks.client import SupervisedCommand, TerminalState
from tui_agent.tasks.entry import TaskEntry
from tui_agent.tasks.typed import Piece

Cause = Literal["ended", "matched", "input", "password", "quiet", "drawing", "time"]  # of the end of a wait

_REFUSALS = {
    "password": "It asks for a password, which the user types, and you never see. Wait for that with `wait` alone.",
    "changed": "The user has typed there meanwhile. Look at it again first.",
    "too long": f"The terminal would cut a line of over {wire.LINE_MODE_BYTES:,} bytes. Put the text in a file.",
}


async def _until(entry: TaskEntry, holds: Callable[[TerminalState], object]) -> None:
    """Or until the task has ended."""
    while (command := entry.command) and not (entry.ending or holds(command.terminal)):
        await command.changed.wait()


async def type_into(entry: TaskEntry, pieces: Sequence[Piece], judged: TerminalState, attended: bool) -> None:
    """Waits while the user has the keyboard. The input was allowed for the terminal in the state that was `judged`."""
    input_id = os.urandom(4).hex()
    await _until(entry, lambda state: not state.held)
    command: SupervisedCommand | None = entry.command
    if not command or entry.ending:
        raise UserError("Nothing was typed: the task has ended. task_output gives the rest of its output.")
    if command.terminal.is_shell and not judged.has_shell:
        raise UserError(f"Nothing was typed. {_REFUSALS['changed']}")
    message = {"id": input_id, "pieces": list(pieces), "line": judged.line, "attended": attended}
    command.send_order(wire.TYPE + wire.pack(message))
    await _until(entry, lambda state: state.input_id == input_id)
    if (refusal := command.terminal.refusal if command.terminal.input_id == input_id else "") == "held":
        await type_into(entry, pieces, judged, attended)
    elif refusal:
        left = f" The line holds {line[-200:]!r}; Ctrl-C drops it." if (line := command.terminal.line) else ""
        raise UserError(f"Nothing was typed. {_REFUSALS[refusal]}{left}")


async def _pause(entry: TaskEntry, is_fresh: bool, has_pattern: bool, attended: bool) -> Cause:
    """A pause is news only after input, at the start, or with output that the model has not read."""
    if entry.record.is_agent and not entry.ending:
        await entry.wait_over.wait()
    start, screen = entry.read_position, entry.seen_screen
    users_turn = attended and not is_fresh and entry.told_of_password

    def is_news(state: TerminalState) -> bool:
        if state.held or (state.waiting == "password" and users_turn):
            return False
        at_rest = state.waiting or state.quiet or state.has_drawn
        pauses = state.waiting and (state.is_certain or state.quiet) if has_pattern else at_rest
        return bool(pauses) and (is_fresh or entry.log.size() > start or entry.log.screen() != screen)

    await _until(entry, is_news if entry.record.tty else lambda _: False)
    if entry.ending or not entry.command:
        return "ended"
    return entry.command.terminal.waiting or ("quiet" if entry.command.terminal.quiet else "drawing")


async def wait_for_news(
    entry: TaskEntry, seconds: float, search: Callable[[bool], Awaitable[bool]] | None, is_fresh: bool, attended: bool
) -> Cause:
    """`search` tells whether `until` matches, and with True waits until it does."""
    if entry.ending and entry.is_alive and search:  # what it left running may still print it
        pause = spawn(_all_gone(entry))
    else:
        pause = spawn(_pause(entry, is_fresh, search is not None, attended))
    match = asyncio.ensure_future(search(True)) if search and entry.is_alive and seconds else None
    waits = [pause, match] if match else [pause]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if unfinished := [each for each in waits if each.cancel()]:
            await asyncio.wait(unfinished)
    if match and not match.cancelled() and match.result():
        return "matched"
    if search and (not pause.cancelled() or not seconds) and await search(False):
        return "matched"
    return "time" if pause.cancelled() else pause.result()


async def _all_gone(entry: TaskEntry) -> Cause:
    if entry.command:
        await entry.command.ended.wait()
    return "ended"
