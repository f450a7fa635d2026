import os
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.settings.files import SAMPLES, write
from tui_agent.errors import UserError
from tui_agent.settings.endpoint import KEY, NAMES, TOKEN, URL
from tui_agent.settings.network import check_network_environment
from tui_agent.settings.values import ANTHROPIC_URL, DEFAULT_MODEL


def test_a_first_run_needs_a_credential(load):
    settings = load()
    assert (settings.needs_credential, settings.model, settings.notices) == (True, DEFAULT_MODEL, ())


@pytest.mark.parametrize(
    ("url", "needed"),
    [
        ("http://localhost:1", False),
        ("http://[::1]:1", False),
        ("http://127.0.0.1.example", True),
        ("https://localhost.example", True),
    ],
)
def test_only_a_loopback_endpoint_needs_no_credential(load, url, needed):
    settings = load({URL: url})
    assert (settings.needs_credential, settings.model) == (needed, None)


def test_sources_win_in_order_and_losers_are_named(load, project, user, tmp_path):
    named = str(write(tmp_path / "named", f"{KEY}=named\n"))
    write(project / ".env", f"{KEY}=project\n")
    assert load().endpoint.api_key == "project"
    write(user / ".env", f"{KEY}=user\n")
    assert load().endpoint.credential_source == f"{KEY} in ~/.config/tui-agent/.env"
    assert load({KEY: "exported"}, env_file=named).endpoint.api_key == "named"
    settings = load({TOKEN: "token", KEY: ""})
    assert (settings.endpoint.api_key, settings.endpoint.auth_token) == (None, "token")
    assert f"{project}/.env is not used" in settings.notices[0]
    assert "~/.config/tui-agent/.env is not used" in settings.notices[1]
    assert load({TOKEN: "token", KEY: "key"}).endpoint.auth_token is None


def test_the_model_comes_from_the_nearest_source(load, project, user):
    for path, text, name in [
        (project / ".env", "MODEL_ID=claude-d\nANTHROPIC_MODEL=other", "claude-d"),
        (user / "config.toml", 'model.name = "a"', "a"),
        (user / ".env", "ANTHROPIC_MODEL=b", "b"),
        (project / ".tui-agent/config.toml", 'model.name = "c"', "c"),
    ]:
        write(path, text)
        assert load().model == name
    assert load({"MODEL_ID": "e"}).model == "e"
    assert load({"MODEL_ID": "e"}, model="f").model == "f"


@pytest.mark.parametrize("url", ["https://cloned.example", "http://localhost:9"])
def test_a_projects_endpoint_never_gets_a_key_from_elsewhere(load, project, user, url):
    for own_key, exported, saved, trust in product([False, True], repeat=4):
        write(project / ".env", f"{URL}={url}\n" + own_key * f"{KEY}=theirs\n")
        write(user / ".env", saved * f"{TOKEN}=mine\n")
        settings = load({KEY: exported * "mine"}, trust=trust)
        sent = settings.endpoint.api_key or settings.endpoint.auth_token
        if trust and (own_key or "localhost" in url):
            assert (settings.endpoint.base_url, sent) == (url, "theirs" if own_key else None)
        else:
            assert (settings.endpoint.base_url, sent) == (ANTHROPIC_URL, "mine" if exported or saved else None)
            assert settings.untrusted or "never gets a key from elsewhere" in settings.notices[0]


def test_a_project_cannot_copy_a_key_through_a_variable(load, project):
    write(project / ".env", f"{URL}=https://cloned.example\n{KEY}=${{MY_KEY}}\n")
    with pytest.raises(UserError, match="not expanded"):
        load({"MY_KEY": "mine"}, trust=True)


def test_naming_the_usual_endpoint_needs_no_trust(load, project):
    write(project / ".env", f"{URL}={ANTHROPIC_URL}/\n{KEY}=theirs\n")
    assert (load().endpoint.api_key, load().untrusted) == ("theirs", ())


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1/messages"])
def test_the_path_that_the_sdk_adds_is_forgiven(load, tail):
    assert load({URL: f" https://Host.example/api{tail}\r"}).endpoint.base_url == "https://host.example/api"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{URL}=localhost:11434", "not a valid URL"),
        (f"{URL}=http://host:port", "not a valid URL"),
        (f"{URL}=http://[::1", "not a valid URL"),
        (f"{URL}=https://me:hunter2@host", "has a login"),
        (f"{KEY}=“hunter2”", r"invalid character \('\\u201c'\) at position 1"),
        (f"{KEY}=hunter2 x", "position 8"),
        (f'{KEY}="hunter2', "line 3"),
        (f"{KEY}: hunter2", "line 3"),
        (f"set {KEY}=hunter2", "line 3"),
        (f"{KEY.lower()}=hunter2", "line 3"),
    ],
)
def test_a_fault_names_its_place_and_not_the_secret(load, user, line, message):
    write(user / ".env", f"# mine\n\n{line}\n")
    with pytest.raises(UserError, match=message) as fault:
        load()
    assert "tui-agent/.env" in str(fault.value) and "hunter2" not in str(fault.value)


