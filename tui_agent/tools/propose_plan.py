"""Ends plan mode with a plan that the user accepts or amends."""

from __future__ import annotations

from tui_agent.engine import events as ev
from tui_agent.engine.session.session import Session
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.tools import specs


class ProposePlan(Tool):
    spec = specs.PROPOSE_PLAN
    description = "In plan mode only: show the user your plan, in Markdown, to accept or amend."
    schema = object_schema({"plan": {"type": "string"}})

    def __init__(self, session: Session) -> None:
        self._session = session

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", "")

    async def run(self, call: Call) -> ToolResult:
        session = self._session
        if session.state.mode != "plan":
            raise ToolError("Plan mode is off, so no plan is needed: do the work.")
        if not session.approvals.attended:
            return ToolResult("Nobody is there to accept it. Give the whole plan as your final answer.")
        card = ev.Card("", "plan", "Accept this plan?", call.arguments["plan"], call_id=call.id)
        answer = await session.approvals.ask_in_turn(card)
        if answer.choice == "no":
            wish = f"Amend it and propose again: {answer.text}" if answer.text else "Stop, and ask what should change."
            return ToolResult(f"The user did not accept the plan. {wish}", "denied", "not accepted")
        session.emit(ev.Chosen(mode="acceptEdits" if answer.choice == "always" else "default"))
        return ToolResult("The user accepted the plan. Carry it out.", summary="accepted")
