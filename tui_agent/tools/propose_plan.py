"""Ends plan mode with a plan that the user accepts or amends."""

from __future__ import annotations

from tui_agent.engine import events as ev
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.status import Card
from tui_agent.tools import specs


class ProposePlan(Tool):
    spec = specs.PROPOSE_PLAN
    description = "In plan mode only: show the user your plan, in Markdown, to accept or amend."
    schema = object_schema({"plan": {"type": "string"}})

    def __init__(self, state: SessionState, approvals: Approvals, emit: ev.Emit) -> None:
        self._state = state
        self._approvals = approvals
        self._emit = emit

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", "")

    async def run(self, call: Call) -> ToolResult:
        if self._state.mode != "plan":
            raise ToolError("Plan mode is off, so no plan is needed: do the work.")
        if not self._approvals.attended:
            return ToolResult("Nobody is there to accept it. Give the whole plan as your final answer.")
        card = Card(
            "",
            "plan",
            "Accept this plan?",
            call.arguments["plan"],
            call_id=call.id,
            tool=self.spec.aliases[0],
            arguments=call.arguments,
        )
        answer = await self._approvals.ask_in_turn(card)
        if answer.choice == "no":
            advice = (
                f"Amend it and propose again: {answer.text}" if answer.text else "Stop, and ask what should change."
            )
            return ToolResult(
                f"The user did not accept the plan. {advice}", "denied", "not accepted", denial=answer.text
            )
        self._emit(ev.SettingsChanged(mode="acceptEdits" if answer.choice == "always" else "default"))
        return ToolResult("The user accepted the plan. Carry it out.", summary="accepted", pinned=True)
