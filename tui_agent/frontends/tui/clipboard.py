"""The clipboard, through the system's own tools: not every terminal obeys OSC 52, and none pastes an image."""

from __future__ import annotations

import asyncio
import io
import os
import shutil
from subprocess import DEVNULL, PIPE

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

_TIMEOUT = 3
# Each with the variable without which it cannot work.
_TOOLS = (
    ("PATH", ["pbcopy"]),
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
    ("WSL_DISTRO_NAME", ["clip.exe"]),
    ("TMUX", ["tmux", "load-buffer", "-w", "-"]),  # by default it ignores a program's OSC 52, and sends its own
)


async def copy_natively(text: str) -> bool:
    for variable, argv in _TOOLS:
        if not (os.environ.get(variable) and shutil.which(argv[0])):
            continue
        try:
            process = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
        except OSError:
            continue
        try:
            async with asyncio.timeout(_TIMEOUT):
                await process.communicate(text.encode("utf-16" if "exe" in argv[0] else "utf-8"))
        except TimeoutError:
            process.kill()
        if await process.wait() == 0:
            return True
    return False


def clipboard_image() -> bytes | list[str] | None:
    """As PNG, or the paths of copied files. It blocks, so call it in a thread."""
    from PIL import ImageGrab

    try:
        found = ImageGrab.grabclipboard()
    except NotImplementedError:
        raise UserError("Pasting an image needs wl-clipboard or xclip. Install one, or drop the file here.") from None
    except OSError as error:
        raise UserError(f"The clipboard could not be read: {one_line(str(error))}") from None
    if found is None or isinstance(found, list):
        return found
    found.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
