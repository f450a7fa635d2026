"""The copy, and the way back from it."""

import io
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.repositories import commit, contents, git, write
from tui_agent.errors import UserError
from tui_agent.jobs.workspace.archive import FILE, Extras, extract_diff, write_archive
from tui_agent.jobs.workspace.checkout import check_out, copy_refs_and_config
from tui_agent.jobs.workspace.collect import collect_changes
from tui_agent.jobs.workspace.merge import MergeConflict, apply_changes, unapplied_work
from tui_agent.jobs.workspace.snapshot import take_snapshot

JOB = "job_abc123"
LINES = "".join(f"line {number}\n" for number in range(20))


class Copy:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "copy"
        self.merged = {}

    async def make(self, project, excluded=()):
        self.folder.mkdir()
        self.snapshot = await take_snapshot(project, self.folder, excluded)
        await check_out(self.folder, self.snapshot.tree, self.snapshot.head)
        return self

    async def apply(self):
        await collect_changes(self.folder, self.snapshot.tree)
        return apply_changes(self.folder / "changes.zip", self.snapshot.root, JOB, self.merged)


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path.resolve() / "job")


async def test_the_copy_is_the_project_as_it_stands_and_the_repository_is_untouched(project, copy, monkeypatch):
    commit(project, {".gitignore": "*.log\n", ".gitattributes": "* text=auto\n", "a": "1", "gone": "", "kept.log": ""})
    write(project, {"a": "stashed"})
    git(project, "stash")
    write(project, {"a": "staged"})
    git(project, "add", "a")
    write(project, {"a": "edited\r\n", "-new\n中": b"\0\xff", "noise.log": "", ".env": "key"})
    commit(project / "nested", {"inner": "file"})
    (project / "gone").unlink()
    (project / "link").symlink_to("/nowhere")
    os.mkfifo(project / "pipe")
    before = contents(project, with_git=True)
    with monkeypatch.context() as inside_a_git_hook:
        inside_a_git_hook.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
        await copy.make(project, [project / ".env"])
    assert contents(copy.path) == {k: v for k, v in contents(project).items() if k not in ("noise.log", ".env")}
    shutil.rmtree(copy.folder / "store")  # as under --sandbox, which hides it
    assert {" M a", " D gone", "?? link"} <= set(git(copy.path, "status", "--short").splitlines())
    for command in (["branch", "mine"], ["stash"], ["stash", "pop"], ["commit", "-qam", "The job's"]):
        git(copy.path, *command)
    assert git(copy.path, "log", "--format=%s") == "The job's\nWork\n"
    assert contents(project, with_git=True) == before


async def test_a_local_copy_knows_the_repositorys_names(project, copy):
    commit(project, {"a": "1"})
    for command in ("branch -M trunk", "tag -am One v1", "update-ref refs/remotes/origin/trunk @", "switch -qc topic"):
        git(project, *command.split())
    git(project, "config", "user.email", "work@localhost")
    commit(project, {"b": "2"})
    write(project, {"a": "edited", ".git/info/exclude": "scratch\n"})
    before = contents(project, with_git=True)
    await copy.make(project)
    await copy_refs_and_config(project, copy.folder)
    write(copy.path, {"scratch": ""})
    for command in ("log --decorate", "status -sb", "diff trunk", "diff origin/trunk...", "describe"):
        assert git(copy.path, *command.split()) == git(project, *command.split())
    assert git(copy.path, "config", "--local", "user.email") == "work@localhost\n"
    git(copy.path, "commit", "-qam", "The job's")
    git(copy.path, "branch", "-D", "trunk")
    assert "Applied 1 file" in await copy.apply()
    (project / "scratch").unlink()
    assert contents(project, with_git=True) == before


@pytest.mark.parametrize("kind", ["plain", "no commits", "subfolder", "under dotfiles", "worktree", "sha256"])
async def test_every_kind_of_project(kind, project, copy):
    start = project / "sub" if kind in ("subfolder", "under dotfiles", "worktree") else project
    if kind in ("no commits", "sha256"):
        git(project, "init", "-q", *(["--object-format=sha256"] if kind == "sha256" else []))
    if kind not in ("plain", "no commits"):
        commit(project, {"sub/a": "old"} if kind == "subfolder" else {"a": "old"})
    if kind == "worktree":
        git(project, "worktree", "add", "-q", "sub")
    write(start, {"a": "mine", ".gitignore": "build\n", "build/out": ""})
    await copy.make(start)
    there = copy.path / "sub" if kind == "subfolder" else copy.path
    assert contents(there) == {"a": b"mine", ".gitignore": b"build\n"}
    write(there, {"a": "the job's", "build/other": ""})
    assert (await copy.apply()).startswith(f"Applied 1 file from {JOB}.")
    assert (start / "a").read_text() == "the job's"


