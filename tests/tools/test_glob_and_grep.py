import asyncio
import json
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
from tests.tools.file_calls import hits, previewed, use, workspace_of
from tui_agent.engine.tool import Call, ToolError
from tui_agent.tools import glob as glob_module
from tui_agent.tools.files import listing, search
from tui_agent.tools.files.listing import list_files
from tui_agent.tools.glob import Glob
from tui_agent.tools.grep import Grep
from tui_agent.tools.read_file import ReadFile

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
    assert hits(await use(Glob(workspace_of(tree)), **arguments)) == found.split()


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
        ({"pattern": "*", "path": "absent"}, "does not exist.* Omit `path`"),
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
    assert hits(result) == [f"{name}:1:needle" for name in found.split()]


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
        f"-:2:hit 1\na:b\\x0ac:1:hit 2\nbom:1:hit 4\nlatin:1:hit 5 \ufffd 5\nlong:1:hit {'é' * 296}…\nwide:2:HIT 7"
        "\n[Binary files that match: binary]"
    )
    assert result.summary == "6 matches"


async def test_grep_stops_at_its_limit_and_spans_batches(project, grep, monkeypatch):
    monkeypatch.setattr(search, "_ARGUMENT_BYTES", 1)
    fill(project, {"a": "hit\n" * 150, "b": "hit\n" * 100_000})
    result = await use(grep, pattern="hit")
    assert result.summary == "over 200 matches" and "b:50:hit\n[Only the first 200" in result.text


async def test_grep_skips_huge_lines_and_names_only_visible_text_files(project, grep, monkeypatch):
    monkeypatch.setattr(search, "MAX_LINE_BYTES", 1000)
    huge = "hit\n" + "x" * 2001
    fill(project, {"big": "no\n" * 999 + "hit", "huge": huge, ".env": huge, "binary": bytes(3000)})
    first, note = hits(await use(grep, pattern="hit"))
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
    monkeypatch.setattr(search, "MAX_SECONDS", 0.2)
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


async def test_tracked_files_are_searched_though_ignored_and_the_rest_is_counted(project):
    grep = Grep(workspace_of(project))
    names = ["app.py", "dist/kept.js", "dist/built.js", "local.ini", "notes.ini", ".env", "__pycache__/a.pyc"]
    fill(project, {**dict.fromkeys(names, "KEY"), ".gitignore": "dist/\n*.ini\n__pycache__\n"})
    subprocess.run("git init -q && git add -f dist/kept.js local.ini .env", shell=True, cwd=project, check=True)
    *found, note = (await use(grep, pattern="KEY")).text.split("\n")
    assert found == ["app.py:1:KEY", "dist/kept.js:1:KEY", "local.ini:1:KEY"]
    assert "2 git-ignored paths (dist/built.js, notes.ini)" in note and "1 secret" in note and ".env" not in note
    assert (await use(grep, pattern="KEY=guess")).text == f"No matches.\n{note}"


async def test_a_long_line_is_cut_around_its_match(project, grep):
    fill(project, {"min.js": "é" * 1_000_000 + "needle" + "b" * 1000, "end": "a" * 400 + "needle"})
    end, middle = (await use(grep, pattern="needle")).text.split("\n")
    assert (end, middle) == (f"end:1:…{'a' * 294}needle", f"min.js:1:…{'é' * 100}needle{'b' * 194}…")


async def test_case_context_and_the_shorter_outputs(project, grep):
    fill(project, {"a": "1\nHit\n3\n4\n5\nhit\nhit\n8\n9\n", "b": "hit\n"})
    result = await use(grep, pattern="hit", ignore_case=True, context=1)
    assert result.text == "a-1-1\na:2:Hit\na-3-3\n--\na-5-5\na:6:hit\na:7:hit\na-8-8\n--\nb:1:hit"
    assert result.summary == "4 matches"
    assert (await use(grep, pattern="Hit", **{"-A": 1})).text == "a:2:Hit\na-3-3"
    assert (await use(grep, pattern="hit", output_mode="files_with_matches")).text == "a\nb"
    assert (await use(grep, pattern="hit", output_mode="count")).text == "a:2\nb:1"


async def test_a_notebook_is_searched_as_it_is_read(project, grep):
    cell = {"cell_type": "code", "source": ["a = 1\n", 'print("hit")'], "metadata": {"hit": 1}}
    fill(project, {"in/n.ipynb": json.dumps({"cells": [cell]}, indent=1), "broken.ipynb": '("hit")'})
    assert (await use(grep, pattern=r'"hit"')).text == 'broken.ipynb:1:("hit")\nin/n.ipynb:3:print("hit")'


async def test_brackets_in_a_glob_may_be_a_name(project, grep):
    fill(project, {"app/posts/[id]/page.tsx": "hit", "app/[...slug]/page.tsx": "hit"})
    assert (await use(Glob(grep.workspace), pattern="**/[id]/page.tsx")).text == "app/posts/[id]/page.tsx"
    assert (await use(grep, pattern="hit", glob="**/[...slug]/*")).text == "app/[...slug]/page.tsx:1:hit"


async def test_every_name_that_is_given_can_be_read(project):
    names = [os.fsdecode(b"caf\xe9/m\xfcll.txt"), "two\nlines", "~root", r"real\xe9", "日本語"]
    fill(project, {name: f"file {number}" for number, name in enumerate(names)})
    workspace = workspace_of(project)
    given = (await use(Glob(workspace), pattern="**/*")).text.split("\n")
    assert sorted([(await use(ReadFile(workspace), path=name)).text for name in given]) == [
        f"1\tfile {number}" for number in range(5)
    ]


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        ("shots/9.41 AM.png", "shots/9.41\u202fAM.png (its name has U+202F)"),
        ("Shots/9.41\u202fAM.png", "shots/9.41\u202fAM.png"),
        ("setings.py", "settings.py"),
        (".envv", "with glob"),
    ],
)
async def test_a_near_name_is_offered_unless_it_is_secret(project, asked, offered):
    fill(project, {"shots/9.41\u202fAM.png": "", "settings.py": "", ".env": ""})
    with pytest.raises(ToolError) as refusal:
        await use(ReadFile(workspace_of(project)), path=asked)
    assert offered in str(refusal.value)
