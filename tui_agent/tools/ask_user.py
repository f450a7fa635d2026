"""A question from the model, with choices."""

from __future__ import annotations

from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.status import Card
from tui_agent.system.text import Json, one_line
from tui_agent.tools import specs

MAX_CHOICES = 9


class AskUser(Tool):
    spec = specs.ASK_USER
    description = "Ask the user a question that only they can answer. They pick a choice or write their own reply."
    schema = object_schema(
        {"question": {"type": "string"}}, {"choices": {"type": "array", "items": {"type": "string"}}}
    )
    needs_person = True

    def __init__(self, approvals: Approvals | None) -> None:
        self._approvals = approvals

    def adapt(self, arguments: Json, called_as: str) -> Json:
        match arguments:
            case {"questions": [{"question": question, "options": [*options]}], **others} if not others:
                labels = [option.get("label") if isinstance(option, dict) else option for option in options]
                return {"question": question, "choices": labels}
        return arguments

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", call.arguments["question"])

    async def run(self, call: Call) -> ToolResult:
        choices = tuple(call.arguments.get("choices", ()))
        if len(choices) > MAX_CHOICES:
            raise ToolError(f"Offer at most {MAX_CHOICES} choices.")
        if not self._approvals:
            raise ToolError("Nobody is there to answer. Choose the most sensible option, and say what you assumed.")
        card = Card("", "question", "Question", call.arguments["question"], choices=choices, call_id=call.id)
        answer = await self._approvals.ask_in_turn(card)
        if not answer.text:
            return ToolResult("The user gave no answer.", summary="no answer", from_user=True)
        return ToolResult(f"The user answered: {answer.text}", summary=one_line(answer.text, 40), from_user=True)
