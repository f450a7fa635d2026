"""The write_file tool."""

from __future__ import annotations

from tui_agent.engine.tool import ToolError, object_schema
from tui_agent.system.text import Json
from tui_agent.tools import specs
from tui_agent.tools.files.codec import ENCODING_SCHEMA
from tui_agent.tools.files.disk import stale_error
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.writing import Original, Revision, WritingTool


class WriteFile(WritingTool):
    spec = specs.WRITE_FILE
    description = (
        "Create a file, with its folders, or replace all of one that you have read. "
        "To change or add a part, use edit_file."
    )
    schema = object_schema({"path": {"type": "string"}, "content": {"type": "string"}}, {"encoding": ENCODING_SCHEMA})
    replaces_whole_file = True

    def revise(self, arguments: Json, original: Original) -> Revision:
        from tui_agent.tools.files.checks import refuse_placeholder
        from tui_agent.tools.files.notebook import Notebook

        content, document = arguments["content"], original.document
        if original.stale:
            raise stale_error(original.name)
        if document:
            refuse_placeholder(document.text, content)
            if Notebook.parse(original.name, document.text) and not content.lstrip("\ufeff \r\n").startswith("{"):
                raise ToolError(
                    "A notebook is stored as JSON, so nothing was written. Change its cells with edit_file."
                )
        if original.codec.bom:
            content = content.removeprefix("\ufeff")
        if document and "\r\n" not in content:
            revised = document.replaced([0], document.text, content)
        else:  # a new file, or line endings that the model spelled out
            if document:
                document.check_replacement(document.exact, content)
            revised = Document.from_text(content, original.codec)
        return Revision(revised, "Wrote" if original.exists else "Created")
