"""A key goes only to the server that it was given for."""

import os
import shutil
import stat
import threading
from itertools import product

import pytest

from tests.permissions.test_git_settings import git
from tests.settings.files import SAMPLES, write
from tui_agent.errors import UserError
from tui_agent.settings import files
from tui_agent.settings.endpoint import HEADERS, KEY, URL
from tui_agent.settings.load import load_settings
from tui_agent.settings.saving import save_credentials
from tui_agent.settings.values import ANTHROPIC_URL, DEFAULT_MODEL, Flags

THIRD, FOURTH = "https://third.example", "http://fourth.example"


def sent(settings):
    return settings.endpoint.base_url, settings.endpoint.api_key


def test_whatever_stands_where_a_key_reaches_only_its_own_server(load, project, user):
    choices = [(url, key) for url in ("", THIRD, FOURTH) for key in (False, True)]
    for given in product(choices, repeat=3):
        exported, local, saved = ({URL: url, KEY: f"for-{url or ANTHROPIC_URL}" * key} for url, key in given)
        for path, source in ((project / ".env", local), (user / ".env", saved)):
            write(path, "".join(f"{name}={value}\n" for name, value in source.items() if value))
        address, key = sent(load(exported, trust=True))
        assert key in (None, f"for-{address}"), given
        assert key or not (exported[URL] and exported[KEY])
        assert address == saved[URL] or exported[URL] or local[URL] or not saved[URL]


def test_a_key_that_is_held_back_is_named(load, user):
    write(user / ".env", f"{KEY}=saved\n")
    settings = load({URL: THIRD})
    assert settings.needs_credential and f"is not sent to {THIRD}" in settings.notices[0]


def test_what_a_project_has_for_its_own_code_counts_only_if_you_have_nothing(load, project, user):
    write(project / ".env", f"{KEY}=your-key-here\nMODEL_ID=bert-base-uncased\n")
    assert (load().endpoint.api_key, load().model) == ("your-key-here", DEFAULT_MODEL)
    write(user / ".env", f"{KEY}=mine\nMODEL_ID=claude-mine\n")
    assert (load().endpoint.api_key, load().model) == ("mine", "claude-mine")


def test_a_login_elsewhere_keeps_the_saved_key(load, user):
    save_credentials(None, "first", None)
    save_credentials("http://localhost:8080", None, "local")
    assert sent(load()) == ("http://localhost:8080", None)
    assert sent(load({URL: ANTHROPIC_URL})) == (ANTHROPIC_URL, "first")
    assert stat.S_IMODE((user / "keys.json").stat().st_mode) == 0o600


def test_saved_keys_of_version_1_open_and_newer_ones_are_refused(load, user):
    user.mkdir(parents=True)
    shutil.copy(SAMPLES / "keys-v1.json", user / "keys.json")
    assert sent(load({URL: THIRD})) == (THIRD, "dummy")
    write(user / "keys.json", '{"version": 2}')
    with pytest.raises(UserError, match="newer"):
        load()


def test_headers_follow_the_endpoint_that_stands_beside_them(load, tmp_path):
    named = str(write(tmp_path / "named", f"{URL}={FOURTH}\n{KEY}=named\n"))
    exported = {URL: THIRD, HEADERS: "X-Key: private"}
    assert (load(exported).endpoint.headers, load(exported, env_file=named).endpoint.headers) == ("X-Key: private", "")


@pytest.mark.parametrize("answers", [True, False])
def test_an_env_file_may_be_a_pipe(load, project, monkeypatch, answers):
    os.mkfifo(project / ".env")
    if answers:
        threading.Thread(target=(project / ".env").write_text, args=[f"{KEY}=piped\n"], daemon=True).start()
        assert load().endpoint.api_key == load().endpoint.api_key == "piped"
    else:
        monkeypatch.setattr(files, "PIPE_SECONDS", 0.01)
        assert "no answer in time" in load().notices[0]


def test_a_key_among_the_headers_counts_as_an_exported_key(load, user):
    write(user / ".env", f"{URL}={THIRD}\n{KEY}=saved\n")
    headers = "Authorization: Bearer exported\nX-Team: a"
    settings = load({HEADERS: headers})
    assert settings.endpoint.headers == "X-Team: a" and HEADERS in settings.notices[0]
    assert load({HEADERS: headers, URL: THIRD}).endpoint.headers == headers


@pytest.mark.parametrize("start", ["project/ml", "worktree", "worktree/ml"])
def test_the_nearest_env_file_that_names_an_endpoint_holds(project, start):
    write(project / "ml/.env", "MODEL_ID=bert-base-uncased\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["worktree", "add", "../worktree"]):
        git(project, *arguments)
    write(project / ".env", f"{URL}={THIRD}\n{KEY}=private\nMODEL_ID=local\n")
    settings = load_settings(project.parent / start, Flags(trust=True), {})
    assert (*sent(settings), settings.model) == (THIRD, "private", "local")
