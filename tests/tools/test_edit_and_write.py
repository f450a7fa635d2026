import asyncio
import codecs
import errno
import os
import subprocess
import threading

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.waiting import eventually
from tests.tools.file_calls import previewed, use, workspace_of
from tui_agent.engine.tool import Action, Call, ToolError
from tui_agent.system import line_diff
from tui_agent.tools.edit_file import EditFile
from tui_agent.tools.files import diffs, disk
from tui_agent.tools.read_file import ReadFile
from tui_agent.tools.write_file import WriteFile


@pytest.fixture
def workspace(project):
    return workspace_of(project)


@pytest.fixture
def file(project):
    (project / "f").write_text("one\ntwo\n")
    return project / "f"


async def edit(workspace, old="two", new="2", path="f", **more):
    return await use(EditFile(workspace), path=path, old_text=old, new_text=new, **more)


async def test_an_edit_is_previewed_then_applied_and_remembered(workspace, file):
    told = []
    workspace.on_seen = lambda path, digest, whole: told.append((path, digest, threading.current_thread()))
    tool, call = EditFile(workspace), Call("id", "edit_file", {"path": "f", "old_text": "two", "new_text": "2\n3"})
    assert tool.action(call) == Action("edit_file", "write", str(file))
    diff = await tool.preview(call)
    assert diff == "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\n"
    assert (file.read_text(), told) == ("one\ntwo\n", [])
    result = await tool.run(call)
    assert (file.read_text(), result.summary, result.diff) == ("one\n2\n3\n", "+2 -1", diff)
    assert told == [(str(file), disk.digest(file.read_bytes()), threading.current_thread())]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\r\nb\r\r\n", "a\nb", "x\ny", b"x\r\r\ny\r\r\n"),
        (b"a\nb\r\nc\nd", "a\nb\nc\nd", "x\ny\nb\nc\nz", b"x\ny\nb\r\nc\nz"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\ta\x0c\n\x1cb", "b", "c", b"\ta\x0c\n\x1cc"),
        (codecs.BOM_UTF8 + b"a\n", "a", "é", codecs.BOM_UTF8 + "é\n".encode()),
        ("é é é a\n".encode() + b"\xff b\n", "a\n\ufffd b", "a\n\ufffd c", "é é é a\n".encode() + b"\xff c\n"),
        (b"text with a stray \0" + b"." * 50, "stray", "lone", b"text with a lone \0" + b"." * 50),
        (b"", "", "first", b"first"),
    ],
)
async def test_only_the_match_changes(workspace, file, before, old, new, after):
    file.write_bytes(before)
    await edit(workspace, old, new)
    assert file.read_bytes() == after


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        ("é é a".encode() + b"\xffb", "a\ufffdb", "x\ufffdy", "undecodable bytes"),
        (b"\0\1\2x", "x", "y", "binary"),
        (b"x", "x", "x", "the same"),
        (b"x", "", "y", "old_text is empty"),
        (b"aaa", "aa", "b", "matches 2 places"),
    ],
)
async def test_what_cannot_be_done_right_is_refused(workspace, file, before, old, new, message):
    file.write_bytes(before)
    with pytest.raises(ToolError, match=message):
        await edit(workspace, old, new)
    assert file.read_bytes() == before


lines = st.lists(st.tuples(st.text("ab \té中", max_size=4), st.sampled_from(["\n", "\r\n"])), max_size=8)


@given(lines, lines, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]), st.text("xy\n", max_size=6))
async def test_bytes_outside_the_match_never_change(project, head, tail, encoding, new):
    start, end = ("".join(text + ending for text, ending in part) for part in (head, tail))
    (project / "f").write_bytes(f"{start}OLD{end}".encode(encoding))
    await edit(workspace_of(project), "OLD", new)
    endings = {ending for _, ending in head + tail} or {"\n"}
    allowed = [(start + new.replace("\n", ending) + end).encode(encoding) for ending in endings]
    assert (project / "f").read_bytes() in allowed


