"""The Host that front ends are given. It loads only the settings, and each other part when that is first needed."""

from __future__ import annotations

import atexit
import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.core.options import RunOptions
from tui_agent.core.ports import Jobs, Rule
from tui_agent.errors import UserError
from tui_agent.settings.endpoint import check_url, check_word
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import ANTHROPIC_URL, Endpoint, Flags, Settings
from tui_agent.storage import input_history

if TYPE_CHECKING:
    from tui_agent.core.host import SavedSession
    from tui_agent.core.model import Model
    from tui_agent.core.session import Session


class Bootstrap:
    def __init__(self, project: Path, flags: Flags, options: RunOptions, tour: bool = False) -> None:
        self.touring = False
        self._flags = flags
        self._options = options
        self._dropped: set[Rule] = set()  # rules from flags that the user has revoked
        self.settings: Settings
        if tour:
            self.start_tour()
        else:
            self.settings = load_settings(Path(os.path.realpath(project)), flags)

    def require_model(self) -> None:
        """For front ends that have no set-up screen."""
        settings = self.settings
        if settings.needs_credential:
            raise UserError(
                "No API key. Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, or run tui-agent once to set up."
            )
        if not settings.model:
            raise UserError(f"No model is named for {settings.endpoint.base_url}. Set MODEL_ID, or pass --model.")

    def preload(self) -> None:
        import tui_agent.wiring  # noqa: F401

    def start_log(self) -> None:
        from tui_agent import log

        endpoint, lines = self.settings.endpoint, os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
        headers = (word for line in lines for word in line.partition(":")[2].split() if len(word) >= 8)
        log.start(self._flags.debug, (endpoint.api_key, endpoint.auth_token, *headers))

    def open(self, session_id: str | None = None) -> Session:
        """`session_id` "" means the project's latest."""
        from tui_agent.wiring import open_session

        self.start_log()
        return open_session(self.settings, self._flags, self._options, self._model(self.settings), session_id)

    def _model(self, settings: Settings) -> Model:
        if self.touring:
            from tui_agent.providers.tour import TourModel

            return TourModel()
        from tui_agent.providers.messages_api import MessagesApi

        return MessagesApi(settings)

    def _reload(self) -> None:
        if not self.touring:
            loaded = load_settings(self.settings.project, self._flags)
            self.settings = dataclasses.replace(loaded, rules=tuple(r for r in loaded.rules if r not in self._dropped))

    def sessions(self) -> list[SavedSession]:
        from tui_agent.storage import sessions

        return [sessions.describe(path) for path in sessions.journals(self.settings.project)]

    def jobs(self) -> Jobs:
        if self.touring:
            raise UserError("A job needs a real model. Quit the tour and start tui-agent in your project.")
        from tui_agent.jobs.manager import JobManager

        return JobManager(self.settings)

    async def files(self) -> list[str]:
        from tui_agent.tools.files.listing import list_files

        return await list_files(self.settings.project)

    def trust(self) -> None:
        from tui_agent.settings.trust import accept

        accept(self.settings.project, self.settings.untrusted)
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
        self._flags = self._flags._replace(model=tour.NAME)
        loaded = load_settings(project, self._flags)
        self.settings = dataclasses.replace(loaded, needs_credential=False, hooks=(), mcp_servers={}, notices=())

    async def models_at(self, base_url: str | None, api_key: str | None) -> list[str]:
        """With neither argument, at the endpoint that is in force."""
        from tui_agent.core.model import ModelError

        settings = self.settings
        if base_url or api_key:
            key = check_word(api_key, "The key") if api_key else None
            endpoint = Endpoint(check_url(base_url or ANTHROPIC_URL, "The address"), key, None, "what you pasted")
            settings = dataclasses.replace(settings, endpoint=endpoint, sources={})
        api = self._model(settings)
        try:
            return await api.models()
        except ModelError as error:
            if error.fault in ("absent", "rejected"):  # it answers, but keeps no list
                return []
            raise UserError(str(error)) from error
        finally:
            await api.close()

    def save_credentials(self, base_url: str | None, api_key: str | None, model: str | None) -> Path:
        from tui_agent.settings.saving import save_credentials

        path = save_credentials(base_url, api_key, model)
        self._reload()
        return path

    def use_model(self, model: str) -> None:
        self._flags = self._flags._replace(model=model)
        self._reload()

    def save_rule(self, rule: Rule) -> None:
        from tui_agent.settings.saving import save_rule

        save_rule(self.settings.project, rule)
        self._reload()

    def remove_rule(self, rule: Rule) -> None:
        from tui_agent.settings.saving import remove_rule

        if rule.source == "flag":
            self._dropped.add(rule)
        else:
            remove_rule(self.settings.project, rule)
        self._reload()

    def input_history(self) -> list[str]:
        return input_history.load(self.settings.project)

    def remember_input(self, text: str) -> bool:
        return input_history.remember(self.settings.project, text)

    def keep_draft(self, text: str) -> None:
        input_history.keep_draft(self.settings.project, text)

    def rescue_draft(self) -> bool:
        return input_history.rescue_draft(self.settings.project)
