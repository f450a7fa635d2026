import asyncio
import os
import shutil
import subprocess

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.storage.turns import fill
from tests.support.terminal import command_line
from tests.support.waiting import eventually
from tests.tools.file_calls import previewed, use, workspace_of
from tui_agent.engine.tool import Call, ToolError
from tui_agent.tools import glob as glob_module
from tui_agent.tools import grep as grep_module
from tui_agent.tools.files import listing
from tui_agent.tools.files.listing import list_files
from tui_agent.tools.glob import Glob
from tui_agent.tools.grep import Grep

BACKTRACKS = "(a+)+(?=b)"  # ripgrep has no look-ahead, so the fallback always gets it


@pytest.fixture
def tree(project, tmp_path):
    names = ["a.py", ".env", ".hidden", "x.log", "build/b.py", "src/c.py", "src/d.ts", "src/deep/e.py", "[id]/f.ts"]
    fill(project, {**dict.fromkeys(names, "needle\n"), ".gitignore": "*.log\nbuild/\n"})
    fill(tmp_path, {"outside/g.py": "needle\n"})
    (project / "out").symlink_to(tmp_path / "outside")
    (project / "out.py").symlink_to(tmp_path / "outside/g.py")
    (project / "secret.py").symlink_to(".env")
    os.mkfifo(project / "pipe.py")
    return project


@pytest.fixture(params=["ripgrep", "fallback"])
def grep(request, project, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    return Grep(workspace_of(project))


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.py"}, "a.py"),
        ({"pattern": "**/*.py"}, "a.py src/c.py src/deep/e.py"),
        ({"pattern": "./src/*.{py,ts}"}, "src/c.py src/d.ts"),
        ({"pattern": "**", "path": "src"}, "src/c.py src/d.ts src/deep/e.py"),
        ({"pattern": "../.*", "path": "src"}, ".gitignore .hidden"),
        ({"pattern": "*/deep/?.py"}, "src/deep/e.py"),
        ({"pattern": "[id]/*"}, "[id]/f.ts"),
        ({"pattern": "build/*"}, "build/b.py"),
    ],
)
async def test_glob(tree, arguments, found):
    assert (await use(Glob(workspace_of(tree)), **arguments)).text.split("\n") == found.split()


@pytest.mark.parametrize(
    ("pattern", "root"),
    [
        ("src/*", "project/src"),
        ("../outside/*", "outside"),
        ("out/*", "outside"),
        ("{src,../outside}/*", ""),
        ("%s/outside/**", "outside"),
    ],
)
async def test_glob_is_judged_on_all_that_it_can_reach(tree, pattern, root):
    tool, pattern = Glob(workspace_of(tree)), pattern.replace("%s", str(tree.parent))
    assert tool.action(Call("id", "glob", {"pattern": pattern})).target == str(tree.parent / root)
    assert (str(tree.parent / "outside/g.py") in (await use(tool, pattern=pattern)).text) == (pattern != "src/*")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pattern": "*/../../*"}, "before the wildcards"),
        ({"pattern": ""}, "pattern must have"),
        ({"pattern": "{a,b}" * 20}, "more than 256"),
        ({"pattern": "*", "path": "absent"}, "not a folder"),
    ],
)
async def test_a_bad_glob_is_explained(tree, arguments, message):
    with pytest.raises(ToolError, match=message):
        await use(Glob(workspace_of(tree)), **arguments)


async def test_a_glob_cannot_backtrack_for_long(project):
    fill(project, {"a/" * 30 + "a" * 200: ""})
    result = await use(Glob(workspace_of(project)), pattern="**/a/" * 20 + "*a" * 40 + "*b")
    assert result.summary == "no files"


async def test_a_cut_listing_says_so(tree, monkeypatch):
    monkeypatch.setattr(glob_module, "MAX_RESULTS", 2)
    assert "Only the first 2 files" in (await use(Glob(workspace_of(tree)), pattern="**")).text
    monkeypatch.setattr(listing, "MAX_FILES", 1)
    assert len(await list_files(tree)) == 1
    assert "too large" in (await use(Grep(workspace_of(tree)), pattern="needle")).text


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({}, ".hidden [id]/f.ts a.py src/c.py src/d.ts src/deep/e.py"),
        ({"glob": "*.{log,ts}"}, "[id]/f.ts src/d.ts"),
        ({"glob": "!*.py", "path": "src"}, "src/d.ts"),
        ({"glob": "src/*.py", "path": "src"}, "src/c.py"),
        ({"path": "x.log"}, "x.log"),
        ({"path": "build"}, "build/b.py"),
    ],
)
async def test_grep_skips_what_is_ignored_secret_or_behind_a_link(tree, grep, arguments, found):
    result = await use(grep, pattern="needle", **arguments)
    assert result.text.split("\n") == [f"{name}:1:needle" for name in found.split()]


