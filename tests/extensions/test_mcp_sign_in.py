"""Signing in to a server that is built with the SDK."""

import asyncio
import secrets
import socket

import httpx2
import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from tests.extensions.test_mcp import connect, use  # noqa: F401
from tests.support.waiting import eventually
from tui_agent.system.paths import tokens_dir


class Accounts:
    """Lets everyone in who asks."""

    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, set()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes["c"] = AuthorizationCode(code="c", scopes=[], expires_at=2**33, client_id=client.client_id, **fields)
        return construct_redirect_uri(str(params.redirect_uri), code="c", state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, *_):
        self.tokens.add(token := secrets.token_hex())
        return OAuthToken(access_token=token, refresh_token="again")

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return RefreshToken(token=token, client_id=client.client_id, scopes=[])

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="any", scopes=[]) if token in self.tokens else None


async def test_a_sign_in_is_kept_for_the_owner_alone_and_renewed(connect, monkeypatch):  # noqa: F811
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, accounts = f"http://127.0.0.1:{listener.getsockname()[1]}", Accounts()
        registration = ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            client_registration_options=registration,
            validate_token_resource=False,
        )
        server = MCPServer("locked", auth_server_provider=accounts, auth=auth)
        server.tool("add")(lambda a, b: int(a) + int(b))
        web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.ensure_future(web.serve([listener]))
        try:
            first, told = connect(s={"url": f"{url}/mcp"}), []
            assert await first.tools() == [] and "mcp login s" in first.states()[0].detail
            signing_in = asyncio.ensure_future(first.sign_in("s", told.append))
            await eventually(lambda: told or (signing_in.done() and signing_in.result()))
            async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
                await browser.get(told[0].split()[-1])
            await signing_in
            assert (await use(first, "add", a="2", b="3")).text == "5"
            await first.close()
            assert not any(path.stat().st_mode & 0o077 for path in (tokens_dir(), *tokens_dir().iterdir()))

            accounts.tokens.clear()
            second = connect(s={"url": f"{url}/mcp"})
            assert (await use(second, "add", a="1", b="1")).text == "2"
            await second.close()
            await second.sign_out("s")
            assert await connect(s={"url": f"{url}/mcp"}).tools() == []
        finally:
            web.should_exit = True
            await serving
