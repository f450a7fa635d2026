"""Makes a message or a "no" take effect before the model's next change, also in a subagent."""

from __future__ import annotations

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.loop.approvals import Approvals, Refusal
from tui_agent.engine.recorder import Recorder
from tui_agent.system.text import one_line

_AFTER_NO = "Not run, because the user said no to an earlier call."
_AFTER_DENIAL = "Not run, because an earlier call in this reply was denied. Repeat it only if it makes sense alone."
_AFTER_MESSAGE = "Not run, because the user sent a message first. Read it, and repeat this call if it is still wanted."
_AFTER_ANSWER = "Not run, because it was made before the user's answer. Repeat it if the answer allows it."
_FOR_SUBAGENT = "[The user wrote to the agent that you work for. Follow it where it bears on your task.]"


class Steering:
    """What one agent has not heard yet, and so which calls of its reply must not run."""

    def __init__(self, recorder: Recorder, approvals: Approvals, conversation: Conversation) -> None:
        self._recorder = recorder
        self._state = recorder.state
        self._approvals = approvals
        self._conversation = conversation
        self._heard = {prompt.id for prompt in self._state.conversation.latest_prompts}
        self._heard_refusals = self._earlier_refusals = len(approvals.refusals)
        self._block_reason = ""  # why the rest of this reply may change nothing
        self.is_detached = False

    def detach(self) -> None:
        """In the background, it hears only the answers to its own cards."""
        self.is_detached = True

    def catch_up(self) -> list[ev.Note]:
        """Call it before each request. Returns what the agent's own history does not tell it."""
        own_calls, prompts = self._conversation.history.call_ids, self._state.conversation.latest_prompts
        notes = [_describe(refusal) for refusal in self._new_refusals() if refusal.card.call_id not in own_calls]
        if self._conversation is not self._state.conversation:
            notes += [f"{_FOR_SUBAGENT}\n{prompt.text}" for prompt in prompts if self._is_new(prompt.id)]
        self._heard |= {prompt.id for prompt in prompts}
        self._heard_refusals = len(self._approvals.refusals)
        self._block_reason = ""
        return [ev.Note(note) for note in notes]

    def note_denial(self) -> None:
        self._block_reason = self._block_reason or _AFTER_DENIAL

    def note_answer(self) -> None:
        self._block_reason = self._block_reason or _AFTER_ANSWER

    @property
    def was_refused(self) -> bool:
        """Whether the user has said no to anything since this agent began."""
        return len(self._approvals.refusals) > self._earlier_refusals

    @property
    def blocks_changes(self) -> bool:
        return bool(self._block_reason) or self._has_new_message()

    def reason_to_skip(self, changes: bool) -> str:
        """Empty if a call may run."""
        if self._new_refusals():
            return _AFTER_NO
        if changes and self.blocks_changes:
            # It stays so if the message is taken back: later calls may build on this one.
            self._block_reason = self._block_reason or _AFTER_MESSAGE
            return self._block_reason
        return ""

    async def wait_for_user(self) -> None:
        """Returns once there is a message or a "no" for the agent to hear."""
        with self._recorder.watching(ev.PromptQueued, ev.CardClosed) as changed:
            while not (self._has_new_message() or self._new_refusals()):
                await changed.wait()
                changed.clear()

    def _new_refusals(self) -> list[Refusal]:
        new, own_calls = self._approvals.refusals[self._heard_refusals :], self._conversation.history.call_ids
        return [each for each in new if each.card.call_id in own_calls] if self.is_detached else new

    def _is_new(self, prompt_id: str) -> bool:
        return not (self.is_detached or prompt_id in self._heard or self._state.is_scheduled(prompt_id))

    def _has_new_message(self) -> bool:
        queued = [entry.id for entry in self._state.queue.values() if entry.kind == "message"]
        return any(map(self._is_new, [*queued, *(prompt.id for prompt in self._state.conversation.latest_prompts)]))


def _describe(refusal: Refusal) -> str:
    card, reason = refusal.card, f" Their reason: {refusal.reason}" if refusal.reason else ""
    return f"[The user said no to another agent's call ({card.title}: {one_line(card.body)}).{reason}]"
