"""Tells what a call is about while the model is still writing its arguments."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping

from tui_agent.engine.tool import Tool, spec_of
from tui_agent.protocol.events import CallStreaming, ReplyDelta
from tui_agent.protocol.values import ToolSpec
from tui_agent.system.text import clean

_WINDOW = 2000  # characters of the arguments in which the subject is sought


class CallPreview:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools
        self._spec: ToolSpec | None = None  # while its subject is yet to come
        self._text = ""

    def feed(self, delta: ReplyDelta) -> CallStreaming | None:
        if delta.tool:
            spec, self._text = spec_of(delta.tool, self._tools), ""
            self._spec = spec if spec.category == "edit" else None  # other calls are short
        if not self._spec:
            return None
        text, self._text = self._text + delta.text, (self._text + delta.text)[-_WINDOW:]
        if found := re.search(rf'[{{,]\s*"(?:file_)?{self._spec.subject}"\s*:\s*("(?:[^"\\]|\\.)*")', text):
            spec, self._spec = self._spec, None
            with contextlib.suppress(ValueError):
                return CallStreaming(spec.verbs, clean(json.loads(found[1])))
        return None
