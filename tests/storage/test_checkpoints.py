import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.storage.turns import contents, fill, revert, text_of, turn, undo
from tui_agent.protocol.values import FileChange, Span
from tui_agent.storage.checkpoints import GitCheckpoints, layout, scan, worktree


@pytest.fixture
def checkpoints(project):
    return GitCheckpoints(project)


async def test_undo_and_redo_bring_back_bytes_modes_links_and_folders(project, checkpoints):
    fill(project, {"crlf.txt": b"a\r\nb\r\n", "run.sh": "#!/bin/sh\n", "private/key": "k", "same": "s"})
    (project / "run.sh").chmod(0o750)
    (project / "private/key").chmod(0o600)
    (project / "private").chmod(0o700)
    (project / "empty").mkdir()
    (project / "link").symlink_to("./run.sh")
    before = contents(project)
    async with turn(checkpoints) as spans:
        fill(project, {"crlf.txt": "a\nc\n", "new/deep/file": "n"})
        (project / "run.sh").chmod(0o644)
        shutil.rmtree(project / "private")
        (project / "empty").rmdir()
        (project / "link").unlink()
        (project / "link").symlink_to("nowhere")
    after = contents(project)

    plan = await checkpoints.plan(spans)
    assert [(file.path, file.action) for file in plan.files] == [
        ("crlf.txt", "restore"),
        ("empty/", "recreate"),
        ("link", "restore"),
        ("new/deep/file", "delete"),
        ("private/key", "recreate"),
        ("run.sh", "restore"),
    ]
    assert "-c\n" in plan.diff and "+c\n" in text_of(await checkpoints.review(spans))
    assert contents(project) == after
    redo, left_alone = await revert(checkpoints, plan, overwrite=False)
    assert (contents(project), left_alone) == (before, [])
    assert await undo(checkpoints, [redo]) == []
    assert contents(project) == after


NAMES = ["a", "b", "a b", "-r", '"q\\', "new\nline", "é%2F", ":(top)*", ".gitattributes"]
paths = st.lists(st.sampled_from(NAMES[:2]), max_size=2).flatmap(
    lambda folders: st.sampled_from(NAMES).map(lambda name: [*folders, name])
)
steps = st.lists(st.tuples(paths, st.sampled_from(["write", "link", "folder", "remove"]), st.binary(max_size=4)))


