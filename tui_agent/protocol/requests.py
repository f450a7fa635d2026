"""What a front end may ask. Each class names the type of its reply, and any may fail with a UserError."""

from typing import Any, Generic, Literal, TypeVar, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.message import Message
from tui_agent.protocol.replies import ContextUsage, HistoryPage, RestorePreview, TurnInfo
from tui_agent.protocol.status import Usage
from tui_agent.protocol.values import (
    Answer,
    Check,
    CustomCommand,
    Extension,
    FileDiff,
    FileStat,
    Hunk,
    JobInfo,
    Mode,
    ProviderInfo,
    Review,
    ReviewScope,
    Rule,
    ServerState,
    TaskInfo,
)
from tui_agent.system.text import Json

R = TypeVar("R")
MAX_PROMPT_CHARACTERS = 10_000_000


class Request(Message, Generic[R]):
    @classmethod
    def reply_type(cls) -> Any:
        return get_args(vars(cls)["__orig_bases__"][0])[0]


class SessionRequest(Request[R]):
    """About the open session. If there is none, a new one is opened first."""


class ProjectRequest(Request[R]):
    """About the project, or about which session is open."""


class TerminalRequest(Request[None]):
    """About a task's terminal, for a screen that is attached to a host. None of it is stored, or reaches the model."""

    @classmethod
    def reply_type(cls) -> Any:
        return None


class JobRequest(Request[R]):
    pass


# Prompts and turns


class Attachment(Message):
    name: str = ""  # if given, the model and the transcript are told it
    text: str = ""
    image: str = ""  # in base64, in place of a text


class SendPrompt(SessionRequest[None]):
    """Queues it, and starts a turn if none runs. /compact, /init and custom /commands do what they stand for."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    dropped: tuple[str, ...] = ()  # mentioned paths that the user dropped in, which need no approval
    typed: str = ""  # the text without its long pastes, if it has any: an unseen @path attaches nothing
    id: str = ""  # if given, sending it again adds nothing

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise UserError("The prompt is empty. Say what the agent should do.")
        if len(self.text) > MAX_PROMPT_CHARACTERS:
            raise UserError("The prompt is over 10 million characters. Put it in a file and name the file instead.")


class StartTerminal(SessionRequest[str]):
    """The user's own `!!command`. Replies with the task's id."""

    command: str


class HoldWakeUps(SessionRequest[None]):
    """While the user types or reviews, no task starts a turn."""

    held: bool


class RunCommand(SessionRequest[None]):
    """The user's own `!command`, which runs at once."""

    text: str


class SendQueue(SessionRequest[None]):
    pass


class TakeBackPrompt(SessionRequest[None]):
    """Returns the last queued prompt to the input."""


class Cancel(ProjectRequest[None]):
    """Cancels the turn. Sent again, or while the session closes, it kills what is being stopped."""


class AnswerCard(SessionRequest[bool]):
    """False if the card is gone, or another answer came first."""

    answer: Answer


class WaitUntilIdle(SessionRequest[None]):
    """Replies once no turn runs, nor follows at once."""


class ChangeSettings(SessionRequest[None]):
    """For this session. None leaves a setting alone, and an empty effort is the model's default."""

    mode: Mode | None = None
    model: str | None = None  # it may begin with a provider, as in lab:qwen3, unless that is given below
    effort: str | None = None
    sandbox: bool | None = None
    provider: str = ""


class Rename(SessionRequest[None]):
    name: str


# History and undo


class ReadHistory(SessionRequest[HistoryPage]):
    start: int = 0


class ListTurns(SessionRequest[list[TurnInfo]]):
    pass


class GetTurnChanges(SessionRequest[list[FileStat]]):
    """Empty if its checkpoints are gone."""

    turn: str


class GetReview(SessionRequest[Review]):
    scope: ReviewScope


class RevertChange(SessionRequest[None]):
    """Takes back one hunk of a review, or without one the whole file. Redo brings it back."""

    scope: ReviewScope
    file: FileDiff
    hunk: Hunk | None = None


class PreviewUndo(SessionRequest[RestorePreview]):
    turn: str


class PreviewRedo(SessionRequest[RestorePreview]):
    pass


class Undo(SessionRequest[list[str]]):
    """Goes back to before the turn, as the latest preview showed. Replies with the files that were left alone."""

    turn: str
    files: bool
    conversation: bool
    overwrite: bool


class Redo(SessionRequest[list[str]]):
    overwrite: bool


class Export(SessionRequest[str]):
    """Writes the conversation as Markdown, and replies with the file's full path."""

    name: str = ""


# Tasks and schedules


class MoveToBackground(SessionRequest[bool]):
    """False if no command or subagent is running."""


class RerunTask(SessionRequest[str]):
    """Starts its command again, in the same folder, and replies with the new id."""

    task_id: str


class StopTask(SessionRequest[TaskInfo]):
    task_id: str


class ReadTail(SessionRequest[str]):
    """The last lines of a task or of a running call, with their colours. Cheap enough for every frame."""

    id: str
    characters: int


class ReadTaskLog(SessionRequest[str]):
    """With its colours."""

    task_id: str


class ReadTaskErrors(SessionRequest[str]):
    """The lines that say why it failed."""

    task_id: str


