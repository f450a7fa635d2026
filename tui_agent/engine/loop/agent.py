"""The loop: ask the model, run its calls, and again until it has no more to do."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import CHARACTERS_PER_TOKEN, CONTINUE, calls_of, image_bytes
from tui_agent.engine.loop.arguments import normalized
from tui_agent.engine.loop.compaction import COMPACT_AT, Compaction
from tui_agent.engine.loop.gate import Gate, finished
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.loop.instructions import add_folder_instructions
from tui_agent.engine.loop.progress import LOOP, Progress, stall_in
from tui_agent.engine.loop.repetition import RepetitionGuard, ReplyLooped
from tui_agent.engine.loop.retry import request_reply
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.model import Model, ModelChoice, ModelError, Reply, Request
from tui_agent.engine.ports import Guidance
from tui_agent.engine.state import SessionState, fixed_characters
from tui_agent.engine.tool import Tool, ToolResult
from tui_agent.system.text import Json, counted, one_line

MAX_SIDE_BY_SIDE = 8
MAX_REQUEST_BYTES = 30_000_000  # Anthropic takes 32 MB
DIED_IN_CALL = "The agent's process ended while this call ran. It may have had effects: check before repeating it."
_TOO_LARGE = (
    "The request does not fit the model's context window even after compaction. "
    "Shorten your message, or give the model a larger window."
)


class ModelRefused(StopTurn):
    def __init__(self, details: object) -> None:
        facts = [details.get(name) for name in ("category", "explanation")] if isinstance(details, dict) else []
        why = f" ({one_line(': '.join(map(str, filter(None, facts))), 500)})" if any(facts) else ""
        super().__init__("provider_error", f"The model declined{why}, and will not see this turn again. Reword it.")


class LoopDriver(Protocol):
    """Whoever the agent works for: the session's turn, or the call that started a subagent."""

    name: str  # a subagent's, for its cards
    hook_fields: dict[str, str]  # a subagent's
    steering: Steering

    @property
    def has_answer(self) -> bool:
        """A call has given it, so no reply need follow."""

    @property
    def emit(self) -> ev.Emit: ...

    async def before_request(self) -> None:
        """Adds what the model should hear now. Raises StopTurn at a limit."""

    async def should_continue(self) -> bool:
        """The model has finished; true if it has been told to go on."""

    def compaction_context(self) -> str:
        """What still holds after the history is compacted, such as running tasks."""

    async def after_compaction(self) -> None: ...


class AgentServices(NamedTuple):
    """What the main agent and its subagents share."""

    model: Model
    gate: Gate
    guidance: Guidance
    state: SessionState
    save_text: Callable[[str], str]  # puts a text in a file that the model may read, and returns its path


