"""The requests of a screen that need no host: its input history, saved sessions and worktrees."""

from __future__ import annotations

import asyncio
import binascii
import tempfile
from pathlib import Path
from typing import Any

from tui_agent.protocol import screen_requests as sq
from tui_agent.protocol.values import Preferences, SessionInfo
from tui_agent.storage import input_history


class OwnRequests:
    def __init__(self) -> None:
        self._journals: list[Path] = []
        self._typed_on_tour: list[str] = []  # the tour leaves nothing behind

    def handle(self, request: sq.ScreenRequest[Any], preferences: Preferences) -> Any:
        project, touring = Path(preferences.project), preferences.touring
        match request:
            case sq.SaveImage(png):
                if touring:
                    with tempfile.NamedTemporaryFile(suffix=".png", dir=project.parent, delete=False) as file:
                        file.write(binascii.a2b_base64(png))
                    return file.name
                return str(input_history.save_image(project, binascii.a2b_base64(png)))
            case sq.ReadInputHistory():
                return list(self._typed_on_tour) if touring else input_history.load(project)
            case sq.RememberInput(text) if touring:
                self._typed_on_tour.append(text)
                return True
            case sq.RememberInput(text):
                return input_history.remember(project, text)
            case sq.SaveDraft(text):
                return None if touring else input_history.keep_draft(project, text)
            case sq.RecoverDraft():
                return not touring and input_history.rescue_draft(project)
            case sq.ListSessions(start, count):
                return asyncio.to_thread(self._saved, start, count)
        from tui_agent.attach import worktrees

        if isinstance(request, sq.PrepareWorktree):
            return asyncio.to_thread(worktrees.make_ready, request.worktree, request.merge, request.session_id)
        if isinstance(request, sq.FinishWorktree):
            return asyncio.to_thread(worktrees.finish, request.worktree, request.merge)
        assert isinstance(request, sq.GetWorktree)
        return asyncio.to_thread(worktrees.describe, project) if worktrees.may_be_ours(project) else None

    def _saved(self, start: int, count: int) -> list[SessionInfo]:
        from tui_agent.storage import sessions, summaries

        if not start:  # later pages keep to this order
            self._journals = sessions.journals(None)
        return [summaries.describe(path, searchable=True) for path in self._journals[start : start + count]]
