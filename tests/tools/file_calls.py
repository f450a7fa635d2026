"""Calls a file tool in the order that the gate does."""

from tui_agent.engine.tool import Call
from tui_agent.tools.files.workspace import Workspace


async def previewed(tool, **arguments):
    call = Call("toolu_1", tool.name, arguments)
    tool.action(call)
    await tool.preview(call)
    return call


async def use(tool, **arguments):
    return await tool.run(await previewed(tool, **arguments))


def hits(result):
    """The lines of a search, without its note on what it left out."""
    return [line for line in result.text.split("\n") if not line.startswith("[Left out")]


def workspace_of(project):
    """A workspace in which .env files are secret."""
    return Workspace(project, hidden=lambda path: path.name == ".env")
