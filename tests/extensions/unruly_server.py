"""A stdio MCP server that misbehaves on request. It speaks the protocol by hand, so that it starts at once."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
NAMES = ["echo", "env", "image", "fail", "hang", "die", "noise", "flood", "spawn", "a.b", "a b", "x" * 100]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES] + [
    {"name": "either", "inputSchema": {"type": "object", "anyOf": [{"properties": {"id": {"type": "string"}}}]}},
    {"name": "refused", "inputSchema": {"type": "object", "properties": {"$filter": {}}}},
]


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def call(name, arguments):
    if name == "env":
        return text(json.dumps({"argv": sys.argv[1:], "cwd": os.getcwd(), **os.environ}))
    if name == "image":
        return {"content": [{"type": "image", "mimeType": "image/jpeg", "data": data} for data in (PNG, "AAAA")]}
    if name == "data":
        return text("One row") | {"structuredContent": {"rows": ["<structured>"]}}
    if name == "fail":
        return text("no such row") | {"isError": True}
    if name == "hang":
        Path("hanging").touch()
        return None
    if name == "die":
        sys.exit("out of cheese")
    if name == "noise":
        print('\x1b[2Jbanner\n{"jsonrpc": 7}\n{"jsonrpc": "2.0", "method": "notifications/message"}')
        sys.stderr.write("chatter\n" * 150_000)
        return text("y" * 200_000)
    while name == "flood":
        sys.stdout.write("x" * 65_536)
    if name == "spawn":
        return text(subprocess.Popen(["sleep", "60"], start_new_session=arguments["detached"]).pid)
    return text(f"{name} {arguments}")


def answer(method, params):
    if method == "initialize":
        identity = {"name": "unruly", "version": "1"}
        about = {"capabilities": {"tools": {}}, "serverInfo": identity, "instructions": "<server-instructions>"}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list" and os.environ.get("TOOLS"):
        return {"tools": json.loads(Path(os.environ["TOOLS"]).read_text())}
    if method == "tools/list":
        return {"tools": TOOLS[3:]} if params.get("cursor") else {"tools": TOOLS[:3], "nextCursor": "more"}
    return call(params["name"], params.get("arguments"))


if __name__ == "__main__":
    if "silent" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path(f"pid-{os.getpid()}").touch()
    if "silent" in sys.argv:
        time.sleep(60)
    for request in map(json.loads, sys.stdin):
        reply = {"jsonrpc": "2.0", "id": request.get("id")}
        if request["method"] == "notifications/cancelled":
            Path("cancelled").touch()
        elif request["method"] in ("initialize", "tools/list", "tools/call"):
            if result := answer(request["method"], request.get("params") or {}):
                print(json.dumps(reply | {"result": result}), flush=True)
        elif request["method"] == "server/discover":
            sys.exit("old servers die of this")
        elif "id" in request:
            print(json.dumps(reply | {"error": {"code": -32601, "message": "unknown"}}), flush=True)
