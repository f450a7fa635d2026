"""Signing in to a remote MCP server, through the SDK's OAuth client."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable

import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings, UserAuth, authorize_in_browser

from tui_agent.settings.endpoint import is_loopback
from tui_agent.system.paths import make_private, tokens_dir
from tui_agent.system.text import Json


def _auth(url: str, settings: ServerSettings) -> UserAuth:
    app = OAuthApp(
        "tui-agent",
        store=FileOAuthStore(make_private(tokens_dir()), encryption_key=None),
        server_settings={url: settings},
        http_client_factory=lambda: httpx2.AsyncClient(trust_env=not is_loopback(url)),
    )
    return app.auth(url, user_id="owner")


async def auth_for(url: str, oauth: Json) -> UserAuth:
    """It renews a stored token, and never opens a browser. `oauth` names a client that was registered beforehand."""
    scopes = oauth["scopes"].split() if isinstance(oauth.get("scopes"), str) else oauth.get("scopes")
    redirect = f"http://localhost:{int(oauth['callbackPort'])}/callback" if "callbackPort" in oauth else None
    client = None
    if "clientId" in oauth:
        discovery = await _auth(url, ServerSettings()).discover()
        client = RegisteredClient(issuer=discovery.authorization_server.issuer, client_id=str(oauth["clientId"]))
    return _auth(
        url,
        ServerSettings(client=client, scopes=scopes, redirect_uri=redirect, allow_fixed_redirect_uri=bool(redirect)),
    )


async def sign_in(auth: UserAuth, tell: Callable[[str], None]) -> None:
    async def open_url(url: str) -> None:
        tell(f"To sign in, open this address in a browser on this machine: {url}")
        # In a process of its own, since without a desktop the browser would be one that takes the terminal.
        if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
            null = subprocess.DEVNULL
            command = [sys.executable, "-I", "-m", "webbrowser", url]
            subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)

    await authorize_in_browser(auth, open_url=open_url)
