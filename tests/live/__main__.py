"""Prepares SmolLM3-3B, serves it with llama.cpp, and drives the app through real work with it."""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.live import formats, scene, tasks
from tests.live.prepare import CACHE, SERVER, STOCK_TEMPLATE, WEIGHTS, prepare
from tests.support.launching import environment
from tests.support.terminal import until

_PATIENCE = 1200  # seconds; on two cores the first request takes minutes
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# The server learns how calls look from how the template prints earlier ones, which the stock template does not.
_END_OF_REPLY = '{{- content.lstrip("\\n") + "<|im_end|>\\n" -}}'
_WITH_CALLS = """{{- content.lstrip("\\n") -}}
{%- for call in message.tool_calls or [] -%}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
{{- call.function.arguments | tojson -}}
{{- '}\\n</tool_call>' -}}
{%- endfor -%}
{{- "<|im_end|>\\n" -}}"""


@contextlib.contextmanager
def served():
    before, found, after = STOCK_TEMPLATE.read_text().partition(_END_OF_REPLY)
    assert found, f"The model's template has changed. Adapt _WITH_CALLS to {STOCK_TEMPLATE}."
    (template := CACHE / "template_with_calls.jinja").write_text(before + _WITH_CALLS + after)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    options = f"--port {port} -c 16384 -np 1 -t {os.cpu_count()} --jinja --reasoning off --temp 0".split()
    command = [SERVER, "-m", WEIGHTS, "--chat-template-file", template, *options]

    def ready():
        assert server.poll() is None, f"The server ended. See {log.name}."
        with contextlib.suppress(OSError), _DIRECT.open(f"{url}/health"):
            return True

    with (CACHE / "server.log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            until(ready, "the server", 300)
            yield url
        finally:
            server.terminate()


class _Relay(BaseHTTPRequestHandler):
    """Passes requests on, and keeps the streamed replies."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))) or None
        request = urllib.request.Request(self.server.target + self.path, body, {"content-type": "application/json"})
        try:
            response = _DIRECT.open(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        kept = bytearray()
        if body and json.loads(body).get("tools"):
            self.server.replies.append(kept)
        with response, contextlib.suppress(OSError):  # the app hangs up to cancel
            self.send_response(response.status)
            self.send_header("content-type", response.headers["content-type"])
            self.end_headers()
            for line in response:
                self.wfile.write(line)
                kept += line

    do_POST = do_GET


def fresh_folders():
    shutil.rmtree(work := CACHE / "work", ignore_errors=True)  # one path, so that the server's prompt cache holds
    for name in ("home", "project"):
        (work / name).mkdir(parents=True)
    return work


@contextlib.contextmanager
def relayed(url):
    """Gives another address for the server, and the list that its replies go to."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.target, relay.replies = url, []
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_port}", relay.replies
        finally:
            relay.shutdown()


def run(url, api=None):
    """The app's scene, or the headless one for a format. Returns the server's replies."""
    work = fresh_folders()
    with relayed(url) as (address, replies):
        if api:
            formats.play(api, address, work / "project", work / "home")
        else:
            env = environment(address, HOME=str(work / "home"), MODEL_ID="SmolLM3-3B")
            print(scene.play(work / "project", env, _PATIENCE))
    return replies


def record(replies, name):
    shutil.rmtree(folder := Path(__file__).parents[1] / name, ignore_errors=True)
    folder.mkdir()
    for number, reply in enumerate(replies, 1):
        (folder / f"{number:02}.sse").write_bytes(reply.replace(os.fsencode(CACHE), b"/cache"))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.live", description=__doc__)
    parser.add_argument("--record", action="store_true", help="save the replies for the test that replays them")
    parser.add_argument("--tasks", action="store_true", help="score the model on ten small tasks, headless")
    parser.add_argument("--formats", action="store_true", help="have it call a tool over each wire format, headless")
    parser.add_argument("--serve", action="store_true", help="only serve the model, until Ctrl-C")
    parser.add_argument("--url", help="use the server that --serve started")
    options = parser.parse_args()
    prepare()
    with contextlib.nullcontext(options.url) if options.url else served() as url:
        if options.serve:
            print(f"Serving at {url}", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
            return
        if options.tasks:
            work = fresh_folders()
            env = environment(url, HOME=str(work / "home"), MODEL_ID="SmolLM3-3B")
            tasks.score(work / "project", env, CACHE / "trajectories")
            return
        for api in formats.APIS if options.formats else [None]:
            began = time.monotonic()
            replies = run(url, api)
            print(
                f"Passed {api or 'the scene'}: {len(replies)} replies in {time.monotonic() - began:.0f} s.", flush=True
            )
            if options.record:
                record(replies, formats.RECORDING.format(api) if api else scene.RECORDING)


if __name__ == "__main__":
    main()