async def test_a_repository_that_was_moved_is_named(project, copy, tmp_path):
    commit(project, {"a": "old"})
    await copy.make(project)
    write(copy.path, {"a": "new"})
    (project / ".git").rename(tmp_path / "moved")
    with pytest.raises(UserError, match=r"needs .*\.git\. Put that back"):
        await copy.apply()
    (tmp_path / "moved").rename(project / ".git")
    assert "Applied 1 file" in await copy.apply()


async def test_the_diff_survives_the_pruning_of_what_was_only_staged(project, copy):
    commit(project, {"a": "old"})
    write(project, {"a": "staged"})
    git(project, "add", "a")
    await copy.make(project)
    write(copy.path, {"a": "new"})
    git(project, "reset", "-q")
    git(project, "gc", "-q", "--prune=now")
    assert "Applied 1 file" in await copy.apply() and (project / "a").read_text() == "new"


async def test_what_the_job_gives_git_arrives_even_where_it_is_ignored(project, copy):
    commit(project, {".gitignore": "build/\n__pycache__/\n", "a": "old"})
    write(project, {"a": "uncommitted"})
    await copy.make(project)
    write(copy.path, {"build/output": "", "src/__pycache__/a.pyc": ""})
    git(copy.path, "mv", "a", "build/a")
    assert "Applied 2 files" in await copy.apply()
    assert (project / "build/a").read_text() == "uncommitted" and not (project / "a").exists()


async def test_applying_again_spares_later_work_but_redoes_what_was_taken_back(project, copy):
    write(project, dict.fromkeys(["edited", "resolved", "reverted"], LINES))
    await copy.make(project)
    write(copy.path, dict.fromkeys(["edited", "resolved", "reverted"], LINES + "job\n"))
    write(project, {"resolved": LINES + "user\n", "reverted": "user\n" + LINES})
    with pytest.raises(MergeConflict, match="1 conflict"):
        await copy.apply()
    later = {"edited": LINES + "job, improved\n", "resolved": LINES + "both\n"}
    write(project, later | {"reverted": "other\n" + LINES})
    with pytest.raises(MergeConflict, match=r"Applied 1 file.*edited \(you have changed it since"):
        await copy.apply()
    assert {name: data.decode() for name, data in contents(project).items()} == later | {
        "reverted": f"other\n{LINES}job\n"
    }


async def test_a_project_over_the_limit_is_refused(project, copy, monkeypatch):
    monkeypatch.setattr("tui_agent.jobs.workspace.files.MAX_FILES", 1)
    write(project, {"a": "", "b": ""})
    with pytest.raises(UserError, match=r"\.gitignore"):
        await copy.make(project)


async def test_apply_merges_with_later_edits_and_its_diff_suits_git(project, copy, tmp_path):
    commit(project, {"text": LINES, "tool": "", "was-file": "", "was-folder/a": "", "image": b"\0one"})
    await copy.make(project)
    untouched = shutil.copytree(project, tmp_path / "untouched")
    (copy.path / "was-file").unlink()
    shutil.rmtree(copy.path / "was-folder")
    write(copy.path, {"text": LINES + "job\n", "was-file/b": "", "was-folder": "", "image": b"\0two"})
    (copy.path / "tool").chmod(0o755)
    (copy.path / "link").symlink_to("text")
    write(project, {"text": "user\n" + LINES})
    (project / "text").chmod(0o600)
    await copy.apply()
    assert contents(project) == {**contents(copy.path), "text": f"user\n{LINES}job\n".encode()}
    assert os.access(project / "tool", os.X_OK) and (project / "text").stat().st_mode & 0o777 == 0o600
    assert "already has" in await copy.apply()
    assert git(project, "diff", "--cached") == ""
    extract_diff(copy.folder / "changes.zip", tmp_path / "diff")
    git(untouched, "apply", tmp_path / "diff")
    assert contents(untouched) == contents(copy.path)


