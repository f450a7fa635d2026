"""All that a session remembers. It changes only by applying events, live or from the journal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import INPUT_FIELDS, Conversation, TurnRecord
from tui_agent.engine.prompts import task_started
from tui_agent.protocol.values import Mode, Span

USAGE_FIELDS = (*INPUT_FIELDS, "output_tokens")


@dataclass
class Spending:
    requests: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    dollars: float | None = 0.0  # None once any part has no known price

    def add(self, spent: ev.Spent) -> None:
        self.requests += 1
        for name in USAGE_FIELDS:
            self.tokens[name] += spent.usage.get(name, 0)
        self.dollars = None if self.dollars is None or spent.dollars is None else self.dollars + spent.dollars


class Branch(NamedTuple):
    """What an undo left behind."""

    conversation: Conversation
    moves: int  # how many there had been by then
    turns: int  # how many had begun by then


class State:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.redo: list[Branch] = []
        self.moves: list[Span] = []  # what turns, undos and redos did to the files, in order
        self.restoring: ev.Restoring | None = None
        self._turn_numbers: dict[str, int] = {}
        self.prepared: ev.Prepared | None = None
        self.queue: dict[str, ev.Queued] = {}
        self.grants: list[str] = []
        self.mode: Mode = "default"
        self.mode_chosen = False
        self.limits: ev.Limits | None = None
        self.model = ""
        self.effort: str | None = None
        self.sandbox = False
        self.spending = Spending()
        self.spending_by_model: dict[str, Spending] = {}
        self.notified: set[str] = set()  # tasks whose end the model has heard of
        self.dismissed: set[str] = set()
        self.schedules: dict[str, ev.Scheduled] = {}
        self.jobs: list[str] = []
        self.in_turn = False
        self.partial_text: list[list[str]] = [[]]  # of each attempt at the reply that is under way

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Spent() as spent:
                self._spend(spent)
            case ev.Nested(_, ev.Spent() as spent):
                self._spend(spent)
            case ev.PartialText(text):
                self.partial_text[-1].append(text)
            case ev.Queued():
                self.queue[event.id] = event
            case ev.Dequeued(prompt_id):
                self.queue.pop(prompt_id, None)
            case ev.Prepared():
                self.prepared = event
            case ev.Limits():
                self.limits = event
            case ev.Chosen():
                self._choose(event)
            case ev.Granted(rule, revoked):
                self.grants = [grant for grant in self.grants if grant != rule] + ([] if revoked else [rule])
            case ev.Scheduled():
                self.schedules[event.id] = event
            case ev.JobStarted(job_id):
                self.jobs.append(job_id)
            case ev.Dismissed(panel_id):
                self.dismissed.add(panel_id)
                self.schedules.pop(panel_id, None)
            case ev.Restoring():
                self.restoring = event
            case ev.Rewound():
                self._rewind(event)
            case ev.Redone(files):
                self._redo(files)
            case _:
                self._converse(event)

    def _converse(self, event: ev.Event) -> None:
        match event:
            case ev.AssistantMessage():
                self.partial_text = [[]]
            case ev.Checkpoint(snapshot, closes=False):
                self.moves.append(Span(snapshot, ""))
            case ev.Checkpoint(snapshot) if self.moves and not self.moves[-1].after:
                self.moves[-1] = Span(self.moves[-1].before, snapshot, event.yours, event.doubtful)
            case ev.Retrying():
                self.partial_text.append([])
            case ev.UserMessage(prompt_id):
                self.queue.pop(prompt_id, None)
            case ev.Note(_, key) if key.startswith("task:"):
                self.notified.add(key.removeprefix("task:"))
            case ev.TurnStarted(turn_id):
                self.in_turn, self.restoring = True, None
                self._turn_numbers[turn_id] = len(self._turn_numbers)
            case ev.TurnEnded():
                self.in_turn = False
                self.partial_text = [[]]
        self.conversation.apply(event)

    def _spend(self, spent: ev.Spent) -> None:
        self.spending.add(spent)
        self.spending_by_model.setdefault(spent.model, Spending()).add(spent)

    def _choose(self, chosen: ev.Chosen) -> None:
        if chosen.mode:
            self.mode, self.mode_chosen = chosen.mode, True
        self.model = chosen.model or self.model
        if chosen.effort is not None:
            self.effort = chosen.effort or None
        if chosen.sandbox is not None:
            self.sandbox = chosen.sandbox

    def turns_since_undo(self) -> list[TurnRecord]:
        return [turn for turn in self.conversation.turns if self._turn_numbers[turn.id] >= self.redo[-1].turns]

    def _move(self, files: Sequence[str]) -> Branch:
        """Returns the way back to before it."""
        branch = Branch(self.conversation, len(self.moves), len(self._turn_numbers))
        self.moves += [Span(files[0], files[1])] if files else []
        return branch

    def _redo(self, files: Sequence[str]) -> None:
        self.restoring = None
        if self.redo:
            target, left = self.redo.pop().conversation, self._move(files)
            if {turn.id for turn in self.conversation.turns} - {turn.id for turn in target.turns}:
                self.redo.insert(0, left)  # last in line, so that redo reaches each in turn
            self.conversation = target
            self.notified |= _tasks_told(target.log)

    def _rewind(self, event: ev.Rewound) -> None:
        old, self.restoring = self.conversation, None
        self.redo.append(self._move(event.files))
        undone = old.turns_since(event.turn) if event.conversation else []
        cut = undone[0].position if undone else len(old.log)
        # The snapshot that closes a turn can land after the next turn has begun.
        late = [entry for entry in old.log[cut:] if isinstance(entry, ev.Checkpoint)][:1]
        self.conversation = Conversation([*old.log[:cut], *(entry for entry in late if entry.closes)])
        for entry in old.log[cut:]:  # and so can the end of a command that the user began
            if isinstance(entry, ev.ToolFinished) and entry.id in self.conversation.started_calls:
                self.conversation.apply(entry)
        self.conversation.apply(event)
        # The model would wait for ever for a task whose start it still knows of, and whose end it no longer does.
        results = "\n".join(entry.text[:40] for entry in old.log[:cut] if isinstance(entry, ev.ToolFinished))
        self.notified -= {task for task in _tasks_told(old.log[cut:]) if task_started(task) in results}


def _tasks_told(log: list[ev.Event]) -> set[str]:
    return {note.key.removeprefix("task:") for note in log if isinstance(note, ev.Note) and note.key[:5] == "task:"}
