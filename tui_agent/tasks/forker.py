"""The process that supervisors are forked from, so that they start at once and share most of their memory.

Its stdin is a socket to the app. Each message brings the socket of one new supervisor.
"""

import _socket
import gc
import os
import sys

from tui_agent.tasks import processes, supervisor
from tui_agent.tasks.stopping import signal

_DESCRIPTOR_BYTES = 4


def main() -> None:
    app = _socket.socket(fileno=0)
    become_subreaper = processes.subreaper_call()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system then reaps them
    gc.freeze()  # a collection would write to every page
    while sent := app.recvmsg(1, _socket.CMSG_SPACE(_DESCRIPTOR_BYTES))[1]:
        connection = int.from_bytes(sent[0][2][:_DESCRIPTOR_BYTES], sys.byteorder)
        try:
            is_child = os.fork() == 0
        except OSError:
            is_child = False  # the app sees the socket close
        if is_child:
            os.setsid()
            os.dup2(connection, app.detach())
            os.close(connection)
            return supervisor.main(become_subreaper())
        os.close(connection)
    return None
