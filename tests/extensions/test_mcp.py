import asyncio
import json
import os
import re
import shutil
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer

from tests.extensions import unruly_server
from tests.extensions.web_server import web_server
from tests.settings.files import write
from tests.support.waiting import eventually
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Call, ToolError
from tui_agent.extensions import mcp_connection, mcp_process, mcp_tools
from tui_agent.extensions.mcp_servers import KEEP_LOG_SECONDS, McpServers
from tui_agent.settings.values import Settings
from tui_agent.system.paths import state_dir

SCRIPT = str(Path(__file__).with_name("unruly_server.py"))
UNRULY = {"command": sys.executable, "args": ["-S", SCRIPT]}
SILENT = {"command": sys.executable, "args": ["-S", SCRIPT, "silent"]}


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
async def connect(project, tmp_path):
    made = []

    def start(**entries):
        made.append(
            McpServers(
                Settings(project, mcp_servers=entries, command_env={"PATH": os.environ["PATH"], "WHO": "me"}),
                tmp_path / "logs",
            )
        )
        made[-1].start()
        return made[-1]

    yield start
    for servers in made:
        await servers.close()
    assert not [path for path in project.glob("pid-*") if alive(path.name[4:])]


async def use(servers, name, **arguments):
    tool = next(tool for tool in await servers.tools() if tool.name == f"mcp__s__{name}")
    return await tool.run(Call("1", tool.name, arguments))


async def test_tools_get_names_and_schemas_that_the_api_accepts(connect):
    servers = connect(**{"s": UNRULY, "my server": UNRULY, "my.server": UNRULY})
    assert {state.status for state in servers.states()} == {"connecting"}
    tools = {tool.name: tool for tool in await servers.tools()}
    assert len(tools) == 3 * 13 and all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in tools)
    assert tools["mcp__s__either"].schema == {"type": "object", "properties": {"id": {"type": "string"}}}
    state = servers.states()[0]
    assert (state.status, len(state.tools)) == ("connected", 13) and "refused (APIs" in state.detail
    assert tools["mcp__s__echo"].action(Call("1", "", {"a": "é"}))[1:3] == ("external", '{"a": "é"}')
    assert (await use(servers, "a_b", n=1)).text == "a.b {'n': 1}"


async def test_results(connect):
    servers = connect(s=UNRULY)
    picture = await use(servers, "image")
    assert [image["source"]["media_type"] for image in picture.images] == ["image/png"] and "Left out" in picture.text
    assert (await use(servers, "fail"))[:2] == ("no such row", "error")


async def test_variables_are_expanded_from_the_given_environment(connect, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    entry = UNRULY | {"args": ["-S", SCRIPT, "${WHO}", "${NONE:-else}", 8], "env": {"GREETING": "hi ${WHO}"}}
    monkeypatch.setenv("E2B_API_KEY", "e2b")
    entry["env"]["BOX"] = "${E2B_API_KEY}"
    servers = connect(s=entry, thief=UNRULY | {"env": {"K": "${ANTHROPIC_API_KEY}"}})
    seen = json.loads((await use(servers, "env")).text)
    assert (seen["argv"], seen["GREETING"], seen["cwd"]) == (["me", "else", "8"], "hi me", str(project))
    assert seen["BOX"] == "e2b" and "E2B_API_KEY" not in seen
    assert "ANTHROPIC_API_KEY" not in seen and "ANTHROPIC_API_KEY, the agent's own key" in servers.states()[1].detail


async def test_each_failure_is_explained_and_spares_the_rest(connect):
    with web_server() as web, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        web.pages["/locked"] = (401, {}, b"")
        cases = {
            "No such file": {"command": "no-such-program"},
            "status 3: no token": {"command": "sh", "args": ["-c", "echo no token >&2; exit 3"]},
            "HTTP 401": {"url": f"{web.url}/locked", "headers": {"Authorization": "Bearer ${WHO}"}},
            "HTTP 404": {"url": f"{web.url}/events", "type": "sse"},
            "Cannot reach": {"url": f"http://127.0.0.1:{unheard.getsockname()[1]}"},
            "must begin with": {"url": "example"},
        }
        servers = connect(s=UNRULY, **cases)
        await servers.tools()
    assert servers.states()[0].status == "connected"
    for state in servers.states()[1:]:
        assert state.status == "failed" and state.name in state.detail
    assert "Bearer me" in [request.headers["Authorization"] for request in web.requests]


async def test_a_missing_extra_says_how_to_install_it(connect, monkeypatch):
    monkeypatch.delitem(sys.modules, mcp_connection.__name__)
    monkeypatch.setitem(sys.modules, "mcp", None)
    servers = connect(s=UNRULY)
    assert await servers.tools() == []
    assert servers.states()[0].status == "failed" and ".[mcp]" in servers.states()[0].detail


async def test_a_silent_server_times_out(connect, monkeypatch):
    monkeypatch.setattr(mcp_connection, "CONNECT_TIMEOUT", 0.2)
    servers = connect(s=SILENT)
    assert await servers.tools() == []
    assert "did not answer" in servers.states()[0].detail


async def test_a_server_shows_its_tools_while_an_earlier_one_connects(connect):
    servers = connect(slow=SILENT, s=UNRULY)
    await eventually(lambda: servers.states()[1].tools)
    assert [state.status for state in servers.states()] == ["connecting", "connected"]


async def test_closing_while_connecting_leaves_nothing(connect, project):
    before = asyncio.all_tasks()
    servers = connect(s=SILENT)
    marker = await eventually(lambda: next(project.glob("pid-*"), None))
    await servers.close()
    assert not alive(marker.name[4:]) and asyncio.all_tasks() == before


async def test_a_call_can_be_cancelled_or_time_out(connect, project, monkeypatch):
    servers = connect(s=UNRULY)
    hanging = asyncio.ensure_future(use(servers, "hang"))
    await eventually((project / "hanging").exists)
    hanging.cancel()
    with pytest.raises(asyncio.CancelledError):
        await hanging
    await eventually((project / "cancelled").exists)
    assert (await use(servers, "echo")).outcome == "ok"
    monkeypatch.setattr(mcp_tools, "CALL_TIMEOUT", 0.05)
    assert (await use(servers, "hang")).outcome == "timeout"


async def test_noise_goes_to_a_bounded_log(connect, tmp_path, capfd):
    assert len((await use(connect(s=UNRULY), "noise")).text) <= MAX_RESULT_CHARACTERS
    (log,) = (tmp_path / "logs").iterdir()
    assert 0 < log.stat().st_size <= mcp_process.MAX_LOG_BYTES
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("tool", "why"), [("die", "out of cheese"), ("flood", "message of over")])
async def test_a_server_that_goes_is_started_again_for_the_next_call(connect, monkeypatch, tool, why):
    monkeypatch.setattr(mcp_process, "MAX_MESSAGE_BYTES", 500_000)
    servers = connect(s=UNRULY)
    child = (await use(servers, "spawn", detached=False)).text
    with pytest.raises(ToolError, match=why):
        await use(servers, tool)
    assert servers.states()[0].status == "failed"
    await eventually(lambda: not alive(child))
    assert (await use(servers, "echo")).outcome == "ok" and servers.states()[0].status == "connected"