async def test_conflicts_lose_nothing(project, copy, tmp_path):
    write(project, dict.fromkeys(["text", "binary", "job-deletes", "user-deletes", "clean"], "base\n"))
    await copy.make(project)
    both = {"text": "{}\n", "binary": "\0{}", "both-add": "{}\n"}
    write(copy.path, {name: text.format("job") for name, text in both.items()})
    write(copy.path, dict.fromkeys(["user-deletes", "clean", "linked/file"], "job"))
    write(project, {name: text.format("user") for name, text in both.items()} | {"job-deletes": "user"})
    (copy.path / "job-deletes").unlink()
    (project / "user-deletes").unlink()
    (tmp_path / "outside").mkdir()
    (project / "linked").symlink_to(tmp_path / "outside")
    marked = f"<<<<<<< yours\nuser\n=======\njob\n>>>>>>> {JOB}\n".encode()
    for _ in range(2):
        with pytest.raises(MergeConflict, match="6 conflicts"):
            await copy.apply()
        assert contents(project) == {
            "text": marked,
            "both-add": marked,
            "clean": b"job",
            "job-deletes": b"user",
            "binary": b"\0user",
            f"binary.{JOB}": b"\0job",
            f"user-deletes.{JOB}": b"job",
            "linked": f"-> {tmp_path}/outside",
            f"linked.{JOB}/file": b"job",
        }
    assert not contents(tmp_path / "outside")


def archive(path, base, theirs):
    """The archive of a job that turned `base` into `theirs`."""
    rows, blobs = [], b""
    for number, name in enumerate(name for name in {**base, **theirs} if base.get(name) != theirs.get(name)):
        sides = [(f"{side}{number}", files.get(name)) for side, files in (("a", base), ("b", theirs))]
        rows.append([name, *("0" if data is None else FILE for _, data in sides), *(key for key, _ in sides)])
        blobs += b"".join(b"%s blob %d\n%s\n" % (key.encode(), len(data), data) for key, data in sides if data)
    write_archive(path, rows, diff=io.BytesIO(), blobs=io.BytesIO(blobs), extras=Extras())
    return path


@pytest.mark.parametrize("name", ["../outside", ".git/config", "sub/.GIT/config"])
def test_apply_stays_among_the_projects_files(name, project, tmp_path):
    with pytest.raises(UserError, match="Nothing was applied"):
        apply_changes(archive(tmp_path / "changes.zip", {}, {"fine": b"x", name: b"x"}), project, JOB, {})
    assert not contents(project)


def trees(who):
    content = st.sampled_from([b"one\ntwo\n", b"%s\ntwo\n" % who, b"one\ntwo\n%s" % who, b"\0%s" % who])
    files = st.dictionaries(st.sampled_from(["a", "b", "b/c"]), content)
    return files.filter(lambda files: not {"b", "b/c"} <= set(files))


@settings(max_examples=40)
@given(base=trees(b"base"), ours=trees(b"user"), theirs=trees(b"JOB"))
def test_no_merge_loses_what_either_side_wrote(tmp_path_factory, base, ours, theirs):
    folder = tmp_path_factory.mktemp("merge")
    (folder / "project").mkdir()
    write(folder / "project", ours)
    try:
        apply_changes(archive(folder / "changes.zip", base, theirs), folder / "project", JOB, {})
    except MergeConflict:
        assert ours != base
    after = contents(folder / "project")
    for word, files in ((b"user", ours), (b"JOB", theirs)):
        assert sum(word in data for data in after.values()) == sum(word in data for data in files.values())
    assert ours != base or after == theirs


async def test_ignored_work_arrives_and_never_enters_an_ignored_file_of_the_users(project, copy):
    commit(project, {".gitignore": "reports/\n.env\nenv/\nnode_modules/\n"})
    write(project, {".env": "MINE=1\n"})
    await copy.make(project)
    made = {"reports/audit.md": "found", ".env": "JOBS=1\n", "env/pyvenv.cfg": "", "node_modules/m/i.js": ""}
    write(copy.path, made | {".gitignore": "reports/\nenv/\nnode_modules/\n"})
    with pytest.raises(MergeConflict, match=rf"\.env\.{JOB}"):
        await copy.apply()
    found = contents(project)
    del found[".gitignore"]
    assert found.pop(f".env.{JOB}/.gitignore") and JOB not in git(project, "status", "--short")
    assert found == {"reports/audit.md": b"found", ".env": b"MINE=1\n", f".env.{JOB}/.env": b"JOBS=1\n"}


