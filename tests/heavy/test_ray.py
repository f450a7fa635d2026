"""Batches on real Ray."""

import signal

import psutil
import pytest

from tests.heavy.cluster import HEAD, Cluster
from tests.jobs.batches import Batch, bash, obey
from tests.jobs.repositories import commit, git, write
from tests.support.launching import KEY
from tests.support.model import Model
from tests.support.terminal import until
from tui_agent.jobs.batch.spending import Ledger

pytestmark = pytest.mark.timeout(400)
SLEEP = "sleep 987"


def sleepers():
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == SLEEP.split()]


@pytest.fixture
def repository(project):
    git(project, "init", "-q")
    commit(project, {"cart.py": "one\n"})
    write(project, {".env": "DATABASE_PASSWORD=hunter2hunter2\n"})
    return project


def test_a_ray_of_its_own(repository, tmp_path):
    with Model(*[obey] * 20) as model:
        batch = Batch(repository, tmp_path, model, RAY_TMPDIR="/tmp")
        batch.write(*[{"prompt": bash("echo two >> cart.py"), "check": "grep two cart.py && ! ls .env && env"}] * 3)
        write(repository, {"pyarrow.py": "raise SystemExit('Ray imports from the project')"})
        batch.run("--on", "ray")
    assert [each["passed"] for each in batch.results()] == [True] * 3 and batch.traces() == []
    assert not [
        each
        for each in psutil.process_iter(["name", "status"])
        if each.info["name"] == "raylet" and each.info["status"] != "zombie"
    ]


def test_a_wrong_port_is_named_at_once(repository, tmp_path):
    with Model() as model:
        batch = Batch(repository, tmp_path, model, RAY_ADDRESS="127.0.0.1:6380")
        batch.write({"prompt": bash("true")})
        (line,) = [line for line in batch.run("--on", "ray", status=2).stderr.splitlines() if "6380" in line]
    assert "Cannot join Ray at 127.0.0.1:6380" in line and "refused" in line


def test_a_cluster_through_interruptions_and_the_loss_of_a_node(repository, tmp_path):
    with Cluster(tmp_path) as cluster, Model(*[obey] * 200, address=HEAD) as model:
        batch = Batch(repository, tmp_path, model, f"http://{HEAD}:{model.server_port}", **cluster.env)
        batch.write(*[{"prompt": bash(f"setsid {SLEEP} & {SLEEP}")}] * 4)
        for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
            driver = batch.start("--on", "ray")
            until(lambda: len(sleepers()) == 8, "four attempts", 150)
            assert cluster.holding(KEY) == []
            driver.send_signal(number)
            output = driver.communicate(timeout=60)
            assert driver.returncode == status, output
            assert len(Ledger(batch.out).dollars) == 4, output
            until(lambda: not sleepers(), "their processes to end", 30 if status < 0 else 0)
        until(lambda: not list(cluster.folder.glob("*/tui-agent-attempt-*")), "their copies to go")

        lines = [{"prompt": bash("echo $NODE_NAME > where"), "check": f"cat where; ! test -e {repository}"}] * 16
        batch.write(*lines)
        driver = batch.start("--on", "ray")
        until(lambda: any("node" in path.read_text() for path in batch.out.glob("*/1/check.log")), "the node", 150)
        until(lambda: list(cluster.folder.glob("node/tui-agent-attempt-*")), "another attempt there")
        cluster.kill_node()
        output = driver.communicate(timeout=200)
        assert driver.returncode == 0, output
        assert sorted(int(each["id"]) for each in batch.results()) == list(range(1, 17))
        assert cluster.holding(KEY) == [] and batch.traces() == []
