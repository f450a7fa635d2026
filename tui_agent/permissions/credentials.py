"""What a credential looks like in a text."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from tui_agent.system.decoding import decode
from tui_agent.system.reading import read_regular
from tui_agent.system.regex import regex

MAX_BYTES = 2_000_000  # of a file that are searched
_SECRETS_FILE = r"(?:.*[._-])?(?:secrets?|credentials)(?:[._-].*)?\.(?:ya?ml|json|toml|ini|txt|properties)|\.secrets?"
_CONFIG_FILE = (
    r"\.(?:npmrc|yarnrc\.yml|dockercfg)|.*\.tf(?:state(?:\.backup)?|vars)|auth\.json|service[-_]?account.*\.json"
)
# These are secret only if they hold a credential: most copies of them are harmless.
MAY_HOLD_CREDENTIAL = regex(f"{_SECRETS_FILE}|{_CONFIG_FILE}", re.S)

SECRET_VARIABLE = regex(r"key|token|secret|passw|pwd$|pass$|credential|auth(?!or)|private|salt|dsn", re.I)
# A name that ends like this is the credential's own. Others, such as `key_name`, may only say something about one.
_CREDENTIAL_NAME = regex(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|auth|credentials?|salt|dsn"
    r"|(?:api|access|secret|private|master|signing|encryption|license)[_.-]?key(?:_base)?)"
    r"(?:[_.-]?\d+|[_.-](?:prod\w*|dev\w*|staging|live|test))?$",
    re.I,
)
_PUBLIC_NAME = regex(
    r"public.*key|publishable|^(?:user\.)?signingkey$|(?:^|[_.-])(?:release|version|commit|sha|revision)$", re.I
)
_PAIR = regex(
    r"""([\w.-]{1,100}+)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:[|>][+-]?\r?\n[+-]?[ \t]++|\{[\s+-]*+"value":[ \t]*+)?"""  # a YAML block, or one of Terraform's outputs
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,"']+))"""
)
_SENSITIVE_OUTPUT = regex(r'"value":\s*+"([^"\n]++)"[^{}]{0,100}"sensitive":\s*+true')
_IN_URL = regex(r"://(?:[^\s/:@]*:([^\s/@]+)|([^\s/:@]{20,}))@")
_HEADER = regex(r"(?i)\b(?:bearer|basic|password) +([\w.+/=~-]{12,})", re.A)
_KEY_BLOCK = regex(r"PRIVATE KEY-----(.{1,20000}?)(?:-----END|\Z)", re.S)
_ENCRYPTED = regex(r"ENC\[|encryptedData")
_PLACEHOLDER = regex(
    r"\$(?:[{(]|[A-Z_][A-Z0-9_]*$|[a-z_]+$)|ENC\[|(?i:(?:true|false|null|none|password|\d{1,5})$"
    r"|.*(?:your|example|changeme|xxx|\.\.\.))"
)
_PATH_OR_PROSE = regex(r"[<{%!~/]|[A-Z][a-z']*(?: |[.:?!]*$)|.*[^\0-\x7f]")
_SHORTEST_MASKED = 12


def _looks_random(value: str) -> bool:
    """Whether it has a long run of letters and digits that is not mostly words, as `GoogleOAuthProvider` is."""
    for run in re.findall(r"[A-Za-z0-9]{12,}", value):
        in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}", run)))
        if in_words < 0.7 * len(run) and not re.fullmatch(r"\d+|[A-Z]+", run):
            return True
    return False


def _is_real(value: str) -> bool:
    if len(value) < 4 or _PLACEHOLDER.match(value):
        return False
    return _looks_random(value) or not _PATH_OR_PROSE.match(value)


def is_credential(name: str, value: str, any_name: bool = False) -> bool:
    """With `any_name`, a random value counts whatever it is called."""
    if _PUBLIC_NAME.search(name) or (name == "secretKey" and re.fullmatch(r"[a-z_.-]+|[A-Z_]+", value)):
        return False  # the latter is how Kubernetes refers to one
    if _CREDENTIAL_NAME.search(name):
        return _is_real(value)
    is_token = bool(re.fullmatch(r"[\w+/=.$-]+", value)) and _looks_random(value)
    return is_token and (any_name or bool(SECRET_VARIABLE.search(name))) and _is_real(value)


def is_secrets_file(path: str) -> bool:
    """Whether its name says that every value in it is a secret."""
    return bool(re.fullmatch(_SECRETS_FILE, os.path.basename(path)[-255:].lower(), re.S))


def values_in(text: str, any_name: bool = False) -> set[str]:
    """The credentials in a text."""
    found = {match[1] or match[2] for match in _IN_URL.finditer(text)} | set(_SENSITIVE_OUTPUT.findall(text))
    found.update(value for value in _HEADER.findall(text) if not re.fullmatch(r"[A-Z]?[a-z.-]+", value))
    for block in _KEY_BLOCK.findall(text):
        found.update(re.findall(r"[A-Za-z0-9+/=_-]{20,}", block.replace("\\n", "\n")))
    any_name = any_name and not _ENCRYPTED.search(text)
    return {*filter(_is_real, found), *(value for name, value in _pairs(text) if is_credential(name, value, any_name))}


def _pairs(text: str) -> list[tuple[str, str]]:
    return [(name, "".join(spellings)) for name, *spellings in _PAIR.findall(text)]


def env_text_holds_secret(text: str) -> bool:
    """For the text of a .env file, where a name that hints at a secret is enough."""
    hinted = (value for name, value in _pairs(text) if SECRET_VARIABLE.search(name) and not _PUBLIC_NAME.search(name))
    return any(map(_is_real, hinted)) or bool(values_in(text, any_name=True))


def env_file_holds_secret(path: str) -> bool:
    return env_text_holds_secret(_read_text(path))


def worth_masking(value: str) -> bool:
    """A short or plain value, such as `postgres`, also stands in ordinary text."""
    return (
        len(value) >= _SHORTEST_MASKED and " " not in value and not re.fullmatch(r"[a-z_.-]+|[A-Z_]+|\w+://.*", value)
    )


def values_in_file(path: str, any_name: bool = False) -> frozenset[str]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return frozenset()
    return _read(path, any_name or is_secrets_file(path), (status.st_ino, status.st_size, status.st_ctime_ns))


def _read_text(path: str) -> str:
    return decode(read_regular(os.path.realpath(path), MAX_BYTES) or b"")


@lru_cache(1024)
def _read(path: str, any_name: bool, version: tuple[int, ...]) -> frozenset[str]:
    """`version` only renews the cache."""
    text = _read_text(path)
    words = text.split()
    if any_name and len(words) == 1 and not _PAIR.search(text.rstrip("=\r\n")) and _is_real(words[0]):
        return frozenset(words)  # the file is nothing but a key
    return frozenset(values_in(text, any_name))
