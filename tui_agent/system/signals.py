"""The signals that end a run without a screen."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def on_signals(handle: Callable[[signal.Signals], None], numbers: tuple[signal.Signals, ...] = STOPS) -> None:
    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # honours nohup
            asyncio.get_running_loop().add_signal_handler(number, handle, number)


def cancel_on_signals(task: asyncio.Task[object], numbers: tuple[signal.Signals, ...] = STOPS) -> list[signal.Signals]:
    """Returns a list that fills with the signals as they come."""
    received: list[signal.Signals] = []

    def cancel(number: signal.Signals) -> None:
        received.append(number)
        task.cancel()

    on_signals(cancel, numbers)
    return received
