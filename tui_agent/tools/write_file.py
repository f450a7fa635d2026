"""The write_file tool."""

from __future__ import annotations

from tui_agent.engine.tool import object_schema
from tui_agent.system.text import Json
from tui_agent.tools import specs
from tui_agent.tools.files.changing import ChangingTool, Revision
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.encoding import Encoding


class WriteFile(ChangingTool):
    spec = specs.WRITE_FILE
    description = "Create a file, with its folders, or replace one that you have read. For a part use edit_file."
    schema = object_schema({"path": {"type": "string"}, "content": {"type": "string"}})
    replaces_all = True

    def revise(self, arguments: Json, name: str, exists: bool, document: Document | None) -> Revision:
        content = arguments["content"]
        if document and document.encoding.mark:
            content = content.removeprefix("\ufeff")
        if document and "\r\n" not in content:
            revised = document.replaced([0], document.text, content)
        else:  # a new file, or line endings that the model spelled out
            revised = Document.of(content, document.encoding if document else Encoding())
        return Revision(revised, "Wrote" if exists else "Created")
