"""A job that release 0.1.0 started on a remote keeps that release's code there. The sample was recorded from it."""

import shutil
from pathlib import Path

from tests.jobs.repositories import contents, write
from tui_agent.cli.job import main
from tui_agent.jobs import records

SAMPLE = Path(__file__).parents[1] / "samples/jobs/v1-remote"
JOB = "job_e391d8"
TREE = "b7972adc7ad3f22f852075cc2285560a9a7ccf76"


def test_a_remote_job_of_the_first_release_is_collected_and_applied(sshd, remote_env, project, capsys):
    write(project, {"price.py": "TAX = 0.19\n"})
    stored = (SAMPLE / "job.json").read_text()
    moved = stored.replace("/home/user/shop", str(project)).replace("/home/builder", remote_env["HOME"])
    write(records.jobs_dir(), {f"{JOB}/job.json": moved})
    record = records.load(JOB)
    folder, python = Path(record.host_folder), Path(record.python)
    shutil.copytree(SAMPLE / "remote", folder)
    # In place of that release's code: it takes the one command line that the release did, and gives the same archive.
    check = f'[ "$*" = "-P -m tui_agent.jobs.workspace collect {folder} {TREE}" ]'
    write(python.parent, {python.name: f"#!/bin/sh\n{check} && cp {SAMPLE}/collected.zip {folder}/changes.zip\n"})
    python.chmod(0o700)

    for action in ("wait", "logs", "diff", "apply"):
        assert main([action, JOB]) == 0
    printed = capsys.readouterr().out
    assert "All done." in printed and "+TAX = 0.21" in printed
    assert contents(project) == {"price.py": b"TAX = 0.21\n"} and not folder.exists()
    assert '"far_folder": ""' in (record.folder / "job.json").read_text()
