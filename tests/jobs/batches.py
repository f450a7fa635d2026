"""Runs `tui-agent batch` against a model that does what each prompt says."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.launching import KEY, PROGRAM, environment
from tests.support.model import Reply, call, text


def prompt(*calls):
    """The scripted model makes the calls that its prompt lists."""
    return f"-do <calls>{json.dumps(calls)}</calls>"


def bash(command):
    return prompt(["bash", {"command": command}])


def obey(request):
    if request.results():
        return Reply([text("All done.")])
    asked = "".join(block.get("text", "") for block in request.blocks())
    calls = json.loads(asked.partition("<calls>")[2].partition("</calls>")[0])
    return Reply([call(name, **arguments) for name, arguments in calls])


class Batch:
    def __init__(self, project, folder, model, url=None, **variables):
        self.model, self.file, self.out, self.temp = model, folder / "jobs.jsonl", folder / "out", folder / "temp"
        self.temp.mkdir(exist_ok=True)
        self.options = {"cwd": project, "env": environment(url or model.url, TMPDIR=str(self.temp), **variables)}

    def write(self, *lines):
        self.file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def command(self, *arguments):
        return [*PROGRAM, *map(str, arguments)]

    def start(self, *flags):
        argv = self.command(
            "batch", "run", self.file, "--out", self.out, "--permission-mode", "bypassPermissions", *flags
        )
        return subprocess.Popen(argv, **self.options, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *flags, status=0):
        process = self.start(*flags)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def results(self):
        path = self.out / "results.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def traces(self):
        """Copies that were left, and files that hold the key."""
        places = (self.out, self.temp, Path(os.environ["HOME"]))
        files = (path for place in places for path in place.rglob("*") if path.is_file())
        return [*self.temp.glob("tui-agent-attempt-*"), *(path for path in files if KEY.encode() in path.read_bytes())]
