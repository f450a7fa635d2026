"""The tool through which the model gives an answer that fits the run's JSON Schema."""

from __future__ import annotations

import contextlib
import json
import re

from tui_agent.engine import events as ev
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult
from tui_agent.errors import UserError
from tui_agent.protocol.values import ToolSpec, Verbs
from tui_agent.system.text import Json, one_line

MAX_REMINDERS = 3


class StructuredAnswer(Tool):
    spec = ToolSpec("StructuredOutput", main_agent_only=True, verbs=Verbs("Answer", "Answering", "Answered"))
    description = "Gives your final answer, which must come this way. Call it once, when the work is done."

    def __init__(self, schema: str, emit: ev.Emit) -> None:
        from jsonschema import SchemaError, validators
        from referencing import Registry

        try:
            self.schema = json.loads(schema)
            if not isinstance(self.schema, dict) or self.schema.setdefault("type", "object") != "object":
                raise ValueError('its "type" must be "object"')
            (kind := validators.validator_for(self.schema)).check_schema(self.schema)
        except (ValueError, SchemaError, RecursionError) as error:
            problem = one_line(getattr(error, "message", str(error)), 300)
            raise UserError(f"--json-schema is not a JSON Schema for an object: {problem}.") from None
        self._validator = kind(self.schema, registry=Registry())  # which fetches no $ref from the web
        self._emit = emit
        self.begin_turn()

    def begin_turn(self) -> None:
        self.is_given, self._reminders = False, 0

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", "")

    async def run(self, call: Call) -> ToolResult:
        self._accept(call.arguments)
        return ToolResult("The answer is accepted.", summary="accepted")

    def _accept(self, value: Json) -> None:
        if errors := [
            f"{error.json_path}: {one_line(error.message, 300)}" for error in self._validator.iter_errors(value)
        ]:
            raise ToolError(f"The answer does not fit the schema. {'; '.join(errors[:10])}")
        self.is_given = True
        self._emit(ev.StructuredAnswer(value))

    def remind(self, last_text: str) -> bool:
        """False if the answer is there. A reply that is nothing but such JSON counts."""
        if not self.is_given:
            with contextlib.suppress(ValueError, RecursionError, ToolError):
                self._accept(json.loads(re.sub(r"\A```\w*|```\Z", "", last_text.strip())))
        if self.is_given:
            return False
        if self._reminders == MAX_REMINDERS:
            raise StopTurn("limit", "The model gave no answer that fits --json-schema.")
        self._reminders += 1
        self._emit(ev.Note(f"[Your answer counts only as a call of {self.name}. Make that call now.]"))
        return True
