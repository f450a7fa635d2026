"""The settings of a run, and the sessions that are opened with them. Each other part loads when it is first needed."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.errors import MissingCredential, UserError
from tui_agent.extensions.prompt_trust import with_prompt_rules
from tui_agent.protocol.values import Preferences, Rule, RunOptions
from tui_agent.settings.endpoint import missing_key
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import ANTHROPIC, Flags, Settings
from tui_agent.system.paths import state_dir

if TYPE_CHECKING:
    from tui_agent.engine.model import Model
    from tui_agent.engine.ports import Jobs
    from tui_agent.engine.session.session import Session

_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")  # a resume keeps these addresses, unless they are exported


def load(project: Path, flags: Flags) -> Settings:
    """A job's copy has the settings of the project that it was made from, and none of its own."""
    if project.is_relative_to(jobs_folder := os.path.realpath(state_dir() / "jobs")) and project != Path(jobs_folder):
        from tui_agent.jobs import handover, records

        job = records.load(project.relative_to(jobs_folder).parts[0])
        return handover.in_copy(load(Path(job.project), flags), Path(job.root), job.folder / "copy", project)
    settings = with_prompt_rules(load_settings(project, flags), flags.trust)
    os.environ.update({name: text for name, text in settings.own_proxy.items() if name not in os.environ})
    return settings


