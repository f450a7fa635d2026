"""Finds the proxy or certificate variable behind a connection that cannot be made."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib.util import find_spec

from tui_agent.errors import UserError
from tui_agent.system.text import one_line


def check_network_environment(environ: Mapping[str, str]) -> None:
    bypassed = environ.get("no_proxy", environ.get("NO_PROXY", ""))
    if "*" not in map(str.strip, bypassed.split(",")):
        for name, value in environ.items():
            in_force = name.islower() or name.lower() not in environ  # the lower-case spelling wins
            if value and in_force and name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
                _check_proxy(name, value)
    _check_certificates(environ)


def _check_proxy(name: str, value: str) -> None:
    """No message quotes the value, which may hold a password."""
    import httpx2

    try:
        url = httpx2.Proxy(value if "://" in value else f"http://{value}").url
        usable = bool(url.host) and "%" not in url.host and '"' not in url.host and (url.port or 80) < 65_536
    except (ValueError, httpx2.InvalidURL):
        usable = False
    if not usable:
        raise UserError(
            f"{name} is not a usable proxy. Write it as http://HOST:PORT or socks5://HOST:PORT, or unset it."
        )
    if url.scheme.startswith("socks") and not find_spec("socksio"):
        raise UserError(
            f"{name} names a SOCKS proxy, which needs the socksio package. "
            f"Install that beside tui-agent, use the proxy's http:// port, or unset {name}."
        )


def _check_certificates(environ: Mapping[str, str]) -> None:
    import ssl

    if bundle := environ.get("SSL_CERT_FILE"):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cafile=bundle)
        except OSError as error:
            problem = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UserError(
                f"SSL_CERT_FILE ({one_line(bundle)}) cannot be used: {problem}. Point it at a PEM bundle, or unset it."
            ) from None
    elif (folders := environ.get("SSL_CERT_DIR")) and not any(map(os.path.isdir, folders.split(os.pathsep))):
        raise UserError(f"SSL_CERT_DIR ({one_line(folders)}) is not a folder. Point it at one, or unset it.")
    if log := environ.get("SSLKEYLOGFILE"):
        target = log if os.path.exists(log) else os.path.dirname(log) or "."
        if os.path.isdir(log) or not os.access(target, os.W_OK):
            raise UserError(f"SSLKEYLOGFILE ({one_line(log)}) cannot be written. Point it at a file, or unset it.")
