"""Files and turns for the tests of checkpoints."""

import contextlib
import os
from pathlib import Path

from tui_agent.protocol.values import Span


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def contents(root):
    """The mode and content of everything under `root`."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


@contextlib.asynccontextmanager
async def turn(checkpoints, spans=None):
    spans = [] if spans is None else spans
    before = await checkpoints.snapshot()
    yield spans
    spans.append(Span(before, await checkpoints.snapshot()))


def text_of(review):
    """Its notes, names and lines."""
    files = (f"{file.path} {file.note}\n{''.join(hunk.text for hunk in file.hunks)}" for file in review.files)
    return "\n".join([*review.notes, *files])


async def undo(checkpoints, spans, overwrite=False):
    """Returns the paths that were left alone."""
    return (await revert(checkpoints, await checkpoints.plan(spans), overwrite))[1]


async def revert(checkpoints, plan, overwrite):
    """Returns the span whose revert is the redo, too."""
    span, spared = await checkpoints.prepare(plan, overwrite)
    return span, sorted([*spared, *await checkpoints.restore(span)])
