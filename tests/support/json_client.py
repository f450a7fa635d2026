"""A session client whose every message goes through JSON and arrives later, as it would over a socket."""

import asyncio

from tui_agent.protocol.events import Event, PreferencesChanged, StatusChanged
from tui_agent.protocol.message import from_json, to_json


class JsonClient:
    def __init__(self, inner):
        self.preferences, self.status = inner.preferences, inner.status
        self._inner = inner
        self._listeners = []
        inner.subscribe(lambda event: asyncio.get_running_loop().call_soon(self._receive, to_json(event)))

    def subscribe(self, listener):
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def request(self, request):
        sent = self._inner.request(from_json(to_json(request), type(request)))

        async def reply():
            text = to_json(await sent)
            await asyncio.sleep(0)  # behind the events that the request caused
            return from_json(text, request.reply_type())

        return asyncio.ensure_future(reply())

    def _receive(self, text):
        event = from_json(text, Event)
        if isinstance(event, StatusChanged):
            self.status = event.status
        elif isinstance(event, PreferencesChanged):
            self.preferences = event.preferences
        for listener in list(self._listeners):
            listener(event)
