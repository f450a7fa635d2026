"""Reviewing changes, and reverting them by hunk and by file, in real files and real repositories."""

import os
import random
import subprocess

import pytest

from tests.storage.turns import contents, fill, text_of, turn, undo
from tui_agent.errors import UserError
from tui_agent.storage.checkpoints import GitCheckpoints, review


@pytest.fixture
def checkpoints(project):
    return GitCheckpoints(project)


def git(folder, *arguments):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    fill(folder, files)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        git(folder, *command)


async def revert(checkpoints, file, hunk=None):
    span = await checkpoints.prepare_revert(file, hunk)
    assert await checkpoints.restore(span) == []
    return span


@pytest.mark.parametrize("seed", range(6))
async def test_hunks_go_back_in_any_order_and_the_users_lines_stay(project, checkpoints, seed):
    chance = random.Random(seed)
    ending = chance.choice([b"\n", b"\r\n"])
    parts = [[b"caf\xe9 %d.%d" % (part, line) for line in range(12)] for part in range(5)]

    def joined(parts):
        return ending.join(line for part in parts for line in part) + ending * (seed % 2)

    def changed(part):
        start = chance.randrange(4, 7)
        new = [b"new \x0c\r %d" % chance.randrange(10**6) for _ in range(chance.randrange(3))]
        return [*part[:start], *new, *part[start + (chance.randrange(3) if new else 1) :]]

    fill(project, {"file": joined(parts)})
    async with turn(checkpoints) as spans:
        fill(project, {"file": joined(now := [changed(part) for part in parts])})
    for version in (parts, now):
        version[0].insert(0, b"the user's")
    fill(project, {"file": joined(now)})
    left = list(range(5))
    while left:
        (file,) = (await checkpoints.review(spans)).files
        assert len(file.hunks) == len(left) and not file.note and "+the user's" not in str(file.hunks)
        before = contents(project)
        span = await revert(checkpoints, file, file.hunks[place := chance.randrange(len(left))])
        part = left.pop(place)
        now[part] = parts[part]
        assert (project / "file").read_bytes() == joined(now)
    assert (await checkpoints.review(spans)).files == ()
    assert await undo(checkpoints, [span]) == [] and contents(project) == before


async def test_whole_files_of_every_kind_go_back(project, checkpoints):
    fill(project, {"gone/deep/a": "a\n", "binary": b"\0one", "script": "x\n", "two\nlines": "1\n"})
    (project / "link").symlink_to("script")
    before = contents(project)
    async with turn(checkpoints) as spans:
        fill(project, {"made": "m\n", "binary": b"\0two", "two\nlines": "2\n"})
        for name in ("gone/deep/a", "link"):
            (project / name).unlink()
        (project / "link").symlink_to("made")
        (project / "script").chmod(0o755)
    files = (await checkpoints.review(spans)).files
    assert [(file.path, file.status, file.added, file.removed, file.note) for file in files] == [
        ("binary", "changed", 0, 0, "A binary file."),
        ("gone/deep/a", "deleted", 0, 1, ""),
        ("link", "changed", 1, 1, "A symbolic link."),
        ("made", "added", 1, 0, ""),
        ("script", "changed", 0, 0, "Its mode went from 644 to 755."),
        ("two\nlines", "changed", 1, 1, ""),
    ]
    assert await checkpoints.stats(spans) == [(file.path, file.added, file.removed, True) for file in files]
    for file in files:
        await revert(checkpoints, file, file.hunks[0] if file.hunks else None)
    assert contents(project) == before


async def test_a_file_that_changed_after_it_was_shown_is_left(project, checkpoints):
    fill(project, {"file": "old\n"})
    async with turn(checkpoints) as spans:
        fill(project, {"file": "new\n"})
    (file,) = (await checkpoints.review(spans)).files
    fill(project, {"file": "mine\n"})
    with pytest.raises(UserError, match="changed since it was shown"):
        await revert(checkpoints, file)
    (file,) = (await checkpoints.review(spans)).files
    assert "same places" in file.note and file.hunks[0].text == "-old\n+mine\n"


async def test_a_huge_diff_is_listed_and_hides_no_other(project, checkpoints, monkeypatch):
    monkeypatch.setattr(review, "MAX_FILE_DIFF_BYTES", 1000)
    async with turn(checkpoints) as spans:
        fill(project, {"a": "line\n" * 1000, "b": "small\n"})
    assert text_of(await checkpoints.review(spans)) == "a Too large to show.\n\nb \n+small\n"


async def test_uncommitted_work_is_what_git_status_names(project):
    commit(project, {"app/staged": "1\n", "app/gone": "g\n", "app/same": "s\n", "other": "o\n", ".gitignore": "*.log"})
    before = contents(project / "app")
    fill(project, {"app/staged": "2\n", "app/new file": "n\n", "app/run.log": "l\n", "other": "changed\n"})
    git(project, "add", "app/staged")
    (project / "app/gone").unlink()
    os.utime(project / "app/same", (1, 1))
    checkpoints = GitCheckpoints(project / "app")
    shown = await checkpoints.review(None)
    assert text_of(shown) == "gone \n-g\n\nnew file \n+n\n\nstaged \n-1\n+2\n"
    for file in shown.files:
        await revert(checkpoints, file)
    (project / "app/run.log").unlink()
    assert contents(project / "app") == before


async def test_it_keeps_a_checkouts_line_endings_and_runs_no_filter(project, checkpoints):
    commit(project, {".gitattributes": "*.txt eol=crlf\n*.big filter=a=b\n", "a.txt": "1\r\n2\r\n", "x.big": "x"})
    for part in ("clean", "smudge", "process"):
        git(project, "config", f"filter.a=b.{part}", "touch ran; cat")
    fill(project, {"a.txt": "1\r\n3\r\n", "x.big": "y"})
    text, filtered = (await checkpoints.review(None)).files
    assert text.hunks[0].text == " 1\r\n-2\r\n+3\r\n" and "git filters it" in filtered.note
    await revert(checkpoints, text)
    with pytest.raises(UserError, match="cannot be reverted"):
        await revert(checkpoints, filtered)
    assert (project / "a.txt").read_bytes() == b"1\r\n2\r\n" and not (project / "ran").exists()


async def test_without_a_repository_or_a_commit(project, checkpoints):
    fill(project, {"file": "1\n"})
    with pytest.raises(UserError, match="not in a git repository"):
        await checkpoints.review(None)
    git(project, "init", "-q")
    assert text_of(await checkpoints.review(None)) == "file \n+1\n"


async def test_a_moved_file_counts_no_lines(project, checkpoints):
    fill(project, {"old": "1\n2\n"})
    async with turn(checkpoints) as spans:
        (project / "old").rename(project / "new")
    assert await checkpoints.stats(spans) == [("new", 0, 0, True), ("old", 0, 0, True)]
    assert (
        text_of(await checkpoints.review(spans)) == "new Moved from old, unchanged.\n\nold Moved to new, unchanged.\n"
    )


async def test_it_says_when_the_index_still_holds_what_was_reverted(project, checkpoints):
    commit(project, {"file": "1\n"})
    fill(project, {"file": "2\n"})
    git(project, "add", "file")
    shown = await checkpoints.review(None)
    assert not shown.notes
    await revert(checkpoints, shown.files[0])
    assert "index holds another version of file" in text_of(await checkpoints.review(None))
