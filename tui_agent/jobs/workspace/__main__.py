"""The workspace steps that run on a remote: `python -m tui_agent.jobs.workspace ACTION FOLDER TREE [HEAD]`.

A running job keeps the code that started it, and a later release calls `collect` there. So never change this
module's name or its arguments.
"""

from __future__ import annotations

import asyncio
import sys
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs.workspace.checkout import check_out, unpack
from tui_agent.jobs.workspace.collect import collect_changes


async def main(action: str, folder: str, tree: str, head: str = "") -> None:
    if action == "collect":
        await collect_changes(Path(folder), tree)
    else:
        await unpack(Path(folder), tree, head)
        await check_out(Path(folder), tree, head)


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except (UserError, OSError) as error:
        sys.exit(str(error))
