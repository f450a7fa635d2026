"""Turns bytes into text. Legacy encodings are never guessed."""

from __future__ import annotations

import json


def unicode_encoding(data: bytes) -> str:
    """UTF-8, unless the first four bytes show UTF-16 or UTF-32. The codec that it names drops a byte order mark."""
    return json.detect_encoding(data)


def decode(data: bytes, errors: str = "replace") -> str:
    return data.decode(unicode_encoding(data), errors)


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
