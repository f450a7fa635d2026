"""Puts a command or skill to work: its rules and model hold for the turn, and its shell commands pass the gate."""

from __future__ import annotations

import os
from collections.abc import Mapping

from msgspec.structs import replace

from tui_agent.engine import events as ev
from tui_agent.engine.loop.gate import Gate
from tui_agent.engine.model import Model, ModelChoice
from tui_agent.engine.ports import Invocation
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import Call, Tool, ToolError
from tui_agent.protocol.events import without_remark
from tui_agent.system.component import Component
from tui_agent.system.text import one_line


class Invocations(Component, kw_only=True):
    state: SessionState
    emit: ev.Emit
    gate: Gate
    model: Model
    tools: Mapping[str, Tool]

    def model_for(self, name: str) -> ModelChoice | None:
        """The one that a file names. None means the session's own."""
        if not name:
            return None
        if not (choice := self.model.choose_beside(name, self.state.model, self.state.provider)):
            self.emit(ev.Notice(f"{one_line(name, 60)} is not at this provider, so {self.state.model} does that work."))
        return choice

    async def text_of(self, invocation: Invocation, call: Call | None = None) -> str:
        """`call` is the model's, if it asked. Raises ToolError if a command is denied or fails."""
        state, call = self.state, call or Call("", "", {}, tools=self.tools, grants=self.state.turn_grants)
        call = replace(call, grants=(*call.grants, *invocation.rules))
        parts = [await self._output(part, call) if place % 2 else part for place, part in enumerate(invocation.parts)]
        if not call.asker:  # a subagent changes nothing for the others
            state.turn_grants, state.turn_model = call.grants, self.model_for(invocation.model) or state.turn_model
        return "".join(parts)

    async def _output(self, command: str, by: Call) -> str:
        call = {"id": f"prompt_{os.urandom(6).hex()}", "name": "bash", "input": {"command": command}}
        self.emit(ev.Activity(f"Running {one_line(command, 40)}"))
        result, _ = await self.gate.run(
            call, by.tools, lambda _: None, asker=by.asker, grants=by.grants, agent=by.agent
        )
        output = without_remark(result.text, result.remark).strip()
        if result.outcome == "denied":
            raise ToolError(f"Permission denied for its command `{one_line(command, 200)}`: {result.denial}")
        if result.outcome != "ok" and (
            output or result.outcome != "error"
        ):  # grep fails in silence if it finds nothing
            raise ToolError(f"Its command `{one_line(command, 200)}` failed: {one_line(result.text, 1000)}")
        return output
