"""Signals the processes of one command. Supervisors load this, so it imports almost nothing."""

from __future__ import annotations

import os

from tui_agent.tasks import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
else:
    import _signal as signal  # the same functions, without the enum module

_SEPARATORS = bytes.maketrans(b"\0;&|(){}", b" " * 8)


class Stopper:
    def __init__(self, subreaper: bool) -> None:
        self.group = 0  # the command's pid until it is reaped: only so long is the group surely ours
        self.whole_tree = False  # once it is being stopped; after its own exit, what called setsid may stay
        self._subreaper = subreaper
        self._tree = processes.Tree(os.getpid())
        self._terminated: set[int] = set()

    def targets(self) -> list[int]:
        members = self._tree.members()
        return members if self.whole_tree else [pid for pid in members if processes.session_of(pid) == os.getpid()]

    def interrupt(self) -> None:
        """Sends SIGINT, as Ctrl-C at a terminal does, and SIGTERM to the processes that SIGINT would not stop."""
        targets = (processes.descendants() if self._subreaper else []) or self.targets()
        # Checked first: many programs ignore further interrupts once they clean up.
        need_sigterm = [pid for pid in targets if processes.ignores(pid, signal.SIGINT) or _shell_continues(pid)]
        for pid in need_sigterm:
            processes.send(pid, signal.SIGSTOP)  # or it might act on the end of the others
        self._send(targets, signal.SIGINT)
        self._terminate(need_sigterm)
        self._send(targets, signal.SIGCONT)

    def terminate(self) -> None:
        self._terminate([pid for pid in self.targets() if pid not in self._terminated])

    def hang_up(self) -> None:
        """As when a terminal's window is closed."""
        self._send(None, signal.SIGHUP)

    def kill(self) -> None:
        # Without a subreaper, look before parents die.
        self._send(None if self._subreaper else self.targets(), signal.SIGKILL)

    def _terminate(self, pids: list[int]) -> None:
        """Once each: to many programs, a second TERM means to drop what they are saving."""
        self._terminated.update(pids)
        for pid in pids:
            processes.send(pid, signal.SIGTERM)
            processes.send(pid, signal.SIGCONT)

    def _send(self, targets: list[int] | None, *numbers: int) -> None:
        for number in numbers if self.group else ():
            processes.send(-self.group, number)
        for pid in self.targets() if targets is None else targets:
            if processes.group_of(pid) != self.group:
                for number in numbers:
                    processes.send(pid, number)


def _shell_continues(pid: int) -> bool:
    """A shell runs the `git commit` of `pytest; git commit` if pytest handles the interrupt, unless it traps that.

    Only its text tells: while it waits, bash catches the signal either way.
    """
    words = processes.shell_text(pid).translate(_SEPARATORS).split()
    trapped = b"trap" in words and not {b"INT", b"SIGINT", b"int", b"2"}.isdisjoint(words[words.index(b"trap") :])
    return bool(words) and not trapped
