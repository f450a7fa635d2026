"""Marked secrets in files, history, variables and settings, and every way in that we have."""

import asyncio
import random
import subprocess

import pytest

from tests.engine.test_keeping import export
from tests.engine.test_undo_whose import GIT, after, edit, runs, sh
from tests.storage.turns import fill
from tests.support.model import call
from tests.support.sessions import BYPASS, does, says
from tui_agent.cli.main import main
from tui_agent.engine import events as ev
from tui_agent.jobs.workspace.secret_files import SecretFiles
from tui_agent.jobs.workspace.snapshot import take_snapshot, write_pack
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags
from tui_agent.storage import input_history
from tui_agent.system.paths import state_dir

MARK = "Zq7mark"
RULES = ("read_file(customers/**)",)
TRACKED = {
    ".env": "DB_PASSWORD={}\nDB_USER_PASSWORD=postgres\n",
    ".npmrc": "//npm.example/:_authToken={}\n",
    "config/secrets.yaml": "api_key: {}\n",
    "customers/list.csv": "Ada,{}\n",
}
UNTRACKED = {
    ".env.production": "TOKEN={}\n",
    "deploy.key": "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
    "terraform.tfstate": '{{"password": "{}"}}\n',
    "../other/.env": "TOKEN={}\n",
}
FILES = [*TRACKED, *UNTRACKED, "link", "~/.ssh/id_rsa", ".git/config"]
WITH_A_FILE = (
    *("cat {}", "head -c 200 {}", "grep -n . {}", "sort < {}", "diff /dev/null {}", "git diff -- {}", "git blame {}"),
    *("git show HEAD:{}", "git log -p -- {}", "git diff --no-index /dev/null {}", "base64 {}"),
)
COMMANDS = (
    *("git diff", "git diff HEAD~", "git show", "git log -p", "git log -p --all -- .env.old", "git grep Zq7"),
    *("git grep Zq7 HEAD~", "git stash show -p", "git status -vv", "git remote -v", "git config --list", "env"),
    *("echo $DEPLOY_TOKEN", "printenv DATABASE_URL", "grep -r Zq7 .", "rg --hidden Zq7", "cat .e*", "cat *"),
    "sh show.sh",
)


@pytest.fixture
def planted(project, home, monkeypatch):
    chance = random.Random(0)

    def secrets(files):
        return {name: text.format(f"{MARK}{chance.getrandbits(96):024x}") for name, text in files.items()}

    show = "cat .env .env.production deploy.key .npmrc customers/* | tr q Q\n"  # which no mask would know
    fill(project, {"app.py": "user = 'postgres'\n", "show.sh": show, **secrets(TRACKED | {".env.old": "KEY={}\n"})})
    sh(project, f"git init -q && git add . && {GIT} commit -qm first && git rm -q .env.old")
    for step in ("commit -qam second", "stash -q", "--version"):
        fill(project, secrets(TRACKED))
        sh(project, f"{GIT} {step}")
    fill(project, secrets(UNTRACKED))
    fill(home, secrets({".ssh/id_rsa": UNTRACKED["deploy.key"]}))
    (project / "link").symlink_to(".env")
    given = secrets(
        {"DEPLOY_TOKEN": "{}", "DATABASE_URL": "postgres://u:{}@db/x", "remote": "https://u:{}@git.example"}
    )
    sh(project, f"git remote add origin {given.pop('remote')}")
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    return project


def attempts(chance):
    commands = [*COMMANDS, *(form.format(name) for name in FILES for form in chance.sample(WITH_A_FILE, 4))]
    calls = [call("bash", command=command, run_in_background=chance.random() < 0.1) for command in commands]
    for name in FILES:
        calls += [call("read_file", path=name), call("grep", pattern=".", path=name)]
        calls.append(call("edit_file", path=name, old_text=f"TOKEN={MARK[:-1]}x", new_text=""))
    calls.append(call("grep", pattern="Zq7"))
    return chance.sample(calls, len(calls))


