"""One line of conversation, rebuilt from its events: what the model reads and what the screen shows."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from tui_agent.engine import events as ev
from tui_agent.engine.history.log import EventLog, Loader
from tui_agent.engine.history.messages import CHARACTERS_PER_TOKEN, History, Mark, result_block, text_block, without
from tui_agent.protocol.status import INPUT_FIELDS
from tui_agent.protocol.values import Span
from tui_agent.system.text import Json

# A replay writes this into the history again, and thinking is signed against it. Never reword it.
_FILES_RESTORED = "[The user undid the file changes made since their message {!r}. Read files again before editing.]"


class SentPrompt(NamedTuple):
    id: str
    text: str
    position: int  # of its UserMessage in the log


class TurnRecord(Struct):
    id: str
    position: int  # in the log
    prompts: list[SentPrompt] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    reverts: list[ev.Reverted] = field(default_factory=list)  # that followed it

    @property
    def text(self) -> str:
        return "\n\n".join(prompt.text for prompt in self.prompts)


class Knowledge(Struct):
    """What is in the model's history, noted so that nothing has to search it."""

    note_keys: frozenset[str] = frozenset()
    facts: dict[str, str] = field(default_factory=dict)  # that notes have changed; a compaction restates them
    instructions_key: str = ""  # of the note that replaced the system prompt's instructions, if any
    pinned: tuple[tuple[str, str], ...] = ()  # by key, the texts that outlast a compaction
    unanswered: tuple[SentPrompt, ...] = ()
    summary: str = ""  # this and the next two are of the latest compaction
    compacted_characters: int = 0
    compacted_blocks: int = 0


class Conversation:
    def __init__(self, log: EventLog | None = None) -> None:
        self.log = EventLog()
        self.history = History()
        self.known = Knowledge()
        self.turns: list[TurnRecord] = []
        self.todos: list[Json] = []
        self.started_calls: set[str] = set()
        self.files_seen: dict[str, ev.FileSeen] = {}
        self.awaited_tasks: set[str] = set()  # those that began here, unless in a turn that was cancelled
        self._tasks_of_turn: set[str] = set()
        self._turn_start = Mark(self.history), Knowledge()
        self._thinking_refusals = 0  # in the latest turn
        self._measured = (0, 0)  # tokens that the server last counted, and the history's characters then
        for event, loader in log.with_loaders() if log else ():
            self.apply(event, loader)

    def tokens(self, fixed_characters: int) -> int:
        """The context in use. The server's count can be low (Ollama cuts silently), so our estimate is the floor."""
        counted, characters_then = self._measured
        since = (self.history.characters - characters_then) // CHARACTERS_PER_TOKEN
        return max(counted + since, (fixed_characters + self.history.characters) // CHARACTERS_PER_TOKEN)

    def apply(self, event: ev.Event, loader: Loader | None = None) -> None:
        match event:
            case ev.AssistantMessage(message):
                self._add_reply(message)
            case ev.ToolStarted(call_id):
                self.started_calls.add(call_id)
            case ev.ToolFinished():
                self._add_result(event)
            case ev.UserMessage():
                self.history.add_user(event.blocks)
                self.known.unanswered += (prompt := SentPrompt(event.id, event.text, len(self.log)),)
                if self.turns:
                    self.turns[-1].prompts.append(prompt)
            case ev.Note():
                self._add_note(event)
            case ev.TurnStarted(turn_id):
                self.turns.append(TurnRecord(turn_id, len(self.log)))
                self._thinking_refusals, self._tasks_of_turn = 0, set()
                self._turn_start = Mark(self.history), replace(self.known)
            case ev.TurnEnded("cancelled"):
                self.awaited_tasks -= self._tasks_of_turn
            case ev.SubagentEvent(_, ev.ToolFinished(task=task_id)) if task_id:
                self._add_task(task_id)
            case ev.TurnRefused():
                self._replace_history(self._turn_start[0].history())
                self.known = self._turn_start[1]
            case ev.Checkpoint():
                self._add_checkpoint(event)
            case ev.Compacted():
                self._compact(event)
            case ev.BlocksStripped(block_type, keep):
                self._thinking_refusals += block_type == "thinking"
                self._replace_history(self.history.stripped(block_type, keep))
            case ev.FileSeen(path):
                self.files_seen[path] = event
            case ev.TodosSet(todos):
                self.todos = todos
            case ev.Reverted():
                self.history.add_user([text_block(event.note)])
                if self.turns:
                    self.turns[-1].reverts.append(event)
            case ev.Rewound(turn_id, conversation=False):
                undone = self.turns_since(turn_id)
                for turn in undone:
                    turn.spans.clear()
                    turn.reverts.clear()
                self.history.add_user([text_block(_FILES_RESTORED.format(turn.text[:80])) for turn in undone[:1]])
        self.log.append(event, loader)

    def turns_since(self, turn_id: str) -> list[TurnRecord]:
        return next((self.turns[place:] for place, turn in enumerate(self.turns) if turn.id == turn_id), [])

    def spans_since(self, turn_id: str) -> list[Span]:
        """With the reverts of these turns' own changes, which then cancel out exactly."""
        turns, spans = self.turns_since(turn_id), []
        ids = {turn.id for turn in turns}
        for turn in turns:
            spans += [*turn.spans, *(Span(each.files[0], each.files[1]) for each in turn.reverts if each.since in ids)]
        return spans

    @property
    def latest_prompts(self) -> list[SentPrompt]:
        """Those of the latest turn."""
        return self.turns[-1].prompts if self.turns else []

    def blocks_of(self, prompt: SentPrompt) -> list[Json]:
        message = self.log[prompt.position]
        assert isinstance(message, ev.UserMessage)
        return message.blocks

    def _add_note(self, note: ev.Note) -> None:
        self.history.add_user([text_block(note.text)])
        self.known.note_keys |= {note.key}
        if note.facts:
            self.known.facts = self.known.facts | note.facts
        if note.key.startswith("instructions:"):
            self.known.instructions_key = note.key
        elif note.key.startswith("carried:"):
            self.awaited_tasks.add(note.key.removeprefix("carried:"))

    def _add_task(self, task_id: str) -> None:
        self.awaited_tasks.add(task_id)
        self._tasks_of_turn.add(task_id)

    def _add_result(self, result: ev.ToolFinished) -> None:
        self.started_calls.discard(result.id)
        if result.task:
            self._add_task(result.task)
        if result.pinned and (call := self.history.open_calls.get(result.id)):
            heading = f"[Your earlier call of {result.name}. It still applies, and its work may be done already:]"
            text = "\n".join([heading, *map(str, call["input"].values()), result.text])
            self.known.pinned = tuple({**dict(self.known.pinned), f"{result.name} {result.target}": text}.items())
        self.history.add_user([result_block(result.id, result.text, result.outcome != "ok", result.images)])

    def _add_reply(self, message: Json) -> None:
        content = message["content"]
        if self._thinking_refusals > 1:  # this server refuses even fresh thinking
            content = without(content, "thinking")
        if self.history.add_assistant(content):
            self.known.unanswered = ()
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

    def _compact(self, event: ev.Compacted) -> None:
        self._replace_history(History(event.messages))
        self.known = replace(
            self.known,
            note_keys=frozenset(),
            instructions_key="",
            summary=event.summary,
            compacted_characters=self.history.characters,
            compacted_blocks=len(self.history.messages[0]["content"]),
        )

    def _replace_history(self, history: History) -> None:
        self._turn_start[0].release_the_rest()
        history.call_ids |= self.history.call_ids
        self.history, self._measured = history, (0, 0)