class Agent:
    def __init__(
        self,
        services: AgentServices,
        driver: LoopDriver,
        conversation: Conversation,
        prepared: ev.SystemPrepared,
        tools: Mapping[str, Tool],
        own_model: ModelChoice | None = None,
    ) -> None:
        self._own_model = own_model
        self._model, self._gate, self._guidance, self._state, self._save_text = services
        self._driver = driver
        self._emit = driver.emit
        self._conversation = conversation
        self._prepared = prepared
        self._tools = tools
        self._fixed_characters = fixed_characters(prepared)
        self._progress = Progress(driver.emit)

    async def run(self) -> None:
        while True:
            await self._driver.before_request()
            for note in self._driver.steering.catch_up():
                self._emit(note)
            try:
                reply = await self._reply()
            except ReplyLooped:
                self._progress.stalled(LOOP)
                continue
            self._emit(ev.AssistantMessage(reply.message))
            calls = [normalized(call, self._tools) for call in calls_of(reply.message["content"])]
            await self._run_calls(calls, reply.broken)
            stop_reason = reply.message["stop_reason"]
            if stop_reason == "refusal":
                raise ModelRefused(reply.message.get("stop_details"))
            if stop_reason == "model_context_window_exceeded":
                self._progress.failed(b"window")
                await self.compact()
            elif stop_reason == "pause_turn":
                self._progress.failed(b"pause")
            elif calls and not self._driver.has_answer:
                continue
            elif stall := not calls and stall_in(reply.message, self._tools):
                self._progress.stalled(stall)
            elif not await self._driver.should_continue():
                return

    def _request(self) -> Request:
        state, prepared = self._state, self._prepared
        name, provider, _ = (
            self._own_model
            or (None if self._driver.steering.is_detached else state.turn_model)
            or ModelChoice(state.model, state.provider)
        )
        effort = None if self._own_model else state.effort
        return Request(name, effort, prepared.system, prepared.tools, self._conversation.history, provider)

    async def _window(self) -> int:
        request = self._request()
        return await self._model.context_window(request.model, request.provider)

    async def _reply(self) -> Reply:
        self._emit(ev.Activity("Waiting for the model"))
        window = await self._window()
        if (size := self._request_bytes()) > MAX_REQUEST_BYTES:
            self._drop_old_images(size - MAX_REQUEST_BYTES * 2 // 3)
        await self._make_room(window)
        recoveries: Counter[str] = Counter()
        while True:
            self._emit(ev.Activity("Waiting for the model"))
            if self._conversation.history.awaits_user:
                self._emit(ev.Note(CONTINUE))
            try:
                return await request_reply(self._model, self._request(), RepetitionGuard(self._emit).emit)
            except ModelError as error:
                if error.fault == "overflow" and self._halve_images(str(error)):
                    continue  # a gateway may take fewer bytes, or fewer images
                recoveries[error.fault] += 1
                if error.fault == "overflow":
                    if recoveries["overflow"] > 2:
                        raise ModelError("fatal", f"{_TOO_LARGE} The server said: {error}") from error
                    if recoveries["overflow"] == 2:
                        self._emit(ev.BlocksStripped("image"))
                    await self.compact(overflows=recoveries["overflow"])
                elif error.fault in ("thinking", "image") and recoveries[error.fault] == 1:
                    if error.fault == "image":
                        self._emit(ev.Notice(f"{error} The model goes on without the images.", "warning"))
                    self._emit(ev.BlocksStripped("thinking" if error.fault == "thinking" else "image"))
                else:
                    raise

    def _request_bytes(self) -> int:
        history = self._conversation.history
        return self._fixed_characters + history.characters + sum(map(image_bytes, history.images))

    def _halve_images(self, error: str) -> bool:
        images = sum(map(image_bytes, self._conversation.history.images))
        return "token" not in error and images > self._request_bytes() / 2 and self._drop_old_images(images // 2)

    def _drop_old_images(self, excess: int) -> bool:
        """Never the latest. False if there was none to drop."""
        images = self._conversation.history.images
        freed = itertools.accumulate(map(image_bytes, images[:-2]))
        if dropped := len(images) > 1 and 1 + sum(size < excess for size in freed):
            self._emit(ev.Notice(f"The request is too large, so the model loses {counted(dropped, 'old image')}."))
            self._emit(ev.BlocksStripped("image", keep=len(images) - dropped))
        return bool(dropped)

    async def _make_room(self, window: int) -> None:
        """A request over the window is never sent: some servers drop its start, and say nothing."""

        def too_long() -> bool:
            return self._conversation.tokens(self._fixed_characters) > window

        fixed = self._fixed_characters // CHARACTERS_PER_TOKEN
        if fixed < window and (too_long() or self._nearly_full(window)):
            await self.compact()
        if too_long():
            sizes = f"The model's window holds {window:,} tokens, and instructions and tools alone take about {fixed:,}"
            advice = "Give it a larger window (OLLAMA_CONTEXT_LENGTH, llama.cpp's -c, or model.context_window)"
            raise ModelError("fatal", f"{sizes}, so the request does not fit. {advice}.")

    def _nearly_full(self, window: int) -> bool:
        conversation = self._conversation
        grown = (conversation.history.characters - conversation.known.compacted_characters) // CHARACTERS_PER_TOKEN
        # Compacting again before the history has grown would free nothing.
        worthwhile = len(conversation.history.messages) > 1 and (
            not conversation.known.compacted_characters or grown > window / 10
        )
        return worthwhile and conversation.tokens(self._fixed_characters) > window * COMPACT_AT

    async def compact(self, focus: str = "", overflows: int = 0, manual: bool = False) -> None:
        conversation, trigger = self._conversation, "manual" if manual else "auto"
        hooks = await self._gate.hooks.run("PreCompact", trigger, trigger=trigger, custom_instructions=focus)
        if hooks.block and manual:
            raise StopTurn("blocked", f"A hook blocked the compaction: {hooks.block}")
        if hooks.block:
            self._emit(ev.Notice(f"A hook objects to the compaction, but the window is full: {hooks.block}", "warning"))
        before = conversation.tokens(self._fixed_characters)
        window = await self._window()
        if overflows:  # the real window is smaller than we believed
            window = max(1000, min(window, before) // overflows**2)
        compaction = Compaction(
            model=self._model,
            request=self._request(),
            conversation=conversation,
            window=window,
            fixed_characters=self._fixed_characters,
            save_text=self._save_text,
            emit=self._emit,
        )
        messages, summary = await compaction.run(self._driver.compaction_context(), focus)
        self._emit(ev.Compacted(messages, summary, before, manual))
        await self._driver.after_compaction()

    async def _run_calls(self, calls: list[Json], broken: dict[str, str]) -> None:
        def side_by_side(call: Json) -> bool:
            return call["name"] in self._tools and self._tools[call["name"]].side_by_side

        for together, group in itertools.groupby(calls, side_by_side):
            batch = list(group)
            if together and len(batch) > 1:
                await self._run_together(batch, broken)
            else:
                for call in batch:
                    await self._run_call(call, broken)

    async def _run_together(self, calls: list[Json], broken: dict[str, str]) -> None:
        slots = asyncio.Semaphore(MAX_SIDE_BY_SIDE)

        async def run(call: Json) -> None:
            async with slots:
                await self._run_call(call, broken)

        try:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(run(call))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _run_call(self, call: Json, broken: dict[str, str]) -> None:
        if problem := broken.get(call["id"]):
            self._emit(finished(call, ToolResult(problem, "error", "incomplete, not run"), self._tools))
            return self._progress.failed(b"incomplete")
        steering = self._driver.steering
        grants = () if steering.is_detached else self._state.turn_grants
        result, action = await self._gate.run(
            call,
            self._tools,
            self._emit,
            steering=steering,
            asker=self._driver.name,
            grants=grants,
            agent=self._driver.hook_fields,
        )
        self._progress.called(call, result)
        if action:
            add_folder_instructions(action, self._guidance, self._conversation, self._emit)
        return None


def close_open_calls(conversation: Conversation, tools: Mapping[str, Tool], emit: ev.Emit, not_run: str) -> None:
    """Gives each call that has no result one that says whether it ran."""
    for call in [normalized(call, tools) for call in conversation.history.open_calls.values()]:
        if call["id"] in conversation.started_calls:
            emit(finished(call, ToolResult(DIED_IN_CALL, "cancelled", "interrupted"), tools))
        else:
            emit(finished(call, ToolResult(not_run, "cancelled", "not run"), tools))
