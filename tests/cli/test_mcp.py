"""`tui-agent mcp`, and many tools in a run."""

import json
import sys

from tests.extensions import unruly_server
from tests.settings.files import write
from tests.support.model import call
from tests.support.sessions import does

SERVER = ("--", sys.executable, "-S", unruly_server.__file__)


def test_servers_are_added_listed_and_removed(cli, project):
    write(project / ".mcp.json", '{"mcpServers": {"off": {"type": "HTTP", "disabled": true}, "odd": {"type": "ws"}}}')
    for scope in ("local", "project", "user"):
        assert cli("mcp", "add", scope, "-s", scope, "-e", "TOKEN=t", *SERVER).status == 0
    assert "already" in cli("mcp", "add", "local", *SERVER).err and "odd" in (project / ".mcp.json").read_text()
    rows = json.loads(cli("mcp", "list", "--json").out)
    assert [(row["name"], row["status"]) for row in rows] == [
        (name, "connected") for name in ("user", "project", "local")
    ]
    assert [cli("mcp", "remove", name).status for name in ("local", "project", "user", "user")] == [0, 0, 0, 2]
    assert "no MCP servers" in cli("mcp", "list").out


def test_hundreds_of_tools_are_found_on_demand_and_ruled_by_their_own_names(cli, project):
    schema = {"properties": {"n": {"type": "integer", "description": "words " * 50}}}
    tools = [{"name": f"t{number}", "description": f"topic{number}", "inputSchema": schema} for number in range(520)]
    tools += [{"name": "bare"}, {"name": "bad", "inputSchema": {"properties": {"n": {"type": "int"}}}}, 7]
    cli("mcp", "add", "s", "-e", f"TOOLS={write(project / 'tools.json', json.dumps(tools))}", *SERVER)
    uses = [does(call("use_tool", name=f"mcp__s__{name}", arguments={"n": "1"})) for name in ("t519", "t0", "bare")]
    rules = ("--allowedTools", "mcp__s", "--disallowedTools", "mcp__s__t0")
    ran = cli("-p", "Go", *rules, replies=[does(call("find_tools", query="topic519")), *uses])
    found, used, denied, bare = (result["content"] for result in cli.server.requests[-1].results())
    assert "mcp__s__t519" in found and used == "t519 {'n': 1}" and "denied" in denied and bare.startswith("bare")
    assert "<server-instructions>" in str(cli.server.requests[0].body["system"])
    assert len(json.dumps(cli.server.requests[0].body)) < 15_000 and "2 tools left out: bad" in ran.err


def test_no_file_is_damaged_and_no_link_followed(cli, project, home):
    dotted = 'mcp.servers.a.command = "true"\npermissions.deny = ["write_file"]\n'
    config = write(home / ".config/tui-agent/config.toml", dotted)
    (project / ".mcp.json").symlink_to(outside := write(home / "other.json", "{}"))
    assert [cli("mcp", "add", "x", "-s", scope, "--", "true").status for scope in ("user", "project")] == [2, 2]
    assert (config.read_text(), outside.read_text()) == (dotted, "{}")