async def test_build_output_that_stays_behind_is_named_and_a_new_repository_arrives_whole(project, copy):
    commit(project, {".gitignore": "dist/\n"})
    await copy.make(project)
    write(copy.path, {"dist/a.whl": ""})
    assert await copy.apply() == f"Applied 0 files from {JOB}. Left out, as build output or caches: dist"
    commit(copy.path / "sub", {".gitignore": "reports/\n"})
    write(copy.path, {"sub/reports/audit.md": "found"})
    await copy.apply()
    assert (project / "sub/reports/audit.md").read_text() == "found"


async def test_commits_on_another_branch_arrive_as_patches(project, copy):
    commit(project, {"a": "old\n"})
    git(project, "branch", "theirs")
    await copy.make(project)
    await copy_refs_and_config(project, copy.folder)
    git(copy.path, "switch", "-qc", "fix")
    commit(copy.path, {"a": "fixed\n", "image": b"\0\xff"})
    git(copy.path, "switch", "-q", "-")
    with pytest.raises(MergeConflict, match=r"commits on fix\. `git am") as conflict:
        await copy.apply()
    git(project, *str(conflict.value).split("`")[1].split()[1:])
    assert contents(project) == {"a": b"fixed\n", "image": b"\0\xff"}
    assert unapplied_work(copy.folder / "changes.zip", copy.merged) == ["commits on fix"]


async def test_what_a_sparse_checkout_leaves_out_is_not_deleted_in_the_copy(project, copy):
    commit(project, {"here/a": "1", "elsewhere/b": "2"})
    git(project, "sparse-checkout", "set", "here")
    await copy.make(project)
    assert git(copy.path, "status", "--short") == "" and "changed nothing" in await copy.apply()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
async def test_a_repository_that_git_refuses_gets_no_invented_history(project, copy):
    commit(project, {"a": "1"})
    os.chown(project, 12345, 12345)
    with pytest.raises(UserError, match=r"safe\.directory"):
        await copy.make(project)


async def test_a_second_apply_spares_an_ignored_file_too(project, copy):
    commit(project, {".gitignore": "*.cfg\n"})
    write(project, {"local.cfg": f"{LINES}mine\n"})
    await copy.make(project)
    for first_line in ("one", "two"):
        write(copy.path, {"local.cfg": f"{first_line}\n{LINES}", "own.cfg": first_line})
        with pytest.raises(MergeConflict, match="yours stays"):
            await copy.apply()
    assert (project / "local.cfg").read_text() == f"{LINES}mine\n" and (project / "own.cfg").read_text() == "two"
    assert (project / f"local.cfg.{JOB}/local.cfg").read_text().startswith("two")


async def test_a_second_apply_says_that_the_first_was_taken_back(project, copy):
    commit(project, {"a": LINES})
    await copy.make(project)
    write(copy.path, {"a": (first := LINES.replace("line 2\n", "first\n"))})
    await copy.apply()
    write(project, {"a": LINES.replace("line 9\n", "mine\n")})
    write(copy.path, {"a": (second := first.replace("line 17\n", "second\n"))})
    with pytest.raises(MergeConflict, match="not the earlier ones"):
        await copy.apply()
    assert (project / "a").read_text() == LINES.replace("line 9\n", "mine\n").replace("line 17\n", "second\n")
    assert (project / f"a.{JOB}").read_text() == second


async def test_later_work_waits_for_the_conflicts_of_the_first_apply(project, copy):
    commit(project, {"a": f"base\n{LINES}"})
    await copy.make(project)
    write(project, {"a": f"mine\n{LINES}"})
    for last_line, problem in (("", "both versions"), ("later\n", "Resolve")):
        write(copy.path, {"a": f"theirs\n{LINES}{last_line}"})
        with pytest.raises(MergeConflict, match=problem):
            await copy.apply()
    assert unapplied_work(copy.folder / "changes.zip", copy.merged) == ["a"]
    write(project, {"a": f"theirs\n{LINES}"})
    await copy.apply()
    assert (project / "a").read_text() == f"theirs\n{LINES}later\n"


async def test_an_edit_next_to_applied_work_is_no_conflict_for_the_next_apply(project, copy):
    commit(project, {"a": LINES})
    await copy.make(project)
    write(copy.path, {"a": (first := LINES.replace("line 2\n", "first\n"))})
    await copy.apply()
    write(project, {"a": first.replace("line 3\n", "mine\n")})
    write(copy.path, {"a": (second := first.replace("line 17\n", "second\n"))})
    await copy.apply()
    assert (project / "a").read_text() == second.replace("line 3\n", "mine\n")