def apply(root, changes):
    for parts, action, data in changes:
        path = root.joinpath(*parts)
        for parent in reversed(path.parents[: len(parts) - 1]):
            if parent.is_symlink() or parent.is_file():
                parent.unlink()
            parent.mkdir(exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if action == "write":
            path.write_bytes(data)
            path.chmod([0o644, 0o755, 0o600][len(data) % 3])
        elif action == "link":
            path.symlink_to("ab"[len(data) % 2])
        elif action == "folder":
            path.mkdir()


@settings(max_examples=15)
@given(steps, steps, steps)
@example([(["a", "a"], "write", b"")], [], [(["a"], "link", b"")])
async def test_any_turns_can_be_undone_and_redone(tmp_path, start, first, second):
    root = Path(tempfile.mkdtemp(dir=tmp_path))
    checkpoints = GitCheckpoints(root)
    apply(root, start)
    before, spans = contents(root), []
    for changes in first, second:
        async with turn(checkpoints, spans):
            apply(root, changes)
    after = contents(root)
    redo, left_alone = await revert(checkpoints, await checkpoints.plan(spans), overwrite=False)
    assert (contents(root), left_alone) == (before, [])
    await undo(checkpoints, [redo])
    assert contents(root) == after


async def test_a_name_that_is_not_utf8_comes_back(project, checkpoints):
    path = project / os.fsdecode(b"caf\xe9")
    try:
        path.write_text("old")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    async with turn(checkpoints) as spans:
        path.unlink()
    assert "-old" in text_of(await checkpoints.review(spans))
    await undo(checkpoints, spans)
    assert path.read_text() == "old"


async def test_a_rename_that_changes_only_case_is_undone(project, checkpoints):
    fill(project, {"Readme": "text"})
    async with turn(checkpoints) as spans:
        (project / "Readme").rename(project / "README")
    if stand_in := not (project / "Readme").exists():  # for a file system that ignores case
        os.link(project / "README", project / "Readme")
    plan = await checkpoints.plan(spans)
    assert plan.files == (FileChange("README", "delete", False), FileChange("Readme", "recreate", False))
    if stand_in:
        (project / "Readme").unlink()
    await revert(checkpoints, plan, overwrite=False)
    assert os.listdir(project) == ["Readme"]


async def test_the_same_files_give_the_same_snapshot_and_a_quick_rewrite_is_seen(project, checkpoints):
    ids = []
    for text in "1", "2", "1":
        fill(project, {"file": text})
        os.utime(project / "file", (1, 1))
        ids.append(await checkpoints.snapshot())
    assert ids[0] == ids[2] != ids[1]


async def test_the_users_later_edit_is_kept_unless_overwriting_was_asked(project, checkpoints):
    fill(project, {"both": "0", "agent": "0", "user": "0"})
    async with turn(checkpoints) as spans:
        fill(project, {"both": "1", "agent": "1"})
    fill(project, {"both": "mine", "user": "mine"})
    plan = await checkpoints.plan(spans)
    assert plan.files == (FileChange("agent", "restore", False), FileChange("both", "restore", True))
    assert (await revert(checkpoints, plan, overwrite=False))[1] == ["both"]
    assert [(project / name).read_text() for name in ("agent", "both", "user")] == ["0", "mine", "mine"]

    redo, _ = await revert(checkpoints, plan, overwrite=True)
    assert (project / "both").read_text() == "0"
    await undo(checkpoints, [redo])
    assert (project / "both").read_text() == "mine"


async def test_changes_between_spans_are_the_users(project, checkpoints):
    fill(project, {"both": "0\n", "later": "0\n"})
    async with turn(checkpoints) as spans:
        fill(project, {"both": "1\n"})
    fill(project, {"both": "1\nmine\n", "later": "mine\n", "user": "mine\n"})
    async with turn(checkpoints, spans):
        fill(project, {"both": "2\nmine\n", "later": "mine\n2\n"})
    diff = text_of(await checkpoints.review(spans))
    assert "-0\n+2\n mine\n" in diff and "+mine" not in diff
    assert await undo(checkpoints, spans) == ["both"]
    assert (project / "later").read_text() == (project / "user").read_text() == "mine\n"


async def test_in_a_span_that_never_closed_every_change_may_be_the_users(project, checkpoints):
    spans = [Span(await checkpoints.snapshot(), "")]
    fill(project, {"first": "1"})
    assert (await checkpoints.plan(spans)).files == (FileChange("first", "delete", True),)
    async with turn(checkpoints, spans):
        fill(project, {"second": "2"})
    assert await undo(checkpoints, spans) == ["first"]
    assert list(contents(project)) == ["first"]


@pytest.mark.parametrize("overwrite", [False, True])
async def test_an_edit_made_while_the_preview_is_open_is_kept(project, checkpoints, overwrite):
    async with turn(checkpoints) as spans:
        fill(project, {"file": "1"})
    plan = await checkpoints.plan(spans)
    fill(project, {"file": "mine"})
    assert (await revert(checkpoints, plan, overwrite))[1] == ["file"]
    assert (project / "file").read_text() == "mine"


def test_each_file_is_checked_once_more_as_it_is_written(project):
    fill(project, {"file": "1"})
    expected, _ = worktree.read(project / "file")
    fill(project, {"file": "mine"})
    assert not worktree.write(project / "file", expected, layout.PathState("644"), b"")
    assert not worktree.remove(project / "file", expected)
    assert [data for _, data in contents(project).values()] == [b"mine"]


async def test_a_revert_never_writes_through_a_link(project, checkpoints, tmp_path):
    fill(project, {"src/file": "0"})
    async with turn(checkpoints) as spans:
        fill(project, {"src/file": "1"})
    (project / "src").rename(tmp_path / "elsewhere")
    (project / "src").symlink_to(tmp_path / "elsewhere")
    assert await undo(checkpoints, spans, overwrite=True) == ["src/file"]
    assert (tmp_path / "elsewhere/file").read_text() == "1"


async def test_files_that_only_became_ignored_or_unignored_are_untouched(project, checkpoints):
    fill(project, {".gitignore": "build/\n*.log\n", "build/deep/out": "o", "a.log": "l", "notes/todo": "t"})
    before = contents(project)
    async with turn(checkpoints) as spans:
        fill(project, {".gitignore": "notes\n", "new.log": "n"})
    plan = await checkpoints.plan(spans)
    assert [file.path for file in plan.files] == [".gitignore", "new.log"]
    redo, _ = await revert(checkpoints, plan, overwrite=True)
    assert contents(project) == before
    await undo(checkpoints, [redo])
    assert (project / "new.log").read_text() == "n"


async def test_files_that_cross_the_size_limit_are_untouched(project, checkpoints):
    fill(project, {"grows": "g", "shrinks": "s"})
    os.truncate(project / "shrinks", layout.MAX_FILE_BYTES + 1)
    async with turn(checkpoints) as spans:
        os.truncate(project / "grows", layout.MAX_FILE_BYTES + 1)
        fill(project, {"shrinks": "small", "grows-later": "new"})
    os.truncate(project / "grows-later", layout.MAX_FILE_BYTES + 1)
    plan = await checkpoints.plan(spans)
    assert plan.files == ()
    assert "cannot be restored: grows, grows-later, shrinks." in plan.warnings[0]


async def test_huge_generated_and_special_things_are_left_out_and_named(project, checkpoints, monkeypatch):
    monkeypatch.setattr(scan, "FOLDER_LIMITS", (5, 100))
    fill(project, {f"many/{number}": "x" for number in range(6)})
    fill(project, {"heavy/a": "x" * 101, "node_modules/m/index.js": "m", "env/pyvenv.cfg": "", "src/app": "0"})
    os.mkfifo(project / "pipe")
    async with turn(checkpoints) as spans:
        (project / "many/0").unlink()  # the folder now fits, but its files are not new
        fill(project, {"src/app": "1", "env/lib": "l"})
    plan = await checkpoints.plan(spans)
    assert [file.path for file in plan.files] == ["src/app"]
    assert "many" in plan.warnings[0]
    for names in "(heavy)", "(env, node_modules)", "(pipe)":
        assert names in plan.left_out


async def test_in_the_home_folder_a_huge_tree_does_not_crowd_out_the_work(home, monkeypatch):
    monkeypatch.setattr(scan, "HOME_LIMITS", (60, 10_000))
    fill(home, {f"Archive/{folder}/{file}": "x" for folder in range(10) for file in range(10)})
    fill(home, {"work/a/b/c/app": "0"})
    checkpoints = GitCheckpoints(home)
    async with turn(checkpoints) as spans:
        fill(home, {"work/a/b/c/app": "1"})
    plan = await checkpoints.plan(spans)
    assert [file.path for file in plan.files] == ["work/a/b/c/app"]
    assert "Archive/" in plan.left_out and ".local/state/tui-agent" in plan.left_out


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("place", ["repository", "repository/sub", "worktree"])
async def test_the_users_repository_is_neither_touched_nor_obeyed(tmp_path, home, monkeypatch, place):
    repository, marker = tmp_path / "repository", tmp_path / "ran"
    fill(repository, {".gitignore": "*.log\n", ".gitattributes": "* text eol=lf filter=mark\n", "sub/kept": "k"})
    git(repository, "init")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "start")
    git(repository, "worktree", "add", "../worktree")
    project = tmp_path / place
    fill(project, {"crlf": b"a\r\n", "nested/file": "0"})
    git(project / "nested", "init")
    config = f'[core]\nfsmonitor = touch {marker}\nautocrlf = true\n[filter "mark"]\nclean = touch {marker}\n'
    fill(home, {".gitconfig": config + "[diff]\nnoprefix = true\n"})
    with (repository / ".git/config").open("a") as file:
        file.write(config)
    monkeypatch.setenv("GIT_DIR", str(repository / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repository / ".git/index"))
    before = contents(tmp_path)

    checkpoints = GitCheckpoints(project)
    async with turn(checkpoints) as spans:
        fill(project, {"crlf": "b\n", "nested/file": "1", "run.log": "l"})
    assert "nested/file" in text_of(await checkpoints.review(spans))
    await undo(checkpoints, spans)
    assert contents(tmp_path) == before


async def test_the_store_is_for_its_owner_alone(project, checkpoints, home):
    fill(project, {"file": "0"})
    await checkpoints.snapshot()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (home / ".local").rglob("*")} == {0}


async def test_no_spans_change_nothing(checkpoints):
    assert text_of(await checkpoints.review([])) == ""
    assert await undo(checkpoints, []) == []
