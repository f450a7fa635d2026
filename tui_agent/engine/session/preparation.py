"""Settles the system prompt and the tools before a turn's first request."""

from __future__ import annotations

import zlib
from pathlib import Path

from msgspec import field

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.loop.gate import Gate
from tui_agent.engine.model import Model
from tui_agent.engine.ports import Guidance, ToolServers
from tui_agent.engine.recorder import Recorder
from tui_agent.engine.session.briefing import Briefing
from tui_agent.engine.tool import Tool
from tui_agent.protocol.values import RunOptions
from tui_agent.system.component import Component
from tui_agent.system.text import clean


class Preparation(Component, kw_only=True):
    project: Path
    options: RunOptions
    recorder: Recorder
    guidance: Guidance
    servers: ToolServers | None
    tools: dict[str, Tool]
    gate: Gate
    model: Model
    briefing: Briefing
    _reported: set[object] = field(default_factory=set)

    async def prepare(self) -> ev.SystemPrepared:
        """Keeps the session's system prompt and tools wherever it can: a change costs the cache, and bound thinking."""
        if self.servers:
            await self._add_server_tools(self.servers)
        emit, state = self.recorder.emit, self.recorder.state
        earlier, offered = state.prepared, self.gate.offered(self.tools)
        system, facts = await self._system_prompt(earlier)
        prepared = ev.SystemPrepared(system, [tool.definition for tool in offered], facts)
        if earlier and prepared.system == earlier.system and all(tool in earlier.tools for tool in prepared.tools):
            withheld = self.tools.keys() - {tool.name for tool in offered}
            if withheld.isdisjoint(tool["name"] for tool in earlier.tools):
                return earlier
        emit(prepared)
        if earlier and self.model.binds_thinking(state.model):
            emit(ev.BlocksStripped("thinking"))
        return prepared

    def report_guidance_problems(self) -> None:
        """Once each, and never in the journal: the next start finds them again."""
        for problem in self.guidance.problems():
            if problem not in self._reported:
                self._reported.add(problem)
                self.recorder.publish(ev.Notice(problem, "warning"))

    async def _add_server_tools(self, servers: ToolServers) -> None:
        self.recorder.emit(ev.Activity("Connecting to MCP servers"))
        self.tools.update((tool.name, tool) for tool in await servers.tools())
        for server in servers.states():
            if server.detail and server not in self._reported:
                self._reported.add(server)
                state = " failed" if server.status == "failed" else ""
                self.recorder.emit(ev.Notice(f"The MCP server {server.name}{state}: {server.detail}", "warning"))

    async def _system_prompt(self, earlier: ev.SystemPrepared | None) -> tuple[str, dict[str, str]]:
        """With the facts that it states."""
        instructions = clean(
            f"{self.guidance.system_text()}\n\n{self.servers.instructions() if self.servers else ''}".strip()
        )
        wanted = (self.options.system_prompt, self.options.append_system_prompt)
        if not (earlier and all(text in earlier.system for text in wanted if text)):
            briefing, facts = await self.briefing.opening() if self.options.system_prompt is None else ("", {})
            return clean(prompts.system_prompt(self.project, briefing, instructions, *wanted)), facts
        key = f"instructions:{zlib.crc32(instructions.encode())}"
        known_key = self.recorder.state.conversation.known.instructions_key
        if key != known_key and (known_key or instructions not in earlier.system):
            note = f"[The project's instructions have changed. They are now:]\n{instructions}"
            self.recorder.emit(ev.Note(note, key))
        return earlier.system, earlier.facts
