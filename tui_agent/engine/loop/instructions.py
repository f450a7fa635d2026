"""Gives the model a subfolder's instructions when work first enters it."""

from __future__ import annotations

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.ports import Guidance
from tui_agent.engine.tool import Action


def add_folder_instructions(action: Action, guidance: Guidance, conversation: Conversation, emit: ev.Emit) -> None:
    for path, text in guidance.on_entering(action).items():
        if path not in conversation.known.note_keys:
            emit(ev.Note(f"[Instructions from {path}, for work in that part of the project]\n{text}", key=path))
