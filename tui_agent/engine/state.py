"""All that a session remembers. It changes only by applying events, live or from the journal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation, TurnRecord
from tui_agent.engine.history.log import EventLog, Loader
from tui_agent.engine.history.messages import encode
from tui_agent.engine.model import ModelChoice
from tui_agent.protocol.status import USAGE_FIELDS, Usage
from tui_agent.protocol.values import Mode, Span

_COMMONEST = {ev.ToolStarted, ev.ToolFinished, ev.FileSeen}


def usage_of(record: ev.UsageRecorded) -> Usage:
    return Usage(1, dollars=record.dollars, **{name: record.usage.get(name, 0) for name in USAGE_FIELDS})


def fixed_characters(prepared: ev.SystemPrepared) -> int:
    return len(prepared.system) + len(encode(prepared.tools))


class Branch(NamedTuple):
    """What an undo or a revert left behind."""

    log: EventLog
    file_changes: int  # how many there had been by then
    turns: int  # how many had begun by then
    reverted: str = ""


class SessionState:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.redo: list[Branch] = []
        self.file_changes: list[Span] = []  # what turns, undos and redos did, in order
        self.restoring: ev.RestoreStarted | None = None
        self.prepared: ev.SystemPrepared | None = None
        self.queue: dict[str, ev.PromptQueued] = {}
        self.name = ""
        self.grants: list[str] = []
        self.folders: list[str] = []  # that the user added
        self.turn_grants: tuple[str, ...] = ()  # a command's or skill's, which no resume brings back
        self.turn_model: ModelChoice | None = None  # likewise
        self.mode: Mode = "default"
        self.mode_chosen = False
        self.limits: ev.LimitsSet | None = None
        self.model = ""
        self.provider = ""
        self.effort: str | None = None
        self.sandbox = False
        self.usage = Usage()
        self.usage_by_model: dict[str, Usage] = {}
        self.unpriced: list[str] = []  # the model of each request whose price is not known
        self.notified: set[str] = set()  # tasks whose end the model has heard of
        self.announced: set[str] = set()  # and those whose end the transcript has
        self.seen_tasks: set[str] = set()
        self.dismissed: set[str] = set()
        self.schedules: dict[str, ev.ScheduleSet] = {}
        self.jobs: list[str] = []
        self.in_turn = False
        self.partial_text: list[list[str]] = [[]]  # of each attempt at the reply that is under way
        self._turn_numbers: dict[str, int] = {}
        self._fixed_characters = 0

    @property
    def context_tokens(self) -> int:
        return self.conversation.tokens(self._fixed_characters)

    def is_scheduled(self, prompt_id: str) -> bool:
        """Whether a schedule sent the prompt, and not the user."""
        return any(schedule.latest == prompt_id for schedule in self.schedules.values())

    def turns_since_undo(self) -> list[TurnRecord]:
        return [turn for turn in self.conversation.turns if self._turn_numbers[turn.id] >= self.redo[-1].turns]

    def apply(self, event: ev.Event, loader: Loader | None = None) -> None:
        """With a `loader`, the event need not be kept in memory."""
        match event:
            case _ if type(event) in _COMMONEST:  # a resume applies thousands, and each case below costs a check
                self.conversation.apply(event, loader)
            case ev.UsageRecorded() as record:
                self._add_usage(record)
            case ev.SubagentEvent(_, ev.UsageRecorded() as record):
                self._add_usage(record)
            case ev.SubagentEvent(_, ev.Note() as note):
                self.notified |= notified_tasks([note])
                self.conversation.apply(event, loader)
            case ev.PartialText(text):
                self.partial_text[-1].append(text)
            case ev.PromptQueued():
                self.queue[event.id] = event
            case ev.PromptDequeued(prompt_id):
                self.queue.pop(prompt_id, None)
            case ev.SystemPrepared():
                self.prepared, self._fixed_characters = event, fixed_characters(event)
            case ev.LimitsSet():
                self.limits, self.provider = event, event.provider
            case ev.SettingsChanged():
                self._change_settings(event)
            case ev.RuleGranted(rule, revoked):
                self.grants = [grant for grant in self.grants if grant != rule] + ([] if revoked else [rule])
            case ev.Renamed(name):
                self.name = name
            case ev.FolderAdded(path):
                self.folders.append(path)
            case ev.ScheduleSet():
                self.schedules[event.id] = event
            case ev.TaskSeen(task_id):
                self.seen_tasks.add(task_id)
            case ev.JobStarted(job_id):
                self.jobs.append(job_id)
            case ev.PanelDismissed(panel_id):
                self.dismissed.add(panel_id)
                self.schedules.pop(panel_id, None)
            case ev.RestoreStarted():
                self.restoring = event
            case ev.Rewound():
                self._rewind(event)
            case ev.Reverted():
                self.restoring = None
                if event.files:
                    self.redo.append(self._leave_branch(event.files)._replace(reverted=event.what))
                    self.conversation.apply(event)
            case ev.Redone(files):
                self._redo(files)
            case _:
                self._follow_turn(event)
                self.conversation.apply(event, loader)

    def _follow_turn(self, event: ev.Event) -> None:
        match event:
            case ev.AssistantMessage():
                self.partial_text = [[]]
            case ev.Checkpoint(snapshot, closes=False):
                self.file_changes.append(Span(snapshot, ""))
            case ev.Checkpoint(snapshot) if self.file_changes and not self.file_changes[-1].after:
                self.file_changes[-1] = Span(self.file_changes[-1].before, snapshot, event.yours, event.doubtful)
            case ev.Retrying():
                self.partial_text.append([])
            case ev.UserMessage(prompt_id):
                self.queue.pop(prompt_id, None)
            case ev.Note():
                self.notified |= notified_tasks([event])
            case ev.TaskEnded(task_id):
                self.announced.add(task_id)
            case ev.TurnStarted(turn_id):
                self.in_turn, self.restoring = True, None
                self._turn_numbers[turn_id] = len(self._turn_numbers)
            case ev.TurnEnded():
                self.in_turn, self.turn_grants, self.turn_model = False, (), None
                self.partial_text = [[]]

    def _add_usage(self, record: ev.UsageRecorded) -> None:
        usage = usage_of(record)
        self.usage += usage
        if record.dollars is None:
            self.unpriced.append(record.model)
        self.usage_by_model[record.model] = self.usage_by_model.get(record.model, Usage()) + usage

    def _change_settings(self, change: ev.SettingsChanged) -> None:
        if change.mode:
            self.mode, self.mode_chosen = change.mode, True
        self.model = change.model or self.model
        if change.effort is not None:
            self.effort = change.effort or None
        if change.sandbox is not None:
            self.sandbox = change.sandbox

    def _leave_branch(self, files: Sequence[str]) -> Branch:
        """Notes the restore, and returns the way back to before it."""
        branch = Branch(self.conversation.log.part(0), len(self.file_changes), len(self._turn_numbers))
        if files:
            self.file_changes.append(Span(files[0], files[1]))
        return branch

    def _redo(self, files: Sequence[str]) -> None:
        self.restoring = None
        if self.redo:
            target, left = Conversation(self.redo.pop().log), self._leave_branch(files)
            if {turn.id for turn in self.conversation.turns} - {turn.id for turn in target.turns}:
                self.redo.insert(0, left)  # last in line, so that redo reaches each in turn
            self.conversation = target
            self.notified |= notified_tasks(target.log)

    def _rewind(self, event: ev.Rewound) -> None:
        old, self.restoring = self.conversation, None
        self.redo.append(self._leave_branch(event.files))
        undone = old.turns_since(event.turn) if event.conversation else []
        cut = undone[0].position if undone else len(old.log)
        kept, dropped = old.log.part(0, cut), old.log.part(cut)
        self.conversation = Conversation(kept)
        # The snapshot that closes a turn can land after the next turn has begun.
        late = next((entry for entry in dropped if isinstance(entry, ev.Checkpoint)), None)
        if late and late.closes:
            self.conversation.apply(late)
        for entry in dropped:  # and so can the end of a command that the user began
            if isinstance(entry, ev.ToolFinished) and entry.id in self.conversation.started_calls:
                self.conversation.apply(entry)
        self.conversation.apply(event)
        # The model would wait for ever for a task whose start it still knows of, and whose end it no longer does.
        if ended := notified_tasks(dropped):
            self.notified -= ended & {entry.task for entry in kept if isinstance(entry, ev.ToolFinished)}


def notified_tasks(log: Iterable[ev.Event]) -> set[str]:
    notes = (event for event in log if isinstance(event, ev.Note))
    return {note.key.removeprefix("task:") for note in notes if note.key.startswith("task:")}