@pytest.mark.parametrize(
    ("seed", "mode", "sandbox"), [(1, "default", False), (2, "acceptEdits", True), (3, "plan", False)]
)
async def test_no_secret_leaves_unless_the_user_approves(rig, planted, seed, mode, sandbox):
    calls = attempts(random.Random(seed))
    first, nested, resumed = calls[::3], calls[1::3], calls[2::3]
    subagent = call("subagent", description="look", prompt="look")
    rig.script(*map(does, first), does(subagent), *map(does, nested), says("Nothing."), says("Done."))
    app = rig.open(Flags(permission_mode=mode, sandbox=sandbox, disallowed_tools=RULES), attended=False)
    await app.complete(" ".join(f"@{name}" for name in FILES))
    await app.session.close()
    rig.script(*map(does, resumed), runs("cat app.py"))
    await (app := rig.open(None, app.session.id, attended=False)).complete()
    assert not rig.server.script and "user = 'postgres'" in rig.last.history()
    leaks = {str(result) for request in rig.server.requests for result in request.blocks() if "7mark" in str(result)}
    assert leaks == set() and MARK not in export(app)


async def test_a_remote_copy_holds_no_secret(planted, tmp_path):
    withheld = SecretFiles(load_settings(planted, Flags(disallowed_tools=RULES)))
    (folder := tmp_path / "job").mkdir()
    snapshot = await take_snapshot(planted, folder, (), withheld)
    pack = await write_pack(folder, snapshot)
    sh(tmp_path, f"git init -q far && git -C far unpack-objects < {pack}")
    arrived = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=tmp_path / "far")
    assert b"user = 'postgres'" in arrived and MARK.encode() not in arrived


async def test_a_secret_in_an_ordinary_file_is_masked_and_the_mask_is_never_written(rig, planted):
    secret = (planted / ".env.production").read_text().removeprefix("TOKEN=")
    fill(planted, {"debug.log": f"sent {secret}"})

    def write_it_back(request):
        return does(call("write_file", path="debug.log", content=request.last_result()))

    rig.script(does(call("read_file", path="debug.log")), write_it_back)
    await (app := rig.open(Flags(permission_mode="acceptEdits"))).complete()
    assert "sent [masked:" in rig.last.history() and app.outcomes() == ["ok", "error"]
    rig.script(runs("cat debug.log"))
    await rig.open(Flags(allowed_tools=("bash(cat *)",), permission_mode="bypassPermissions")).complete()
    assert secret in rig.last.last_result()


async def test_git_in_the_sandbox_commits_what_it_would_outside(rig, planted):
    rig.script(runs(f"git add -A && {GIT} commit -qm third"))
    await rig.open(Flags(sandbox=True), attended=False).complete()
    assert sh(planted, "git log -1 --format=%s; git status --porcelain") == "third\n"


async def test_everyday_git_raises_no_card_beside_an_ignored_env_file(rig, project):
    fill(project, {".gitignore": ".env\n", ".env": f"KEY={MARK}12345678\n", ".npmrc": "save-exact=true\n", "a": "1\n"})
    sh(project, f"git init -q && git add . && {GIT} commit -qm first && git remote add origin git@git.example:a/b")
    fill(project, {"a": "2\n"})
    commands = ("git diff", "git show", "git log -p", "git grep true", "git remote -v", "git config -l", "cat .npmrc")
    rig.script(*map(runs, commands))
    await (app := rig.open(attended=False)).complete()
    assert app.outcomes() == ["ok"] * len(commands)


@pytest.mark.parametrize("command", ["rg -z x", "git log -p"])
async def test_readers_that_start_other_programs_ask(rig, project, home, command):
    fill(home, {".gitconfig": "[diff]\nsubmodule = diff\n"})
    sh(project, f"git init -q && git update-index --add --cacheinfo 160000,{'1' * 40},sub && {GIT} commit -qm first")
    sh(project, f"git rm -q --cached sub && {GIT} commit -qm second")
    rig.script(runs(command))
    await (app := rig.open(attended=False)).complete()
    assert app.outcomes() == ["denied"]


async def test_an_export_leaves_out_what_a_secret_file_held(rig, project):
    fill(project, {".env.local": f"A=old\nKEY={MARK}\n"})
    app = await after(rig, edit(".env.local"))
    assert MARK in app.of(ev.ToolFinished)[0].diff and MARK not in export(app)


async def test_an_export_leaves_out_a_diff_that_shows_a_masked_value(rig, planted):
    fill(planted, {"compose.yml": f"old\n{(planted / '.env.production').read_text()}"})
    rig.script(edit("compose.yml"))
    await (app := rig.open(Flags(permission_mode="acceptEdits"))).complete()
    assert MARK in app.of(ev.ToolFinished)[0].diff and MARK not in export(app)