class Bootstrap:
    def __init__(
        self,
        project: Path,
        flags: Flags,
        options: RunOptions,
        tour: bool = False,
        handed_over: Settings | None = None,
        *,
        dropped: Iterable[Rule] = (),
    ) -> None:
        self.touring = False
        self.flags = flags
        self._options = options
        self.dropped = set(dropped)  # rules from flags that the user has revoked
        self._follows_files = not handed_over
        self._logged_in = False  # which chooses the endpoint of the session that is opened next
        self._loaded = not self.dropped  # the settings have not been used yet, so they are fresh
        self._own_deny_rules = flags.disallowed_tools
        self._kept_rules: list[str] = []
        self._kept_endpoint = ""
        self.moved: tuple[str, str] | None = None  # from the server of the resumed session, to the one named now
        self._resume_notices: tuple[str, ...] = ()
        self.settings: Settings
        if tour:
            self.start_tour()
        else:
            self.settings = handed_over or load(Path(os.path.realpath(project)), flags)

    def prepare_resume(self, session_id: str | None) -> None:
        """Brings in what narrowed that session, and its endpoint. They stay for the sessions that follow it here."""
        if session_id is None or self.touring:
            return
        from tui_agent.storage import sessions

        limits, flags = sessions.limits_of(sessions.find(self.settings.project, session_id)), self.flags
        earlier = (limits.endpoint, limits.env_file) if limits and not self._logged_in else ("", "")
        denied = (*flags.disallowed_tools, *(limits.denied if limits and not flags.reset_rules else ()))
        anthropic = self.settings.endpoints.get(ANTHROPIC)
        is_first_release = not (limits or self._logged_in) and anthropic and anthropic.is_set_up  # it knew no other
        usual_endpoint = self.settings.endpoint.base_url
        self._kept_rules = [
            rule for rule in dict.fromkeys(denied) if not any(rule in own for own in self._own_deny_rules)
        ]
        self.flags = flags._replace(
            earlier=earlier,
            earlier_provider=limits.provider if limits and earlier[0] else ANTHROPIC if is_first_release else "",
            disallowed_tools=tuple(dict.fromkeys(denied)),
        )
        self._reload()
        if self._kept_endpoint != self.settings.endpoint.base_url:
            self._kept_endpoint = ""
        url = self.settings.endpoint.base_url
        if (
            earlier[0] not in ("", url)
            and not flags.provider
            and self.settings.endpoint.url_setting not in _URL_VARIABLES
        ):
            name = self.settings.endpoint.provider
            raise UserError(
                f"That session talks to {earlier[0]}, and {name} is now {url}. To go on there, add --provider {name}."
            )
        self.moved = None if earlier[0] in ("", url) else (earlier[0], url)
        if limits and url == limits.endpoint:
            if url != usual_endpoint:
                self._kept_endpoint = url
            if self.settings.needs_credential:
                raise UserError(
                    f"That session talks to {url}, and no key is given for it. Give its --env-file or its key again, "
                    "or name another server with --provider or ANTHROPIC_BASE_URL."
                )
            if self.settings.endpoint_resumed and not flags.model and limits.model:
                self.settings = self.settings._replace(model=limits.model)

    def require_model(self, session_id: str | None = None) -> None:
        """For front ends that have no set-up screen."""
        self.prepare_resume(session_id)
        settings = self.settings
        if settings.needs_credential:
            raise MissingCredential(missing_key(settings.endpoint))
        if not settings.model:
            raise UserError(f"No model is named for {settings.endpoint.base_url}. Set MODEL_ID, or pass --model.")

    def preferences(self) -> Preferences:
        settings = self.settings
        return Preferences(
            project=str(settings.project),
            needs_credential=settings.needs_credential,
            model=settings.model or "",
            mode=settings.mode,
            sandbox=settings.sandbox,
            theme=settings.theme,
            notify=settings.notify,
            keys=settings.keys,
            untrusted=settings.untrusted,
            notices=(*settings.notices, *self._resume_notices),
            touring=self.touring,
        )

    def start_log(self) -> None:
        from tui_agent.system import log

        endpoint = self.settings.endpoint
        headers = (
            word for line in endpoint.headers.splitlines() for word in line.partition(":")[2].split() if len(word) >= 8
        )
        log.start(self.flags.debug, (*self.settings.secrets, *headers))

    def open(self, session_id: str | None = None, fork: bool = False) -> Session:
        """`session_id` "" means the project's latest. If it fails, the settings stay as they were."""
        from tui_agent.wiring import open_session

        before = self.flags, self.settings
        try:
            if session_id is not None:
                self.prepare_resume(session_id)
            elif not self._loaded:
                self._reload()
            self.start_log()
            settings, watch = self.settings, self._follows_files and not self.touring
            flags = self.flags._replace(fork=fork or self.flags.fork)
            session = open_session(
                settings, flags, self._options, self._model(settings), session_id=session_id, watch=watch
            )
        except BaseException:
            self.flags, self.settings = before
            raise
        self._loaded = self._logged_in = False
        self.flags = self.flags._replace(new_session_id="", fork=False)
        self._resume_notices = () if session_id is None else self._describe_kept_limits(session)
        return session

    def _describe_kept_limits(self, session: Session) -> tuple[str, ...]:
        """What a resume has brought back that this run's own flags and settings do not ask for."""
        state, settings, kept = session.state, self.settings, []
        if self._kept_rules:
            kept.append(f"the deny rules {', '.join(self._kept_rules)} (--reset-rules lifts them)")
        if state.sandbox and not settings.sandbox:
            kept.append("the sandbox (--no-sandbox lifts it)")
        if state.mode == "plan" != settings.mode:
            kept.append("plan mode (--permission-mode changes it)")
        if self._kept_endpoint:
            other = "ANTHROPIC_BASE_URL" if settings.endpoint.provider == ANTHROPIC else "--provider"
            kept.append(f"the server {self._kept_endpoint} ({other} names another)")
        notices = [f"This session keeps {'; '.join(kept)}."] if kept else []
        if self.moved:
            notices.append("This session talked to {}, and all of it now goes to {}.".format(*self.moved))
        return tuple(notices)

    def _model(self, settings: Settings) -> Model:
        if self.touring:
            from tui_agent.providers.tour import TourModel

            return TourModel()
        from tui_agent.providers.models import Models

        return Models(settings, self._options.wire_stream)

    def _reload(self) -> None:
        if self._follows_files and not self.touring:
            loaded = load(self.settings.project, self.flags)
            self.settings = loaded._replace(rules=tuple(r for r in loaded.rules if r not in self.dropped))

    def jobs(self, refresh: bool = False) -> Jobs:
        """With `refresh`, under the rules that the files hold now."""
        if self.touring:
            raise UserError("A job needs a real model. Quit the tour and start tui-agent in your project.")
        from tui_agent.jobs.manager import JobManager

        if refresh:
            self._reload()
        return JobManager(self.settings)

    async def files(self) -> list[str]:
        from tui_agent.tools.files.listing import list_files

        return await list_files(self.settings.project)

    def trust(self) -> None:
        from tui_agent.settings.trust import accept

        accept(self.settings.project, self.settings.trust_requests)
        self._reload()

    def start_tour(self) -> None:
        import shutil
        import tempfile

        from tui_agent.providers import tour

        folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="tui-agent-tour-")))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["XDG_STATE_HOME"] = str(folder / "state")  # so that the tour leaves nothing behind
        tour.create_project(project := folder / "shop")
        self.touring = True
        self.flags = self.flags._replace(model=tour.NAME, provider=ANTHROPIC)
        loaded = load_settings(project, self.flags)
        self.settings = loaded._replace(needs_credential=False, hooks=(), mcp_servers={}, notices=())

    def note_login(self, provider: str, model: str | None) -> None:
        """What was saved takes the place of the provider and model that flags, a resume or the project chose."""
        flags = self.flags._replace(earlier=("", ""), earlier_provider="", provider=None)
        if load_settings(self.settings.project, flags).endpoint.provider != provider:
            self.flags = flags._replace(provider=provider, model=model)
        else:
            self.flags = (
                flags if provider == self.settings.endpoint.provider == ANTHROPIC else flags._replace(model=None)
            )
        self._logged_in = True
        self._reload()

    def use_model(self, model: str) -> None:
        self.flags = self.flags._replace(model=model)
        self._reload()

    def save_rule(self, rule: Rule) -> None:
        from tui_agent.settings.saving import save_rule

        save_rule(self.settings.project, rule)
        self._reload()

    def remove_rule(self, rule: Rule) -> None:
        from tui_agent.settings.saving import remove_rule

        if rule.source == "flag":
            self.dropped.add(rule)
        else:
            remove_rule(self.settings.project, rule)
        self._reload()
