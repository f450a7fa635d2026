"""A host in this process, and clients that reach it over real sockets."""

import asyncio
import socket

from tui_agent.attach import link
from tui_agent.attach.remote import RemoteClient
from tui_agent.attach.starting import Started
from tui_agent.bootstrap import Bootstrap
from tui_agent.host import wire
from tui_agent.host.local import LocalClient
from tui_agent.host.server import Host
from tui_agent.host.spec import HostSpec
from tui_agent.protocol.values import RunOptions
from tui_agent.system.spawn import spawn


class Served:
    def __init__(self, project, flags, session_id=None):
        bootstrap = Bootstrap(project, flags, RunOptions())
        bootstrap.require_model(session_id)
        self.host = Host(bootstrap, HostSpec(str(project), str(project), flags, RunOptions()))
        self.local = LocalClient(bootstrap)
        self.host.start(self.local)
        self._serving = []

    async def attach(self, role="screen", listener=None):
        ours, theirs = socket.socketpair()
        streams = await asyncio.open_unix_connection(sock=theirs, limit=wire.MAX_LINE)
        self._serving.append(spawn(self.host.serve(*streams)))
        client = await RemoteClient(await asyncio.to_thread(link.to_started, Started(ours, 0))).connect()
        if listener:
            client.subscribe(listener)
        await client.request(wire.SetRole(role))
        return client

    async def close(self):
        await self.host.close("", keep_tasks=False)
        for serving in self._serving:
            serving.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
