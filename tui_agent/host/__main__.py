"""A host that a running screen starts. Its stdin is the socket to that screen, which sends its spec first."""

import os
import socket
import sys

from tui_agent.host import process, wire
from tui_agent.host.spec import HostSpec
from tui_agent.protocol.message import from_json
from tui_agent.providers import lean_sdk

first = socket.socket(fileno=os.dup(0))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
if sys.argv[1] != wire.version():  # tui-agent was upgraded under that screen
    first.sendall(wire.greeting())
    raise SystemExit(1)
lean_sdk.enable()
with first.makefile("rb") as incoming:
    spec = from_json(incoming.readline(), HostSpec)
process.run(spec, first)
