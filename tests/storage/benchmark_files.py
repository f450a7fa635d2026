"""WorkTimes checkpoints and searches on made-up projects: `python tests/storage/benchmark_files.py`."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from tui_agent.engine.tool import Call
from tui_agent.protocol.values import Span
from tui_agent.storage.checkpoints import GitCheckpoints
from tui_agent.tools.files.listing import list_files
from tui_agent.tools.files.workspace import Workspace
from tui_agent.tools.grep import Grep


async def timed(label, work, rounds=1):
    """Prints the median time, and the longest that the event loop had to wait."""
    times, stalls = [], [0.0]
    for _ in range(rounds):
        start = time.perf_counter()
        task = asyncio.ensure_future(work())
        while not task.done():
            tick = time.perf_counter()
            await asyncio.wait([task], timeout=0.005)
            stalls.append(time.perf_counter() - tick - 0.005)
        times.append(time.perf_counter() - start)
    print(f"  {label:32}{statistics.median(times) * 1000:9.1f} ms   longest stall {max(stalls) * 1000:.0f} ms")
    return task.result()


async def measure(project, count):
    for number in range(count):
        folder = project / f"package{number // 2500}" / f"module{number // 25}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n" * 100)
    (project / ".gitignore").write_text("".join(f"*.ext{number}\nbuild{number}/\n" for number in range(50)))
    await asyncio.sleep(0.1)  # a file written this instant is always read again
    print(f"{count:,} files")
    await timed("list_files", lambda: list_files(project), 3)
    grep = Grep(Workspace(project, lambda path: False))
    await timed("grep, no match", lambda: grep.run(Call("id", "grep", {"pattern": "absent"})), 3)
    if count > 50_000:
        return

    async def first_snapshot():
        os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(dir=project.parent)
        checkpoints = GitCheckpoints(project)
        await checkpoints.snapshot()
        return checkpoints

    checkpoints = await timed("first snapshot ever", first_snapshot, 9 if count < 1000 else 1)
    before = await timed("snapshot, unchanged", checkpoints.snapshot, 5)
    await timed("first snapshot of a new session", GitCheckpoints(project).snapshot)
    (folder / "new.py").write_text("new")
    spans = [Span(before, await timed("snapshot, one file changed", checkpoints.snapshot))]
    plan = await timed("plan", lambda: checkpoints.plan(spans))

    async def revert():
        await checkpoints.restore((await checkpoints.prepare(plan, False))[0])

    await timed("revert", revert)


if __name__ == "__main__":
    for size in 20, 50_000, 100_000:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(measure(Path(scratch, "project").resolve(), size))