@given(st.binary(max_size=20), st.binary(max_size=20))
async def test_an_ascii_edit_keeps_any_other_bytes(project, start, end):
    start, end = (part.replace(b"\0", b"") for part in (b"#" + start, end))
    (project / "f").write_bytes(start + b" OLD " + end)
    await edit(workspace_of(project), "OLD", "new")
    assert (project / "f").read_bytes() == start + b" new " + end


@given(st.text("ab\n", max_size=30), st.text("ab\n", min_size=1, max_size=3), st.text("ab\n", max_size=4))
async def test_replace_all_agrees_with_str_replace(project, text, old, new):
    text += old + "\n"
    assume(old != new)
    (project / "f").write_bytes(text.replace("\n", "\r\n").encode())
    await edit(workspace_of(project), old, new, replace_all=True)
    assert (project / "f").read_bytes() == text.replace(old, new).replace("\n", "\r\n").encode()


numbered_lines = st.lists(st.integers(0, 12)).map(lambda numbers: "\n".join(map(str, numbers)))


@given(numbered_lines, numbered_lines, st.sampled_from([4, line_diff.MAX_ALIGNED_PAIRS]))
def test_git_applies_every_diff(project, monkeypatch, before, after, pairs):
    assume(before != after)
    monkeypatch.setattr(line_diff, "MAX_ALIGNED_PAIRS", pairs)
    (project / "f").write_text(before)
    diff, _ = diffs.unified_diff("f", before, after)
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=project, check=True)
    assert (project / "f").read_text() == after


async def test_scattered_changes_in_a_long_file_give_a_short_diff(workspace, file):
    file.write_text("".join(f"line {number}{' old' * (number % 100 == 0)}\n" for number in range(20_000)))
    assert (await edit(workspace, " old", "\nnew", replace_all=True)).summary == "+400 -200"
    workspace.seen.clear()
    file.write_text(("same\n" * 1000 + "old\n") * 3)
    assert (await edit(workspace, "old", "new", replace_all=True)).summary == "+3 -3"


@pytest.mark.parametrize(
    ("old", "shown"),
    [
        ("return  total\n", "Only white space differs"),
        ("def add_up(values):\n\ttotal = 1", "42\t\ttotal = sum(values)"),
        ("def addup(value):", "41\tdef add_up(values):"),
        ("café", "Unicode form"),
        ("total", "43\t\treturn total"),
    ],
)
async def test_a_failed_match_quotes_the_file_only_in_the_excerpt(workspace, file, old, shown):
    file.write_text("pass\n" * 40 + "def add_up(values):\n\ttotal = sum(values)\n\treturn total\n# cafe\u0301\n")
    with pytest.raises(ToolError) as refusal:
        await edit(workspace, old)
    assert shown in refusal.value.excerpt and "total" not in str(refusal.value)


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o444])
async def test_links_and_modes_survive(workspace, project, file, mode):
    file.chmod(mode)
    (project / "link").symlink_to("f")
    assert EditFile(workspace).action(Call("id", "edit_file", {"path": "link"})).target == str(file)
    result = await edit(workspace, path="link")
    assert (project / "link").is_symlink() and file.read_text() == "one\n2\n"
    assert file.stat().st_mode & 0o777 == mode
    assert ("read-only" in result.text) == (mode == 0o444)


async def test_hard_links_survive(workspace, project, file):
    os.link(file, project / "twin")
    await edit(workspace)
    assert (project / "twin").read_text() == "one\n2\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
async def test_the_owner_survives(workspace, file):
    os.chown(file, 1234, 5678)
    await edit(workspace)
    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 5678)


async def test_a_file_saved_since_it_was_read_must_be_read_again(workspace, file):
    await use(ReadFile(workspace), path="f")
    file.write_text("mine\ntwo\n")
    for attempt in edit(workspace, "one"), edit(workspace, "  two "), use(WriteFile(workspace), path="f", content="x"):
        with pytest.raises(ToolError, match="Read it again"):
            await attempt
    await use(ReadFile(workspace), path="f")
    await edit(workspace)
    await edit(workspace, "2", "3")
    assert file.read_text() == "mine\n3\n"