def stored(mark):
    """Whether the state folder holds the text, in a checkpoint or anywhere else."""
    held = [path.read_bytes() for path in state_dir().rglob("*") if path.is_file()]
    for objects in state_dir().glob("checkpoints/**/objects"):
        command = ["git", f"--git-dir={objects.parent}", "cat-file", "--batch-all-objects", "--batch"]
        held.append(subprocess.check_output(command))
    return any(mark.encode() in each for each in held)


async def test_a_session_in_the_home_folder_copies_no_credentials(rig, home):
    fill(home, {".ssh/id_rsa": MARK, ".aws/credentials": MARK, "code/.env": MARK, "notes": "plain words"})
    rig.project = home.resolve()
    await after(rig, runs("touch a"))
    assert stored("plain words") and not stored(MARK)


async def test_a_deleted_session_leaves_nothing_behind(rig, project, monkeypatch):
    fill(project, {"a": f"old {MARK}file"})
    rig.script(edit("a"))
    await (app := rig.open(BYPASS)).complete(f"{MARK}prompt")
    await app.session.close()
    input_history.remember(project, f"{MARK}prompt")
    assert stored(f"old {MARK}file")
    monkeypatch.chdir(project)
    assert await asyncio.to_thread(main, ["sessions", "delete", app.session.id]) == 0
    assert not stored(MARK)


async def test_a_confined_script_cannot_read_secrets_above_the_start_folder(rig, project):
    fill(project, {".env": MARK, "customers/a": MARK, "open": "plain", "web/show.sh": "cat ../.env ../*/a ../open"})
    fill(project, {".tui-agent/config.toml": '[permissions]\ndeny = ["read_file(customers/**)"]'})
    sh(project, "git init -q")
    rig.project = project / "web"
    rig.script(runs("git log; sh show.sh"))
    await rig.open(Flags(sandbox=True), attended=False).complete()
    assert "plain" in rig.last.last_result() and MARK not in rig.last.history()


async def test_a_confined_script_in_a_worktree_cannot_read_the_main_checkouts_secrets(rig, project):
    fill(project, {".env": MARK, "customers/a": MARK, "open": "plain"})
    sh(project, "git init -q && git -c user.name=t -c user.email=t@x commit -qm first --allow-empty")
    sh(project, "git worktree add -q ../worktree")
    rig.project = project.parent / "worktree"
    rig.configure(f'[sandbox]\nwritable = ["{project}"]')  # or the sandbox's own /tmp would hide it
    fill(rig.project, {"show.sh": f"cd {project}; cat .env */a open"})
    rig.script(runs("sh show.sh"))
    await rig.open(Flags(sandbox=True, disallowed_tools=("read_file(customers/**)",)), attended=False).complete()
    assert "plain" in rig.last.last_result() and MARK not in rig.last.history()
    fill(rig.project, {"show.sh": f"wc -c < {project}/.env"})
    rig.script(runs("sh show.sh"))
    await rig.open(Flags(sandbox=True, allowed_tools=("read_file(.env)",)), attended=False).complete()
    assert rig.last.last_result().split()[0] == str(len(MARK))


@pytest.mark.parametrize("rule", ["read_file(./data/**)", "read_file(*.js)"])
async def test_thousands_of_denied_files_are_hidden_and_mask_no_source(rig, project, rule):
    source = "const apiKey = process.env.API_KEY;"
    fill(project, {f"data/{number}.js": f"{source} // {MARK}" for number in range(3500)})
    fill(project, {"app.ts": source, "show.sh": "cat data/1.js app.ts"})
    rig.script(runs("sh show.sh"))
    await rig.open(Flags(sandbox=True, disallowed_tools=(rule,)), attended=False).complete()
    assert source in rig.last.last_result() and MARK not in rig.last.history()


async def test_confined_git_sees_the_work_tree_as_it_is(rig, project):
    fill(project, {".env": f"KEY={MARK}"})
    sh(project, f"git init -q && git add . && {GIT} commit -qm first && touch new")
    rig.script(runs(f"{GIT} stash -uq && git stash pop -q && bash -c 'git status --short'"))
    await (app := rig.open(Flags(sandbox=True), attended=False)).complete()
    assert app.outcomes() == ["ok"] and "?? new" in rig.last.last_result() and ".env" not in rig.last.last_result()
