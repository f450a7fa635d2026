"""One line of conversation, rebuilt from its events: what the model reads and what the screen shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import CHARACTERS_PER_TOKEN, History, result_block, text_block, without
from tui_agent.protocol.values import Span
from tui_agent.system.text import Json

INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_FILES_RESTORED = "[The user undid the file changes made since their message {!r}. Read files again before editing.]"


@dataclass
class TurnRecord:
    id: str
    position: int  # in the log
    prompts: list[ev.UserMessage] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(prompt.text for prompt in self.prompts)


class Conversation:
    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.log: list[ev.Event] = []
        self.history = History()
        self.turns: list[TurnRecord] = []
        self.todos: list[Json] = []
        self.told: set[str] = set()  # the keys of notes that the model still has
        self.planning = False  # as far as the model knows
        self.instructions_key = ""  # of the note that replaced the system prompt's instructions, if any
        self.started_calls: set[str] = set()
        self.files_seen: dict[str, ev.FileSeen] = {}
        self.compacted_characters = self.compacted_blocks = 0
        self.binding: dict[str, str] = {}  # the accepted plan and the loaded skills, which outlast a compaction
        self._before_turn = self._mark()
        self._thinking_refusals = 0  # in the latest turn
        self._measured = (0, 0)  # tokens that the server last counted, and the history's characters then
        for event in events:
            self.apply(event)

    def tokens(self, fixed_characters: int) -> int:
        """The context in use. The server's count can be low (Ollama cuts silently), so our estimate is the floor."""
        counted, characters_then = self._measured
        since = (self.history.characters - characters_then) // CHARACTERS_PER_TOKEN
        return max(counted + since, (fixed_characters + self.history.characters) // CHARACTERS_PER_TOKEN)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.AssistantMessage(message):
                self._add_reply(message)
            case ev.ToolStarted(call_id):
                self.started_calls.add(call_id)
            case ev.ToolFinished():
                self.started_calls.discard(event.id)
                self._note_binding(event)
                self.history.add_user([result_block(event.id, event.text, event.outcome != "ok", event.images)])
            case ev.UserMessage():
                self.history.add_user(event.blocks)
                if self.turns:
                    self.turns[-1].prompts.append(event)
            case ev.Note(text, key):
                self.history.add_user([text_block(text)])
                self.told.add(key)
                if key.startswith("mode:"):
                    self.planning = key == "mode:plan"
                elif key.startswith("instructions:"):
                    self.instructions_key = key
            case ev.TurnStarted(turn_id):
                self.turns.append(TurnRecord(turn_id, len(self.log)))
                self._thinking_refusals = 0
                self._before_turn = self._mark()
            case ev.Refused():
                self._before_turn()
            case ev.Checkpoint():
                self._add_checkpoint(event)
            case ev.Compacted(messages):
                self._replace(History(messages))
                self.compacted_characters = self.history.characters
                self.compacted_blocks = len(self.history.messages[0]["content"])
                self.told.clear()
                self.instructions_key = ""
            case ev.Stripped(block_type, keep):
                self._thinking_refusals += block_type == "thinking"
                self._replace(self.history.stripped(block_type, keep))
            case ev.FileSeen(path):
                self.files_seen[path] = event
            case ev.TodosSet(todos):
                self.todos = todos
            case ev.Rewound(turn_id, conversation=False):
                undone = self.turns_since(turn_id)
                for turn in undone:
                    turn.spans.clear()
                self.history.add_user([text_block(_FILES_RESTORED.format(turn.text[:80])) for turn in undone[:1]])
        self.log.append(event)

    def turns_since(self, turn_id: str) -> list[TurnRecord]:
        return next((self.turns[place:] for place, turn in enumerate(self.turns) if turn.id == turn_id), [])

    def _mark(self) -> Callable[[], None]:
        """Returns what takes the model back to knowing only what it knows now."""
        history, told, binding = self.history.mark(), set(self.told), dict(self.binding)
        rest = self.planning, self.instructions_key, self.compacted_characters, self.compacted_blocks

        def go_back() -> None:
            self._replace(history())
            self.told, self.binding = told, binding
            self.planning, self.instructions_key, self.compacted_characters, self.compacted_blocks = rest

        return go_back

    def _note_binding(self, result: ev.ToolFinished) -> None:
        if result.outcome != "ok" or not (call := self.history.open_calls.get(result.id)):
            return
        if result.name == "skill":
            self.binding[f"skill {result.target}"] = f"[You have loaded the skill {result.target}:]\n{result.text}"
        elif (result.name, result.summary) == ("propose_plan", "accepted"):
            self.binding["plan"] = f"[The latest plan that the user accepted. It may be done:]\n{call['input']['plan']}"

    def _add_reply(self, message: Json) -> None:
        content = message["content"]
        if self._thinking_refusals > 1:  # this server refuses even fresh thinking
            content = without(content, "thinking")
        self.history.add_assistant(content)
        usage = message.get("usage", {})
        if counted := sum(usage.get(name, 0) for name in INPUT_FIELDS):
            self._measured = (counted + usage.get("output_tokens", 0), self.history.characters)

    def _add_checkpoint(self, event: ev.Checkpoint) -> None:
        if not event.closes:
            if self.turns:
                self.turns[-1].spans.append(Span(event.snapshot, ""))
            return
        spans = next((turn.spans for turn in reversed(self.turns) if turn.spans), None)
        if spans and not spans[-1].after and (before := spans.pop().before) != event.snapshot:
            spans.append(Span(before, event.snapshot, event.yours, event.doubtful))

    def _replace(self, history: History) -> None:
        history.call_ids |= self.history.call_ids
        self.history, self._measured = history, (0, 0)
