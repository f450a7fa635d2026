"""The write_file tool."""

from __future__ import annotations

from tui_agent.engine.tool import object_schema
from tui_agent.system.text import Json
from tui_agent.tools import specs
from tui_agent.tools.files.codec import ENCODING_SCHEMA
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.writing import Original, Revision, WritingTool


class WriteFile(WritingTool):
    spec = specs.WRITE_FILE
    description = "Create a file, with its folders, or replace one that you have read. For a part use edit_file."
    schema = object_schema({"path": {"type": "string"}, "content": {"type": "string"}}, {"encoding": ENCODING_SCHEMA})
    replaces_whole_file = True

    def revise(self, arguments: Json, original: Original) -> Revision:
        content, document = arguments["content"], original.document
        if original.codec.bom:
            content = content.removeprefix("\ufeff")
        if document and "\r\n" not in content:
            revised = document.replaced([0], document.text, content)
        else:  # a new file, or line endings that the model spelled out
            if document:
                document.check_replacement(document.exact, content)
            revised = Document.from_text(content, original.codec)
        return Revision(revised, "Wrote" if original.exists else "Created")
