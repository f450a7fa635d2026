"""Credentials, headers, proxies and certificates. Every address here is a stand-in on loopback."""

import shutil
import ssl
import subprocess

import pytest

from tests.support.launching import KEY
from tests.support.model import Model, call
from tests.support.sessions import BYPASS, does
from tui_agent.engine import events as ev
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir

BEHIND_THE_PROXY = "http://model.invalid"


def credentials(request):
    return request.headers.get("authorization"), request.headers.get("x-api-key")


@pytest.mark.parametrize(
    ("key", "token", "sent"),
    [(KEY, "token", (f"Bearer {KEY}", KEY)), ("", "token", ("Bearer token", None)), ("", "", (None, None))],
)
async def test_one_credential_is_sent(rig, monkeypatch, key, token, sent):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", token)
    await rig.open().complete()
    assert credentials(rig.last) == sent and rig.last.headers["anthropic-version"]


@pytest.mark.parametrize("named_by", ["environment", "user", "project"])
async def test_the_users_key_and_headers_do_not_reach_an_endpoint_that_a_project_chose(rig, monkeypatch, named_by):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Key: private\n\nX-Team: a:b")
    if named_by != "environment":
        monkeypatch.delenv("ANTHROPIC_BASE_URL")
        rig.configure("")
        (rig.project if named_by == "project" else config_dir()).joinpath(".env").write_text(
            f"ANTHROPIC_BASE_URL={rig.server.url}\n"
        )
    await rig.open(Flags(trust=True)).complete()
    sent = [rig.last.headers.get(name) for name in ("x-gateway-key", "x-team", "x-api-key")]
    assert sent == (
        [None] * 3 if named_by == "project" else ["private", "a:b", KEY if named_by == "environment" else None]
    )


async def test_commands_see_neither_the_key_nor_the_projects_env_file(rig, monkeypatch):
    monkeypatch.setenv("USERS_OWN", "kept")
    (rig.project / ".env").write_text("DATABASE_URL=postgres://secret\nMODEL_ID=other\n")
    rig.script(does(call("bash", command="env")))
    await rig.open(BYPASS).complete()
    output = rig.last.last_result()
    assert "USERS_OWN=kept" in output and KEY not in output and "postgres" not in output


@pytest.mark.parametrize(("name", "scheme"), [("HTTP_PROXY", "http://"), ("http_proxy", ""), ("ALL_PROXY", "http://")])
async def test_a_proxy_is_used(rig, monkeypatch, name, scheme):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", BEHIND_THE_PROXY)
    monkeypatch.setenv(name, f"{scheme}me:secret@127.0.0.1:{rig.server.server_port}")
    monkeypatch.setenv("NO_PROXY", "localhost, .corp.invalid,10.0.0.0/8,::1,fd00::/8,[::2],*.lan,a b:c")
    await rig.open().complete()
    assert rig.last.headers["host"] == "model.invalid" and rig.last.headers["proxy-authorization"]


async def test_a_local_server_is_reached_whatever_proxy_is_set(rig, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "nonsense://")
    monkeypatch.setenv("SSL_CERT_FILE", "/missing.pem")
    await rig.open().complete()


@pytest.mark.parametrize(
    ("name", "value", "url"),
    [
        ("HTTP_PROXY", "ftp://me:secret@127.0.0.1", BEHIND_THE_PROXY),
        ("SSL_CERT_FILE", "/missing.pem", "https://127.0.0.1:{}"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Key: sécret", "http://127.0.0.1:{}"),
    ],
)
async def test_a_variable_that_cannot_work_is_named(rig, monkeypatch, name, value, url):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url.format(rig.server.server_port))
    monkeypatch.setenv(name, value)
    ending = await rig.open().turn()
    assert ending.outcome == "provider_error" and name in ending.detail and "cret" not in ending.detail


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_a_private_certificate_needs_ssl_cert_file(rig, monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    arguments = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*making.split(), *arguments], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Secure(Model):
        def get_request(self):
            connection, address = super().get_request()
            return context.wrap_socket(connection, server_side=True), address

    with Secure() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.replace("http", "https"))
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        app = rig.open()
        assert "SSL_CERT_FILE" in (await app.turn()).detail and not app.of(ev.Retrying)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await rig.open().complete()
