"""Tells the model the facts of its run: in the system prompt at first, and in a note when one changes."""

from __future__ import annotations

import asyncio

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.ports import Surroundings
from tui_agent.engine.state import SessionState
from tui_agent.protocol.values import Mode, RunOptions
from tui_agent.system.component import Component
from tui_agent.system.text import clean

_MODES: dict[Mode, str] = {
    "default": "Reading is free; edits and other commands need approval or a rule.",
    "acceptEdits": "Reading and edits in the project are free; other commands need approval or a rule.",
    "dontAsk": "Reading is free; edits and other commands need a rule, and are else denied.",
    "bypassPermissions": "Nothing needs approval.",
    "plan": "Plan mode is on: change nothing. A command that does more than read, such as a test, needs approval each "
    "time. Explore, then present a plan, with propose_plan if you have it.",
}
_SHARED_FOLDER = (
    "Another agent session works in this folder too. Files may change under you: leave changes that are not yours "
    "alone, and do not stash, reset or commit them."
)
_ATTENDED = "A person is there, and can answer."
_BY_PROGRAM = "A program sends the messages, and answers what needs approval."
_UNATTENDED = "Nobody is there: ask no questions. What needs approval is denied. The run ends with your answer."


class Briefing(Component, kw_only=True):
    state: SessionState
    options: RunOptions
    surroundings: Surroundings

    def look_ahead(self) -> None:
        if self.options.attended and not self.state.prepared:
            self.surroundings.look_ahead()

    async def opening(self) -> tuple[str, dict[str, str]]:
        """The text for the system prompt, and the facts in it."""
        facts, overview = await asyncio.gather(self._facts(), asyncio.to_thread(self.surroundings.overview))
        return "\n".join([*_lines(facts), *overview]), facts

    async def update(self, conversation: Conversation, emit: ev.Emit) -> None:
        known = (self.state.prepared.facts if self.state.prepared else {}) | conversation.known.facts
        changed = {topic: fact for topic, fact in (await self._facts()).items() if known.get(topic, "") != fact}
        if changed:
            plan_is_over = "Mode" in changed and known.get("Mode", "").startswith("plan")
            text = changes(changed) + ("\nPlan mode is off: you may make changes." if plan_is_over else "")
            emit(ev.Note(clean(text), facts=changed))

    async def _facts(self) -> dict[str, str]:
        state, budget = self.state, self.options.time_budget
        return {
            "Mode": f"{state.mode}. {_MODES[state.mode]}",
            "User": _ATTENDED if self.options.attended else _BY_PROGRAM if self.options.by_program else _UNATTENDED,
            "Sandbox": self.surroundings.describe_sandbox() if state.sandbox else "off",
            "Other folders to work in": ", ".join(self.surroundings.extra_folders()),
            "Time budget": f"{budget:g} seconds for the whole run" if budget else "",
            "Other sessions here": _SHARED_FOLDER if self.surroundings.other_sessions() else "",
            "Git branch": await self.surroundings.branch(),
        }


def _lines(facts: dict[str, str]) -> list[str]:
    return [f"{topic}: {fact}" for topic, fact in facts.items() if fact]


def changes(facts: dict[str, str]) -> str:
    lines = _lines({topic: fact or "none" for topic, fact in facts.items()})
    return "\n".join(["[This is how the run stands now:]", *lines]) if facts else ""