async def test_both_searchers_read_odd_files_alike(project, grep):
    files = {
        "-": b"no\r\nhit 1\r\n",
        "a:b\nc": b"hit 2",
        "binary": b"hit 3\n\0",
        "bom": "hit 4\n".encode("utf-8-sig"),
        "latin": b"hit 5 \xe9 5\n",
        "long": ("hit " + "é" * 5000 + "6\n").encode(),
        "wide": "no\nHIT 7\n".encode("utf-16"),
    }
    fill(project, files)
    result = await use(grep, pattern=r"(?i)^hit (\d |é+|[[:digit:]]$)")
    assert result.text == (
        f"-:2:hit 1\na:b\nc:1:hit 2\nbom:1:hit 4\nlatin:1:hit 5 \ufffd 5\nlong:1:hit {'é' * 296}…\nwide:2:HIT 7"
    )
    assert result.summary == "6 matches"


async def test_grep_stops_at_its_limit_and_spans_batches(project, grep, monkeypatch):
    monkeypatch.setattr(grep_module, "_ARGUMENT_BYTES", 1)
    fill(project, {"a": "hit\n" * 150, "b": "hit\n" * 100_000})
    result = await use(grep, pattern="hit")
    assert result.summary == "over 200 matches" and "b:50:hit\n[Only the first 200" in result.text


async def test_grep_skips_huge_lines_and_names_only_visible_text_files(project, grep, monkeypatch):
    monkeypatch.setattr(grep_module, "MAX_LINE_BYTES", 1000)
    huge = "hit\n" + "x" * 2001
    fill(project, {"big": "no\n" * 999 + "hit", "huge": huge, ".env": huge, "binary": bytes(3000)})
    first, note = (await use(grep, pattern="hit")).text.split("\n")
    assert first == "big:1000:hit" and note.endswith(": huge]")


async def test_patterns_are_only_ever_patterns(project, grep):
    fill(project, {"f": "--files ab\n"})
    for pattern in "--files", "a(?=b)":
        assert (await use(grep, pattern=pattern)).summary == "1 match"
    assert (await use(grep, pattern="absent\0")).summary == "no matches"
    with pytest.raises(ToolError, match="not a valid regex"):
        await use(grep, pattern="call(")


async def test_grep_does_not_open_a_pipe(tree, grep):
    with pytest.raises(ToolError, match="neither a regular file nor a folder"):
        await use(grep, pattern="x", path="pipe.py")


async def test_a_runaway_regex_can_be_cancelled(project):
    fill(project, {"1": "ab\n", "2": "a" * 100})
    tool = Grep(workspace_of(project))
    seen = []
    tool.workspace.hidden = lambda path: bool(seen.append(path))
    call = await previewed(tool, pattern=BACKTRACKS)
    task = asyncio.ensure_future(tool.run(call))
    await eventually(lambda: seen)
    searchers = [child for child in psutil.Process().children() if BACKTRACKS in command_line(child)]
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert call.partial == "1:1:ab" and [child.is_running() for child in searchers] == [False]


async def test_a_runaway_regex_times_out(project, monkeypatch):
    monkeypatch.setattr(grep_module, "MAX_SECONDS", 0.2)
    fill(project, {"f": "a" * 100})
    assert (await use(Grep(workspace_of(project)), pattern=BACKTRACKS)).outcome == "timeout"


async def test_rules_come_from_above_up_to_the_repository_whose_programs_never_run(tmp_path):
    config = f"[core]\nfsmonitor = touch {tmp_path}/ran\n"
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    fill(tmp_path, {".gitignore": "a\n", "repo/.git/config": config, "repo/.git/info/exclude": "b\n"})
    fill(tmp_path / "repo", {".gitignore": "/sub/c\n", "sub/a": "", "sub/b": "", "sub/c": ""})
    assert await list_files(tmp_path / "repo/sub") == ["a"]
    assert await list_files(tmp_path / "repo") == [".gitignore", "sub/a"]
    assert not (tmp_path / "ran").exists()


parts = st.sampled_from(["a", "b", "*", "**", "*.x", "?", "[^a]", "[[:alpha:]]*", "\\#c", "d\\ ", "#c"])
rules = st.tuples(
    st.sampled_from(["", "!"]),
    st.sampled_from(["", "/"]),
    st.lists(parts, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "/", " ", "\r"]),
).map("".join)
ignore_files = st.lists(rules, max_size=4).map("\n".join)


@given(ignore_files, ignore_files)
async def test_gitignore_means_what_it_means_to_git(project, outer, inner):
    if not (project / ".git").exists():
        subprocess.run(["git", "init", "-q", project], check=True)
        folders = "", "a/", "a/a/", "a/a/a/", "e.x/"
        fill(project, {folder + name: "" for folder in folders for name in ("b", "c.x", "#c", "d ")})
    fill(project, {".gitignore": outer + "\n", "a/.gitignore": inner + "\n"})
    listed = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard"], cwd=project, text=True)
    assert await list_files(project) == sorted(listed.split("\0")[:-1])
