"""Scripted jobs on a cluster of two nodes: `tests/heavy/isolated python -m tests.heavy.benchmark`."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.heavy import conftest  # noqa: F401
from tests.heavy.cluster import CLIENT_PORT, HEAD, Cluster
from tests.jobs.batches import Batch, bash, obey
from tests.jobs.repositories import commit, git
from tests.support.model import Model


def measure(folder, jobs, *flags, cluster=None, kill_at=None):
    (project := (folder := Path(tempfile.mkdtemp(dir=folder))) / "project").mkdir()
    git(project, "init", "-q")
    commit(project, {f"src/module{number}.py": f"value = {number}\n" * 50 for number in range(100)})
    with Model(*[obey] * 3 * jobs, address=HEAD if cluster else "127.0.0.1") as model:
        batch = Batch(
            project,
            folder,
            model,
            f"http://{':'.join(map(str, model.server_address))}",
            **cluster.env if cluster else {},
        )
        batch.write(
            *({"prompt": bash(f"echo {number} > made"), "check": f"grep -x {number} made"} for number in range(jobs))
        )
        began, peak, driver = time.monotonic(), 0, batch.start(*flags)
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, psutil.Process(driver.pid).memory_info().rss)
            if kill_at and len(batch.results()) >= kill_at:
                cluster.kill_node()
                kill_at = None
            time.sleep(0.2)
        seconds, results = time.monotonic() - began, batch.results()
    if driver.returncode or sorted(int(each["id"]) for each in results) != list(range(1, jobs + 1)):
        raise SystemExit(f"Results are lost, doubled or failed: {driver.communicate()}")
    own = statistics.median(each["seconds"] for each in results)
    return (
        f"{seconds / jobs:.2f} s a job ({own:.2f} s in its process), driver {peak / 1e6:.0f} MB, {len(results)} results"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("20 here, one at a time:", measure(folder, 20, "--parallel", "1"), flush=True)
        with Cluster(folder, client_server=True) as cluster:
            measure(folder, 4, "--on", f"ray://{HEAD}:{CLIENT_PORT}", cluster=cluster)  # each node installs once
            print(
                "20 on Ray, one at a time:",
                measure(folder, 20, "--on", "ray", "--parallel", "1", cluster=cluster),
                flush=True,
            )
            print("20 on Ray:", measure(folder, 20, "--on", "ray", cluster=cluster), flush=True)
            print(
                "200 on Ray, a node killed at 100:", measure(folder, 200, "--on", "ray", cluster=cluster, kill_at=100)
            )


if __name__ == "__main__":
    main()
