"""Moves queued messages into the conversation: through the prompt hooks, and with the files that they mention."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from pathlib import Path

from msgspec import field

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_block
from tui_agent.engine.loop.gate import Gate
from tui_agent.engine.loop.hooks import HookRunner, StopTurn, stop_if_asked
from tui_agent.engine.loop.instructions import add_folder_instructions
from tui_agent.engine.ports import Guidance
from tui_agent.engine.prompts import attachment
from tui_agent.engine.session.invocations import Invocations
from tui_agent.engine.session.mentions import MAX_MENTIONS, mentioned
from tui_agent.engine.session.prompt_queue import split_command
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import Tool, ToolError
from tui_agent.system.component import Component
from tui_agent.system.text import Json, clean, one_line


class Delivery(Component, kw_only=True):
    project: Path
    state: SessionState
    emit: ev.Emit
    hooks: HookRunner
    gate: Gate
    tools: Mapping[str, Tool]
    guidance: Guidance
    invocations: Invocations
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def deliver_waiting(self) -> None:
        """For subagents, which take turns at it."""
        async with self._lock:
            while queued := next((entry for entry in self.state.queue.values() if entry.kind == "message"), None):
                await self.deliver(queued, first=False)

    async def deliver(self, queued: ev.PromptQueued, first: bool) -> bool:
        """False if it was blocked or taken back. A block of the turn's `first` message ends the turn."""
        if queued.id not in self.state.queue:
            return False
        name, arguments = split_command(queued.text)
        invocation = self.guidance.expand(name, arguments) if name and not queued.expanded else None
        text = "".join(invocation.parts) if invocation else queued.expanded or queued.text
        hooks = await self.hooks.run("UserPromptSubmit", prompt=text, typed_prompt=queued.text)
        stop_if_asked(hooks)
        if hooks.block:
            return self._refuse(queued, f"A hook blocked this message: {hooks.block}", first)
        try:
            text = await self.invocations.text_of(invocation) if invocation else text
        except ToolError as error:
            return self._refuse(queued, f"/{name} was not sent. {error}", first)
        files, names, problems = await self._read_mentions(queued, invocation.prose if invocation else "")
        if queued.id not in self.state.queue:
            return False
        blocks = [text_block(text), *queued.attachments, *files]
        if hooks.context:
            blocks.append(text_block(hooks.context))
        self.emit(ev.UserMessage(queued.id, queued.text, blocks, [*queued.attached, *names]))
        for problem in problems:
            self.emit(ev.Notice(problem, "warning"))
        return True

    def _refuse(self, queued: ev.PromptQueued, refusal: str, first: bool) -> bool:
        if first:
            raise StopTurn("blocked", refusal)
        self.emit(ev.Notice(refusal, "warning"))
        self.emit(ev.PromptDequeued(queued.id))
        self.emit(ev.DraftRestored(queued.text))
        return False

    async def _read_mentions(self, queued: ev.PromptQueued, prose: str) -> tuple[list[Json], list[str], list[str]]:
        """The blocks, their names and the problems. A secret file still asks: the text may have been pasted."""
        blocks: list[Json] = []
        names, problems = [], []
        mentions, missing = mentioned(queued.typed or queued.text, self.project)
        pasted = mentioned(queued.text, self.project).found if queued.typed else {}
        if hidden := [f"@{name}" for name in pasted if name not in mentions]:
            problems.append(f"Not attached, since it stands inside a paste: {one_line(', '.join(hidden))}")
        if missing:
            listed = one_line(", ".join(f"@{name}" for name in missing))
            problems.append(f"Not attached, since there is no such file: {listed}")
        mentions |= {name: found for name, found in mentioned(prose, self.project).found.items() if name not in pasted}
        if len(mentions) > MAX_MENTIONS:
            problems.append(f"Only the first {MAX_MENTIONS} mentioned files are attached.")
        for name, arguments in list(mentions.items())[:MAX_MENTIONS]:
            call = {"id": "", "name": "read_file", "input": arguments}
            if name.endswith("/"):
                call = {"id": "", "name": "glob", "input": {**arguments, "pattern": "**/*"}}
            result, action = await self.gate.run(call, self.tools, lambda _: None, by_user=name in queued.dropped)
            if not action:
                why = f"Permission denied: {result.denial}" if result.denial else result.text
                problems.append(f"{name} is not attached. {why}")
                if result.denial:
                    blocks.append(text_block(f"[{name} is not attached. {result.text}]"))
                continue
            blocks += [text_block(clean(attachment(name, result.text))), *result.images]
            seen = self.state.conversation.files_seen.get(action.target)
            names.append(f"{name} ({result.summary})" if seen and not seen.whole else name)
            add_folder_instructions(action, self.guidance, self.state.conversation, self.emit)
        return blocks, names, problems