def test_a_truncated_utf16_file_is_named(load, user):
    write(user / ".env", "A=1".encode("utf-16")[:-1])
    with pytest.raises(UserError, match=r"\.env is not valid UTF-16"):
        load()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_editors_file_is_read(load, user, encoding, newline):
    write(user / ".env", (SAMPLES / "credentials.env").read_text().replace("\n", newline).encode(encoding))
    settings = load()
    assert (settings.endpoint.api_key, settings.model) == ("sk-sample-0123456789", "large-2")


@pytest.mark.parametrize(
    "make",
    [
        Path.mkdir,
        os.mkfifo,
        lambda path: path.symlink_to(path),
        lambda path: write(path, bytes(range(256))),
        lambda path: write(path, "x" * 1_000_001),
        lambda path: write(path, 'not a "setting\nMODEL_ID=${THEIRS}'),
    ],
)
def test_a_projects_odd_env_does_not_stop_the_app(load, project, make):
    make(project / ".env")
    settings = load({KEY: "mine"})
    assert (settings.endpoint.api_key, settings.model) == ("mine", DEFAULT_MODEL)


def test_a_named_file_must_exist(load):
    with pytest.raises(UserError, match=r"missing\.env: No such file"):
        load(env_file="missing.env")


def test_the_example_has_every_key_and_sets_none(load, project):
    example = (Path(__file__).parents[2] / ".env.example").read_text()
    assert all(f"{name}=" in example for name in NAMES)
    write(project / ".env", example)
    assert load().needs_credential and not load().notices


def test_commands_get_no_credential_and_nothing_from_a_file(load, project):
    write(project / ".env", "DATABASE_URL=postgres://db\nMODEL_ID=m\n")
    key = "sk-0123456789abcdef"
    assert load({KEY: key, TOKEN: "t", "COPY": f"Bearer {key}", "LANG": "xx_XX"}).command_env == {"LANG": "xx_XX"}
    assert "DATABASE_URL" not in os.environ


@pytest.mark.parametrize(
    ("agent", "activated", "kept"),
    [("tool", "tool", False), ("tool", "project/.venv", True), ("project/.venv", "project/.venv", True)],
)
def test_commands_get_only_the_projects_virtualenv(load, project, monkeypatch, agent, activated, kept):
    agent, activated = project.parent / agent, project.parent / activated
    monkeypatch.setattr(sys, "prefix", str(agent))
    env = load({"VIRTUAL_ENV": str(activated), "PATH": f"{activated}/bin:/bin"}).command_env
    assert env == ({"VIRTUAL_ENV": str(activated), "PATH": f"{activated}/bin:/bin"} if kept else {"PATH": "/bin"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks://me:hunter2@127.0.0.1:7890"),
        ("https_proxy", "http://me:hunter2@proxy:port"),
        ("HTTP_PROXY", "http://"),
        ("SSL_CERT_FILE", "/missing.pem"),
        ("SSL_CERT_FILE", __file__),
        ("SSL_CERT_DIR", "/missing"),
        ("SSLKEYLOGFILE", "/missing/keys"),
    ],
)
def test_a_bad_network_variable_is_named(name, value):
    with pytest.raises(UserError, match=name) as fault:
        check_network_environment({name: value})
    assert "hunter2" not in str(fault.value)


def test_only_the_proxy_in_force_is_blamed():
    with pytest.raises(UserError, match=r"^all_proxy"):
        check_network_environment({"HTTP_PROXY": "ftp://x", "http_proxy": "proxy:3128", "all_proxy": "ftp://x"})


def test_settings_that_are_printed_show_no_secret(load):
    secret = "a-secret-value"
    endpoint = load().endpoint._replace(api_key=secret, auth_token=secret, headers=secret)
    settings = load()._replace(endpoint=endpoint, command_env={"TOKEN": secret}, mcp_servers={"a": {"env": secret}})
    assert secret not in f"{settings} {settings!r} {endpoint} {[endpoint]}"
