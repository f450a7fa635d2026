"""What a credential looks like in a text."""

from __future__ import annotations

import os
import re
from functools import lru_cache

MAX_BYTES = 2_000_000  # of a file that are searched
SECRET_VARIABLE = re.compile(r"key|token|secret|passw|pwd$|pass$|credential|auth(?!or)|private|salt|dsn", re.I)
# Secret only if they hold one: most copies of these files are harmless.
MAY_HOLD_ONE = re.compile(
    r"\.(?:npmrc|yarnrc\.yml|dockercfg)|.*\.tf(?:state(?:\.backup)?|vars)|auth\.json|service[-_]?account.*\.json"
    r"|(?:.*[._-])?(?:secrets?|credentials)(?:[._-].*)?\.(?:ya?ml|json|toml|ini|txt|properties)|\.secrets?",
    re.S,
)
_PAIR = re.compile(r"""([\w.-]{1,100}+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,"']+))""")
_IN_URL = re.compile(r"://(?:[^\s/:@]*:([^\s/@]+)|([^\s/:@]{20,}))@")
_HEADER = re.compile(r"(?i)\b(?:bearer|basic|password) +([\w.+/=~-]{12,})")
_KEY_BLOCK = re.compile(r"PRIVATE KEY-----(.{1,20000}?)(?:-----END|\Z)", re.S)
_PLACEHOLDER = re.compile(
    r"[$<{%!~/]|ENC\[|(?:true|false|null|none|\d{1,5})$|.*(?:your|example|changeme|xxx|\.\.\.)", re.I
)
_SHORTEST_MASKED = 12


def values_in(text: str, any_name: bool = False) -> set[str]:
    """The credentials in a text. With `any_name`, long random values count whatever they are called."""
    found = {found[1] or found[2] for found in _IN_URL.finditer(text)} | set(_HEADER.findall(text))
    for block in _KEY_BLOCK.findall(text):
        found.update(re.findall(r"[A-Za-z0-9+/=_-]{20,}", block.replace("\\n", "\n")))
    for name, *quoted in _PAIR.findall(text):
        value = "".join(quoted)
        if SECRET_VARIABLE.search(name) or (any_name and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{24,}", value)):
            found.add(value)
    return {value for value in found if len(value) >= 4 and not _PLACEHOLDER.match(value)}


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
    return _read(path, any_name, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(1024)
def _read(path: str, any_name: bool, *version: int) -> frozenset[str]:
    if not os.path.isfile(path):  # a pipe would never open
        return frozenset()
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES)
    except OSError:
        return frozenset()
    return frozenset(values_in(text, any_name) | set(text.split() if any_name and len(text.split()) == 1 else ()))
