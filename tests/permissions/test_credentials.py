"""Which files hold a credential, and which values are masked."""

import pytest

from tests.settings.files import write
from tui_agent.permissions.policy import RulePolicy
from tui_agent.permissions.secrets import ProjectSecrets

VALUE = "q8Zr2Lw9Xk4Tn7Vb"


def secrets_of(project):
    secrets = ProjectSecrets(RulePolicy(project, []), {}, ())
    secrets.refresh()
    return secrets


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("terraform.tfstate", f'{{"outputs": {{"db_password": {{\n"value": "{VALUE}"}}}}}}'),
        ("terraform.tfstate", f'{{"db": {{"value": "{VALUE}",\n"type": "string", "sensitive": true}}}}'),
        ("secret.yaml", f"kind: Secret\ndata:\n  db-url: {VALUE}==\n"),
        ("secrets.yaml", f"stripe: sk_live_{VALUE}\n"),
        ("secrets.yaml", f"password: |\n  {VALUE}\n"),
        ("secrets.yaml", f'password: "${VALUE}"\n'),
        ("secrets.yaml", f"aws_secret_access_key: /{VALUE}\n"),
        (".npmrc", f"//npm.test/:_authToken={VALUE}\n"),
        (".secret", f"{VALUE}\n"),
    ],
)
def test_a_file_with_a_credential_is_secret_and_the_value_is_masked(project, name, text):
    assert RulePolicy(project, []).hidden(write(project / name, text))
    assert VALUE not in secrets_of(project).mask(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("auth.json", '{"password": "Password", "forgotPassword": "Forgot it?", "newPassword": "Contraseña"}'),
        ("prod.tfvars", 'key_name = "web-server"\nami = "ami-0abc123def4567890"\npartition_key = "user_id"'),
        ("secret.yaml", "name: db-credentials\nkey: db-url\npassword: {{ .Values.password }}\ntoken: $TOKEN"),
        ("secrets.yaml", f"password: ENC[AES256_GCM,data:{VALUE}]\nrecipient: age1{VALUE}"),
        ("external-secret.yaml", "- secretKey: database-url\n  remoteRef:\n    key: prod/api/database"),
        ("secrets.toml", 'password = "/run/secrets/db"'),
        (".git/config", "[credential]\nhelper = store\n[user]\nsigningkey = 3AA5C34371567BD2"),
    ],
)
def test_a_file_that_only_speaks_of_credentials_is_ordinary(project, name, text):
    assert not RulePolicy(project, []).hidden(write(project / name, text))


def test_names_in_an_env_file_are_not_masked(project):
    names = {
        "AUTH_PROVIDER": "GoogleOAuthProvider",
        "TOKENIZER": "Qwen/Qwen2.5-7B",
        "M": "claude-sonnet-4-5-20250929",
    }
    names |= {"SENTRY_RELEASE": "3f786850e387550fdab836ed7e6dc881de23001b", "AUTH_COOKIE_NAME": "acmeSessionId"}
    write(project / ".env", "".join(f"{name}={value}\n" for name, value in (names | {"OTHER": VALUE}).items()))
    source = " ".join(names.values())
    assert secrets_of(project).mask(f"{source} {VALUE}").startswith(f"{source} [masked:")


def test_a_mask_is_known_after_its_secret_has_changed(project):
    write(project / ".env", f"PASSWORD={VALUE}\n")
    mask = secrets_of(project).mask(VALUE)
    write(project / ".env", "PASSWORD=another\n")
    assert secrets_of(project).holds_mask(f"password: {mask}")
