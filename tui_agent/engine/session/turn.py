"""One turn: delivers what is queued, runs the agent, and tells it what happens meanwhile."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import zlib
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.messages import text_block
from tui_agent.engine.loop.agent import Agent, Declined
from tui_agent.engine.loop.hooks import Halt, halt_if_told
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.session.mentions import attachments
from tui_agent.engine.tool import Tool
from tui_agent.errors import UserError
from tui_agent.system.text import Json, clean, counted, one_draft, one_line

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session

MAX_STOP_BLOCKS = 8


def definition(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}


class Turn:
    name = ""

    def __init__(self, session: Session) -> None:
        self.reached_model = False
        self.steering = Steering(session, session.state.conversation)
        self._session = session
        self._parts = session.parts
        self._state = session.state
        self._emit = session.emit
        self._requests = 0
        self._stop_blocks = 0
        self._agent: Agent | None = None
        self._delivering = asyncio.Lock()  # subagents take turns at it

    async def run(self, woken: bool) -> None:
        commands = self._session.commands
        try:
            if await self._deliver_queue() or woken:
                self.reached_model = True
                self._session.spans.begin_turn()
                await (await self._ready_agent()).run()
            else:
                await commands.wait()
        except Declined:
            await self._withdraw()
            raise
        finally:
            await commands.see_cancelled_end()

    async def _withdraw(self) -> None:
        """Takes the turn out of the model's history, and tells it only what the turn left behind."""
        conversation = self._state.conversation
        turn = conversation.turns[-1]
        self._emit(ev.Refused())
        if typed := [prompt.text for prompt in turn.prompts if not self._session.scheduler.owns(prompt.id)]:
            self._emit(ev.Returned(one_draft(typed)))
        happened = conversation.log[turn.position :]
        told = {note.key.removeprefix("task:") for note in happened if isinstance(note, ev.Note)}
        tasks = [task for task in self._parts.tasks.background() if task.status == "running" or task.id in told]
        facts = [f"Background task {task.id} ({task.status}): {one_line(task.command)}" for task in tasks]
        with contextlib.suppress(UserError):
            files = (await self._session.undo.plan(turn.id)).files
            facts += [f"Changed: {file.path}" for file in files[:200]]
        ran = any(isinstance(event, ev.ToolStarted) for event in happened)
        if ran or any(task.id in told for task in tasks):
            self._emit(ev.Note(clean("\n".join(["[A turn was removed here, but not its effects.]", *facts]))))

    async def _ready_agent(self) -> Agent:
        if self._agent is None:
            session, parts = self._session, self._parts
            if parts.servers:
                self._emit(ev.Activity("Connecting to MCP servers"))
                session.tools.update((tool.name, tool) for tool in await parts.servers.tools())
                for server in parts.servers.states():
                    if server.status == "failed" and server not in session.failed_servers:
                        session.failed_servers.add(server)
                        self._emit(ev.Notice(f"The MCP server {server.name} failed: {server.detail}", "warning"))
            prepared = self._prepare()
            self._agent = session.agent(self._state.conversation, self._emit, prepared, session.tools, self)
        return self._agent

    def _prepare(self) -> ev.Prepared:
        """Keeps the session's system prompt and tools wherever it can: a change costs the cache and all thinking."""
        parts, earlier = self._parts, self._state.prepared
        options = parts.options
        instructions = clean(parts.guidance.system_text())
        wanted = (options.system_prompt, options.append_system_prompt)
        if earlier and all(text in earlier.system for text in wanted if text):
            system = earlier.system
            key, told = f"instructions:{zlib.crc32(instructions.encode())}", self._state.conversation.instructions_key
            if key != told and (told or instructions not in system):
                self._emit(ev.Note(f"[The project's instructions have changed. They are now:]\n{instructions}", key))
        else:
            system = clean(prompts.system_prompt(parts.project, instructions, *wanted))
        prepared = ev.Prepared(system, [definition(tool) for tool in self._session.tools.values()])
        if earlier and system == earlier.system and all(tool in earlier.tools for tool in prepared.tools):
            return earlier
        self._emit(prepared)
        if earlier:
            self._emit(ev.Stripped("thinking"))
        return prepared

    async def _deliver_queue(self) -> bool:
        """True if the model has something new to answer."""
        session, delivered = self._session, False
        while queued := next(itertools.filterfalse(session.commands.has_started, self._state.queue.values()), None):
            if queued.kind == "message":
                await session.commands.before_message()
                session.tell_waiting()
                delivered |= await self._deliver(queued, first=not (delivered or self.reached_model))
            elif queued.kind == "shell":
                session.commands.start(queued)
            else:
                self._emit(ev.Dequeued(queued.id))
                if self._state.conversation.history.messages:
                    await (await self._ready_agent()).compact(focus=queued.expanded)
                else:
                    self._emit(ev.Notice("There is nothing to compact yet."))
        return delivered

    async def deliver_messages(self) -> None:
        async with self._delivering:
            while queued := next((entry for entry in self._state.queue.values() if entry.kind == "message"), None):
                await self._deliver(queued, first=False)

    async def _deliver(self, queued: ev.Queued, first: bool) -> bool:
        session = self._session
        if queued.id not in self._state.queue:
            return False
        said = await session.hooks.run("UserPromptSubmit", prompt=queued.expanded or queued.text)
        halt_if_told(said)
        if said.block:
            refusal = f"A hook blocked this message: {said.block}"
            if first:
                raise Halt("blocked", refusal)
            self._emit(ev.Notice(refusal, "warning"))
            self._emit(ev.Dequeued(queued.id))
            self._emit(ev.Returned(queued.text))
            return False
        attached = await attachments(queued.text, session)
        if queued.id not in self._state.queue:
            return False  # taken back meanwhile
        blocks = [text_block(queued.expanded or queued.text), *queued.attachments, *attached]
        self._emit(ev.UserMessage(queued.id, queued.text, blocks + [text_block(said.context)] * bool(said.context)))
        return True

    async def before_request(self) -> None:
        limit = self._parts.options.max_turns
        if limit is not None and self._requests >= limit:
            raise Halt(
                "limit", f"Reached the limit of {counted(limit, 'turn')}. Raise --max-turns, or go on with --continue."
            )
        self._session.check_budget()
        self._session.tell_of_guidance()
        self._requests += 1
        await self._deliver_queue()
        self._session.tell_waiting()
        planning = self._state.mode == "plan"
        if planning != self._state.conversation.planning:
            self._emit(ev.Note(prompts.PLAN_MODE if planning else prompts.PLAN_MODE_OVER, f"mode:{self._state.mode}"))
        for task in self._session.unreported_tasks():
            output = self._parts.tasks.tail(task.id, 10 * prompts.SUMMARY_CHARACTERS)  # masked before it is cut
            if self._state.mode != "bypassPermissions":
                await asyncio.to_thread(self._parts.secrets.refresh)
                output = self._parts.secrets.mask(output)
            self._emit(ev.Note(clean(prompts.task_notification(task, output)), f"task:{task.id}"))

    async def wants_more(self) -> bool:
        if not (self._parts.hooks and self._parts.hooks.wanted("Stop")):
            return False
        async with self._session.spans.changing():  # it may be a formatter
            said = await self._session.hooks.run("Stop", stop_hook_active=self._stop_blocks > 0)
        halt_if_told(said)
        if not said.block:
            return False
        self._stop_blocks += 1
        if self._stop_blocks > MAX_STOP_BLOCKS:
            raise Halt("limit", f"A Stop hook still objects after {MAX_STOP_BLOCKS} tries: {one_line(said.block)}")
        self._emit(ev.Notice(f"A Stop hook sent the model back to work: {one_line(said.block)}"))
        self._emit(ev.Note(f"[A hook says that you are not done yet.]\n{said.block}"))
        return True

    def standing(self) -> str:
        tasks = [task for task in self._parts.tasks.background() if task.status == "running"]
        lines = [f"Background task {task.id} is still running: {one_line(task.command)}" for task in tasks]
        lines += [f"To-do ({todo['status']}): {todo['content']}" for todo in self._state.conversation.todos]
        return "\n".join(lines + [prompts.PLAN_MODE] * self._state.conversation.planning)
