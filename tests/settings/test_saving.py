import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.files import SAMPLES, write
from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.config import PROJECT_CONFIG
from tui_agent.settings.saving import remove_rule, save_credentials, save_rule
from tui_agent.settings.values import ANTHROPIC_URL

GATEWAY, OLD_KEY = "https://gateway.example/anthropic", "sk-sample-0123456789"
MAKE = Rule("allow", "bash(make *)", "project")


@pytest.mark.parametrize(
    ("given_values", "expected"),
    [
        (("http://localhost:1/v1", None, None), ("http://localhost:1", None, None)),
        ((None, " new\n", "m"), (ANTHROPIC_URL, "new", "m")),
        ((GATEWAY + "/", "new", None), (GATEWAY, "new", "large-2")),
        ((GATEWAY, None, "m"), (GATEWAY, OLD_KEY, "m")),
        ((None, None, "m #1"), (GATEWAY, OLD_KEY, "m #1")),
    ],
)
def test_a_key_stays_only_with_its_endpoint(load, user, given_values, expected):
    write(user / ".env", (SAMPLES / "credentials.env").read_text() + "export ANTHROPIC_AUTH_TOKEN=stale")
    path = save_credentials(*given_values)
    settings = load()
    assert (settings.endpoint.base_url, settings.endpoint.api_key, settings.model) == expected
    assert settings.endpoint.auth_token is None
    assert path.stat().st_mode & 0o777 == 0o600
    assert "# The team's gateway\n" in path.read_text() and '"postgres://db.example/café"\n' in path.read_text()


@given(key=st.from_regex(r"[a-z#=\\][!#%&(-_a-~]{0,12}", fullmatch=True))
def test_any_valid_key_replaces_a_damaged_line(load, user, key):
    write(user / ".env", 'ANTHROPIC_API_KEY="unclosed\nOTHER=1')
    path = save_credentials(None, key, None)
    assert load().endpoint.api_key == key
    assert path.read_text().startswith("OTHER=1\n")


def test_a_bad_key_saves_nothing(user):
    with pytest.raises(UserError, match="invalid character"):
        save_credentials(None, "key\nANTHROPIC_BASE_URL=http://other", None)
    assert not user.exists()


def test_a_saved_rule_is_trusted_alone_and_the_file_is_kept(load, project):
    original = (SAMPLES / "config-v1.toml").read_bytes().replace(b"\n", b"\r\n")
    path = write(project / PROJECT_CONFIG, original)
    path.chmod(0o664)
    before = load().untrusted
    save_rule(project, MAKE)
    save_rule(project, MAKE)
    assert MAKE in load().rules and load().untrusted == before
    saved = path.read_bytes()
    assert saved == original.replace(b'"bash(pytest *)"', b'"bash(pytest *)", "bash(make *)"')
    remove_rule(project, MAKE)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o664)
    write(path, saved)
    assert MAKE not in load().rules


@pytest.mark.parametrize("text", ["", "permissions.deny = []", "permissions = {deny = []}", "[ui]\n# end"])
def test_the_users_file_may_be_a_link_in_any_style(load, project, user, home, text):
    user.mkdir(parents=True)
    (user / "config.toml").symlink_to(write(home / "dotfiles/agent.toml", text))
    rule = Rule("allow", 'bash(echo "a\\b" *)', "user")
    save_rule(project, rule)
    assert load().rules == (rule,) and (user / "config.toml").is_symlink()


def test_a_newer_file_is_left_alone(project):
    path = write(project / PROJECT_CONFIG, "version = 2")
    with pytest.raises(UserError, match="newer"):
        save_rule(project, MAKE)
    assert path.read_text() == "version = 2"


def test_a_projects_link_cannot_redirect_the_write(project, user):
    user.mkdir(parents=True)
    (project / ".tui-agent").symlink_to(user)
    with pytest.raises(UserError, match="leaves the project"):
        save_rule(project, MAKE)
    assert not any(user.iterdir())