@pytest.mark.parametrize("name", ["f", "absent"])
async def test_a_file_saved_while_the_card_waits_is_kept(workspace, project, file, name):
    await use(ReadFile(workspace), path="f")
    tool = WriteFile(workspace)
    call = await previewed(tool, path=name, content="x")
    (project / name).write_text("mine")
    with pytest.raises(ToolError, match="Read it again"):
        await tool.run(call)
    assert (project / name).read_text() == "mine"


async def test_a_link_moved_while_the_card_waits_is_not_followed(workspace, project, file):
    other, tool = project / "other", WriteFile(workspace)
    other.write_bytes(file.read_bytes())
    await use(ReadFile(workspace), path="f")
    call = await previewed(tool, path="f", content="x")
    file.unlink()
    file.symlink_to(other)
    with pytest.raises(ToolError, match="leads somewhere else"):
        await tool.run(call)
    assert other.read_text() == "one\ntwo\n"


async def test_a_file_saved_during_the_write_is_kept(workspace, file, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: file.write_text("mine"))
    with pytest.raises(ToolError, match="Read it again"):
        await edit(workspace)
    assert file.read_text() == "mine"


async def test_a_cancelled_write_leaves_nothing(workspace, project, monkeypatch):
    writing, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (writing.set(), go_on.wait(20)))
    task = asyncio.ensure_future(use(WriteFile(workspace), path="new/f", content="x"))
    await eventually(writing.is_set)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    go_on.set()
    assert (os.listdir(project), workspace.seen) == ([], {})


async def test_a_full_disk_leaves_the_file_whole(workspace, project, file, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space left"):
        await edit(workspace)
    assert (os.listdir(project), file.read_text()) == (["f"], "one\ntwo\n")


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (None, "a\r\nb\ud83d", "a\r\nb\ufffd".encode()),
        (None, "", b""),
        (b"a\r\nb\r\n", "x\ny\nz\n", b"x\r\ny\r\nz\r\n"),
        (b"a\n", "x\r\n", b"x\r\n"),
        (codecs.BOM_UTF8 + b"a", "\ufeffb", codecs.BOM_UTF8 + b"b"),
        (b"\0\1\2", "text", b"text"),
    ],
)
async def test_write_file(workspace, project, before, content, after):
    path = project / "deep/er/f"
    if before:
        path.parent.mkdir(parents=True)
        path.write_bytes(before)
        await use(ReadFile(workspace), path="deep/er/f")
    await use(WriteFile(workspace), path="deep/er/f", content=content)
    assert path.read_bytes() == after


@pytest.mark.parametrize("path", ["", ".", "new/", "f/below", "pipe", "loop", "a\0b", "x" * 300, "huge"])
async def test_a_path_that_is_no_place_for_a_file_is_refused(workspace, project, file, path):
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to("loop")
    (project / "huge").touch()
    os.truncate(project / "huge", disk.MAX_FILE_BYTES + 1)
    with pytest.raises(ToolError):
        await use(WriteFile(workspace), path=path, content="x")
    assert sorted(os.listdir(project)) == ["f", "huge", "loop", "pipe"]


async def test_a_write_replaces_only_a_file_that_was_read_to_its_end(workspace, file):
    async def refused(advice):
        with pytest.raises(ToolError, match=advice):
            await use(WriteFile(workspace), path="f", content="new")

    file.write_text("two\n" + "line\n" * 2499)
    await refused("Read it first")
    await edit(workspace)
    await refused("Read it first")
    await use(ReadFile(workspace), path="f")
    await refused("from offset=2001")
    await use(ReadFile(workspace), path="f", offset=2001)
    await edit(workspace, "2", "two")
    await use(WriteFile(workspace), path="f", content="new")
    assert file.read_text() == "new"