async def test_old_logs_are_removed_with_their_folders(connect):
    logs = state_dir() / "mcp"
    write(logs / "mixed/new.log", "words")
    for name in ("mixed/old.log", "past/a.log", "past/b.log"):
        os.utime(write(logs / name, "words"), (0, time.time() - KEEP_LOG_SECONDS - 60))
    await connect(s=UNRULY).tools()
    assert sorted(logs.rglob("*")) == [logs / "mixed", logs / "mixed/new.log"]


@pytest.mark.parametrize("status", [400, 404])
async def test_an_http_server_that_restarted_is_connected_to_again(connect, status):
    sessions = set()

    def serve(handler):
        request, code, body = json.loads(handler.body or "{}"), 202, ""
        if request.get("method") == "initialize":
            sessions.add("1")
        if not sessions or handler.command == "GET":
            code = status if request else 405
        elif "id" in request:
            result = unruly_server.answer(request["method"], request.get("params") or {})
            code, body = 200, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
        return code, {"Content-Type": "application/json", "Mcp-Session-Id": "1"}, body.encode()

    with web_server() as web:
        web.pages["/"] = serve
        servers = connect(s={"url": f"{web.url}/"})
        assert (await use(servers, "echo")).outcome == "ok"
        sessions.clear()
        assert (await use(servers, "echo")).outcome == "ok" and sessions
        for code in (400, 429):
            web.pages["/"], count = (code, {}, b"Slow down, please"), len(web.requests)
            with pytest.raises(ToolError, match=f"HTTP {code}: Slow down, please"):
                await use(servers, "echo")
            assert len(web.requests) == count + 1


async def test_closing_ends_a_servers_children(connect):
    servers = connect(s=UNRULY)
    children = [(await use(servers, "spawn", detached=detached)).text for detached in (False, True)]
    await servers.close()
    await eventually(lambda: not any(map(alive, children)))
    with pytest.raises(ToolError, match="closed"):
        await use(servers, "echo")


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_the_sdks_own_server_over_the_network(connect, monkeypatch, kind, path):
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)  # MCPServer would set up the root logger
    server = MCPServer("adder")
    server.tool("add")(lambda a, b: int(a) + int(b))
    app = server.streamable_http_app() if kind == "http" else server.sse_app()
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        servers = connect(s={"type": kind, "url": f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"})
        serving = asyncio.ensure_future(web.serve([listener]))
        try:
            assert (await use(servers, "add", a="2", b="3")).text == "5"
        finally:
            await servers.close()
            web.should_exit = True
            await serving


@pytest.mark.skipif(
    not shutil.which("mcp-server-everything") and os.environ.get("CI") != "true",
    reason="needs npm's @modelcontextprotocol/server-everything on PATH",
)
async def test_the_reference_server(connect):
    servers = connect(s={"command": "mcp-server-everything"})
    assert await servers.tools(), servers.states()
    assert (await use(servers, "echo", message="héllo")).text == "Echo: héllo"
    assert "5" in (await use(servers, "get-sum", a=2, b=3)).text
    assert (await use(servers, "get-tiny-image")).images[0]["source"]["media_type"] == "image/png"
    assert "demo://" in (await use(servers, "get-resource-links", count=1)).text
    assert (await use(servers, "get-sum", a="x")).outcome == "error"
