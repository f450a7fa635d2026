"""The part of E2B's HTTP API that its SDK uses for us, on loopback, running commands on this machine."""

import base64
import json
import os
import secrets
import struct
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

API_KEY = "e2b_dummy"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, payload=b""):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, status, message):
        self.answer(status, {"code": status, "message": message})

    def body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        data = b""
        while True:
            size = int(self.rfile.readline(), 16)
            data += self.rfile.read(size + 2)[:-2]
            if not size:
                return data

    def route(self):
        url, body = urlsplit(self.path), self.body()
        if "sandboxes" in url.path:
            return self.control(url.path.removeprefix("/v2").split("/")[2:], body)
        name = self.headers["e2b-sandbox-id"]
        if name not in self.server.live:
            return self.refuse(502, "The sandbox was not found")
        if self.headers["x-access-token"] != f"token-{name}":
            return self.refuse(401, "Wrong access token")
        if url.path == "/files":
            return self.file(self.server.home / parse_qs(url.query)["path"][0], body)
        if url.path == "/process.Process/Start":
            return self.process(json.loads(body[5:])["process"])
        return self.answer(204) if url.path == "/health" else self.refuse(404, "Not found")

    do_GET = do_POST = do_DELETE = route

    def control(self, parts, body):
        if self.headers["x-api-key"] != API_KEY:
            return self.refuse(401, "Invalid API key")
        if self.server.refusals:
            return self.answer(*self.server.refusals.pop(0))
        name = parts[0] if parts else secrets.token_hex(6)
        if not parts:
            self.server.live[name] = json.loads(body)
        elif name not in self.server.live:
            return self.refuse(404, "No such sandbox")
        elif self.command == "DELETE":
            del self.server.live[name]
            return self.answer(204)
        elif parts[1] == "timeout":
            self.server.renewals += 1
            return self.answer(204)
        description = {"templateID": "base", "sandboxID": name, "clientID": "client", "envdVersion": "0.6.4"}
        return self.answer(200 if parts else 201, {**description, "envdAccessToken": f"token-{name}"})

    def file(self, path, body):
        if self.command == "GET":
            return self.answer(200, path.read_bytes()) if path.is_file() else self.refuse(404, f"No file {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body)
        return self.answer(200, [{"name": path.name, "type": "file", "path": str(path)}])

    def process(self, config):
        self.send_response(200)
        self.send_header("content-type", "application/connect+json")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            child = subprocess.Popen(
                [config["cmd"], *(word for word in config["args"] if word != "-l")],  # not this machine's profile
                env={**self.server.env, **config.get("envs", {})},
                cwd=self.server.home,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            self.envelope({"event": {"start": {"pid": child.pid}}})
            code = child.wait()
            for name, file in (("stdout", stdout), ("stderr", stderr)):
                if data := os.pread(file.fileno(), 1 << 26, 0):
                    self.envelope({"event": {"data": {name: base64.b64encode(data).decode()}}})
        self.envelope({"event": {"end": {"exitCode": code, "exited": True}}})
        self.envelope({}, flags=2)
        self.wfile.write(b"0\r\n\r\n")

    def envelope(self, message, flags=0):
        text = json.dumps(message).encode()
        data = struct.pack(">BI", flags, len(text)) + text
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class E2BStandIn(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, env):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.env, self.home = env, Path(env["HOME"])
        self.live = {}  # sandbox id -> the request that made it
        self.renewals = 0
        self.refusals = []
        url = f"http://127.0.0.1:{self.server_port}"
        self.client_env = {
            "E2B_API_KEY": API_KEY,
            "E2B_API_URL": url,
            "E2B_SANDBOX_URL": url,
            "E2B_DOMAIN": "localhost",
            "E2B_HTTP_VERSION": "1.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        pass  # the SDK hangs up on a command that it gives up

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