class ReadTaskAddress(SessionRequest[str]):
    """The first loopback address that it printed, if any. Cheap enough for every frame."""

    task_id: str


class MarkTaskSeen(SessionRequest[None]):
    task_id: str


class ShowTerminal(TerminalRequest):
    """Takes its keyboard, and has TerminalFrames sent. Send it again for a new size."""

    task_id: str
    columns: int
    rows: int


class TypeInTerminal(TerminalRequest):
    task_id: str
    kind: Literal["text", "key", "paste"]
    text: str  # or the key's name, such as ctrl+c


class LeaveTerminal(TerminalRequest):
    task_id: str


class AddSchedule(SessionRequest[str]):
    """Replies with its id."""

    line: str  # when, then what
    reserved: tuple[str, ...] = ()  # the front end's own /commands, which a schedule cannot run


class RunSchedule(SessionRequest[None]):
    schedule_id: str


class Dismiss(SessionRequest[None]):
    """Hides a task or a job, or ends a schedule."""

    id: str


# Reports


class GetContextWindow(SessionRequest[int]):
    pass


class GetContextUsage(SessionRequest[ContextUsage]):
    pass


class GetUsage(SessionRequest[dict[str, Usage]]):
    """By model."""


class ListEfforts(SessionRequest[tuple[str, ...]]):
    pass


class ListEveryModel(SessionRequest[dict[str, list[str]]]):
    """By provider, of all that are set up. The session's own comes first."""


class ListCommands(SessionRequest[list[CustomCommand]]):
    pass


class ListExtensions(SessionRequest[list[Extension]]):
    kind: Literal["skills", "agents", "hooks"]


class AddAgents(SessionRequest[None]):
    agents: Json  # as --agents takes them


class AddFolder(SessionRequest[str]):
    """The agent then works there as in the project. Replies with its full path."""

    path: str


class SignIn(SessionRequest[None]):
    """To an MCP server. A notice has the address to open."""

    server: str


class HasCommand(SessionRequest[bool]):
    """Whether the project or the user has a command or skill by this name, or by this short form of one."""

    name: str


class ListTools(SessionRequest[list[str]]):
    pass


class ListServers(SessionRequest[list[ServerState]]):
    wait: bool = False  # until each has connected or failed


class ListRules(SessionRequest[list[Rule]]):
    """The session's grants come first."""


class LoadGuidance(SessionRequest[None]):
    """Reads instructions and skills ahead of the first turn, and tells of any that are cut."""


class PruneStorage(SessionRequest[None]):
    pass


# The project, and its sessions


class OpenSession(ProjectRequest[None]):
    """Closes the open session, once the other has loaded."""

    session_id: str | None = None  # or its start; "" is the latest, and None a new one
    keep_tasks: bool = True
    keep_settings: bool = False  # the mode, model, effort and sandbox
    takes_tasks: bool = False  # a new session goes on with those that are running
    fork: bool = False  # a copy of that session is opened


class ReopenSession(ProjectRequest[None]):
    """Goes on with the open session after a login. If this fails, no session is open."""


class CloseSession(ProjectRequest[None]):
    keep_tasks: bool = False
    keep_services: bool = False  # the tasks that were started with keep_running


class WarmUp(ProjectRequest[None]):
    """Loads what the first turn would otherwise wait for."""


class Ping(ProjectRequest[None]):
    """Once it is answered, the status shows what every earlier request began."""


class ListLeftBehind(ProjectRequest[dict[str, tuple[str, str]]]):
    """By session of the project: its label, and the end of a sentence on its kept tasks or on an unseen turn."""


class ListFiles(ProjectRequest[list[str]]):
    pass


class GetBranch(ProjectRequest[str]):
    """Or the commit, if HEAD is detached. Empty outside a repository."""


class TrustProject(ProjectRequest[None]):
    pass


class CheckSetUp(ProjectRequest[list[Check]]):
    pass


class StartTour(ProjectRequest[None]):
    pass


class ListKnownProviders(ProjectRequest[list[ProviderInfo]]):
    pass


class ListModels(ProjectRequest[list[str]]):
    """With no field, at the endpoint that is in force."""

    base_url: str | None = None
    api_key: str | None = None
    provider: str = ""  # a known one


class SetDefaultModel(ProjectRequest[None]):
    """Until the program ends."""

    model: str


class Login(ProjectRequest[None]):
    """Saves an endpoint, for the sessions that are opened from now on. With no provider, it finds the format out."""

    base_url: str | None
    api_key: str | None
    model: str | None
    provider: str = ""


class ChangeRule(ProjectRequest[None]):
    rule: Rule
    save_for: Literal["project", "user"] | None  # None removes it


# Jobs


class StartJob(JobRequest[JobInfo]):
    """With the session's model, mode and grants."""

    prompt: str
    model: str = ""  # another; it may begin with a provider


class GetJob(JobRequest[JobInfo]):
    job_id: str


class ReadJobLog(JobRequest[str]):
    job_id: str


class GetJobDiff(JobRequest[str]):
    job_id: str


class StopJob(JobRequest[JobInfo]):
    job_id: str


class ApplyJob(JobRequest[str]):
    """Replies with what happened, which the model is told too."""

    job_id: str


class DiscardJob(JobRequest[None]):
    job_id: str
