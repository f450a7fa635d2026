"""The session client for a front end in the same process. It imports the engine only once a session is needed."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tui_agent.bootstrap import Bootstrap
from tui_agent.errors import UserError
from tui_agent.host import login
from tui_agent.host.spec import Choices
from tui_agent.permissions.rules import names_a_task
from tui_agent.protocol import events as shown
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import Listeners, as_future
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Check, Preferences, Rule, RunOptions
from tui_agent.settings.values import Flags, Settings, check_mode

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session
    from tui_agent.host.connection import SessionConnection


def connect(project: Path, flags: Flags, options: RunOptions, session_id: str | None = None) -> LocalClient:
    """For front ends that have no set-up screen, and are about to open `session_id`."""
    bootstrap = Bootstrap(project, flags, options)
    bootstrap.require_model(session_id)
    return LocalClient(bootstrap)


class LocalClient(Listeners):
    def __init__(self, bootstrap: Bootstrap) -> None:
        super().__init__()
        self.preferences = bootstrap.preferences()
        self.status = _status_without_session(self.preferences)
        self._bootstrap = bootstrap
        self._current: SessionConnection | None = None

    @property
    def session(self) -> Session | None:
        return self._current.session if self._current else None

    def request(self, request: rq.Request[rq.R]) -> asyncio.Future[rq.R]:
        return as_future(lambda: self._handle(request))

    def restore(self, choices: Choices) -> None:
        check_mode(choices.mode, self._bootstrap.settings.no_bypass)
        self._connection().restore(choices)

    def _handle(self, request: rq.Request[Any]) -> Any:
        """Returns the reply, or a coroutine that gives it."""
        if isinstance(request, rq.AnswerCard) and request.answer.choice == "project":
            request = self._save_grants(request)
        if isinstance(request, rq.ChangeSettings):
            check_mode(request.mode, self._bootstrap.settings.no_bypass)
        if isinstance(request, rq.SessionRequest):
            return self._connection().requests.handle(request)
        if isinstance(request, rq.JobRequest):
            from tui_agent.host.job_requests import handle_job_request

            jobs = self._bootstrap.jobs(refresh=isinstance(request, rq.StartJob))
            return handle_job_request(request, jobs, self._connection().session)
        try:
            return self._handle_project_request(request)
        finally:
            self._update_preferences()

    def _handle_project_request(self, request: rq.Request[Any]) -> Any:
        bootstrap, current, project = self._bootstrap, self._current, self._bootstrap.settings.project
        match request:
            case rq.Cancel():
                if current:
                    current.session.cancel()
            case rq.OpenSession():
                return self._open(request)
            case rq.ReopenSession():
                return self._reopen()
            case rq.CloseSession(keep_tasks, keep_services):
                return current.session.close(keep_tasks, keep_services) if current else None
            case rq.WarmUp():
                return self._warm_up() if current is None else current.session.warm_up()
            case rq.Ping():
                pass
            case rq.ListLeftBehind():
                return asyncio.to_thread(_left_behind, project)
            case rq.ListFiles():
                return bootstrap.files()
            case rq.GetBranch():
                return asyncio.to_thread(_branch, project)
            case rq.TrustProject():
                bootstrap.trust()
            case rq.CheckSetUp():
                return _check_set_up(bootstrap.settings)
            case rq.StartTour():
                bootstrap.start_tour()
            case rq.ListKnownProviders():
                return login.known_providers(bootstrap.settings)
            case rq.ListModels(base_url, api_key, provider):
                return login.list_models(bootstrap.settings, provider, base_url, api_key)
            case rq.SetDefaultModel(model):
                bootstrap.use_model(model)
            case rq.Login():
                return self._log_in(request)
            case rq.ChangeRule(rule, save_for):
                self._change_rule(rule, rule._replace(source=save_for) if save_for else None)
            case _:
                raise NotImplementedError(type(request).__name__)
        return None

    def _connection(self) -> SessionConnection:
        if self._current is None:
            self._load(None).open()
        assert self._current
        return self._current

    def _load(self, session_id: str | None, fork: bool = False) -> SessionConnection:
        from tui_agent.host.connection import SessionConnection

        self._current = SessionConnection(self._bootstrap.open(session_id, fork), self.publish, self._set_status)
        self._update_preferences()
        return self._current

    def _open(self, request: rq.OpenSession) -> Any:
        previous, status = self._current, self.status
        current = self._load(request.session_id, request.fork)

        async def replace(previous: SessionConnection) -> None:
            previous.disconnect()
            self._current = previous  # the status is still its own, so it answers what is asked about that
            try:
                reason = "clear" if request.session_id is None else "resume"
                await previous.session.close(request.keep_tasks or request.takes_tasks, reason=reason)
            finally:
                self._current = current
            current.open(previous.session.id if request.takes_tasks else "")
            if request.keep_settings:
                current.restore(Choices.of(status))

        return replace(previous) if previous else current.open()

    async def _reopen(self) -> None:
        previous, status = self._connection(), self.status
        previous.disconnect()
        await previous.session.close(keep_tasks=True)  # it holds the old endpoint, and the lock on its journal
        current = self._load(status.session_id if status.saved else None)
        current.open()
        current.restore(Choices.of(status)._replace(model=self.preferences.model, provider=self.status.provider))

    async def _log_in(self, request: rq.Login) -> None:
        bootstrap = self._bootstrap
        provider = await login.save(
            bootstrap.settings, request.provider, request.base_url, request.api_key, request.model
        )
        bootstrap.note_login(provider, request.model)
        self._update_preferences()
        endpoint = bootstrap.settings.endpoint
        if request.api_key and provider != "anthropic" and endpoint.api_key != request.api_key.strip():
            self.publish(shown.Notice(f"The saved key is not used: {endpoint.credential_source} wins.", "warning"))

    async def _warm_up(self) -> None:
        await asyncio.to_thread(_import_engine)
        self._connection().session.warm_up()

    def _save_grants(self, request: rq.AnswerCard) -> rq.AnswerCard:
        """If saving fails, the card stays."""
        if (card := self.status.card) and self._connection().session.approvals.awaits(request.answer.card_id):
            for grant in card.grants if card.grants_last else ():
                self._change_rule(Rule("allow", grant, "session"), Rule("allow", grant, "project"))
        return rq.AnswerCard(request.answer._replace(choice="once"))

    def _change_rule(self, rule: Rule, saved: Rule | None) -> None:
        if saved and names_a_task(saved.text):
            raise UserError(f"{saved.text} is about one task of this session, so it cannot be saved.")
        if saved:
            self._bootstrap.save_rule(saved)
        elif rule.source != "session":
            self._bootstrap.remove_rule(rule)
        self._connection().requests.replace_rule(rule, saved)

    def _update_preferences(self) -> None:
        if (preferences := self._bootstrap.preferences()) != self.preferences:
            self.preferences = preferences
            self.publish(shown.PreferencesChanged(preferences))
            if self._current is None:
                self._set_status(_status_without_session(preferences))

    def _set_status(self, status: Status) -> None:
        if status != self.status:
            self.status = status
            self.publish(shown.StatusChanged(status))


def _import_engine() -> None:
    import tui_agent.host.connection
    import tui_agent.wiring  # noqa: F401


async def _check_set_up(settings: Settings) -> list[Check]:
    from tui_agent.host import doctor

    return [*await doctor.check_set_up(settings), *await asyncio.to_thread(doctor.check_machine)]


def _left_behind(project: Path) -> dict[str, tuple[str, str]]:
    from tui_agent.host.left_behind import left_behind

    return left_behind(project)


def _branch(project: Path) -> str:
    from tui_agent.system.git import current_branch

    return current_branch(project)


def _status_without_session(preferences: Preferences) -> Status:
    return Status(preferences.mode, preferences.model, preferences.sandbox)
