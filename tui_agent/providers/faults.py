"""Turns a server's failure, in any wire format, into a ModelError: its kind, its cause and the fix."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from tui_agent.engine.model import ModelError
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.values import Endpoint
from tui_agent.system.text import one_line

_OVERFLOW = re.compile(
    r"(prompt|input|request|conversation) (is )?too (long|large)|exceed_context_size|request_too_large"
    r"|context[ _](length|window|size|limit)|maximum (context|prompt)|too many (input )?(tokens|images)"
    r"|exceed\w* (\w+ ){0,3}(token limit|max\w* (\w+ )?(length|tokens))|reduce the length|range of input length"
    r"|prompt exceeds|(input|prompt) token count|too much media|超[过出].{0,12}(长度|上下文|限制)|超长",
    re.I,
)
_OUTPUT_LIMIT = re.compile(r"^(?!.*(context|input|prompt)).*max_tokens", re.I | re.S)
_THINKING = re.compile(r"signature|different conversation|thinking`? (or \S+ )?blocks?", re.I)
_IMAGE = re.compile(r"image|multimodal|\bvision", re.I)
_QUOTA = re.compile(r"quota|credit|\bbalance\b|billing|(spend|usage) limit|payment|recharge|余额", re.I)
_UNKNOWN_MODEL = re.compile(r"^model\b|\bmodel\b.*(not (be )?(found|exist)|unknown)|(invalid|unknown) model", re.I)
_NO_TOOLS = re.compile(r"not support tool|tools param requires")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_CHECK_URL = "Check ANTHROPIC_BASE_URL"


class ErrorBody(NamedTuple):
    """What a server says about a failure."""

    type: str
    message: str


class RejectedError(ModelError):
    """The server finds this request invalid. Only `server_message` may be searched for the reason."""

    def __init__(self, message: str, server_message: str) -> None:
        super().__init__("rejected", message)
        self.server_message = server_message


class UnknownModelError(ModelError):
    """The server answers, but has no such model."""


class UnreachableError(ModelError):
    """No connection to the server could be made."""


def not_the_api(endpoint: Endpoint) -> ModelError:
    return ModelError("fatal", f"{endpoint.base_url} does not answer like a model API. {_CHECK_URL}.")


def garbled_event() -> ModelError:
    return ModelError("transient", "The server sent a garbled event", attempts=3)


def from_timeout(seconds: float, reply_started: bool) -> ModelError:
    fix = "If it is only slow, raise idle_timeout under [model] in config.toml" if reply_started else "Check the server"
    return ModelError("timeout", f"The model sent nothing for {seconds:g} s. {fix}", attempts=3)


def parse_error(body: Any) -> ErrorBody:
    """Accepts the shapes that Anthropic's, OpenAI's and local servers use, and plain text."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return ErrorBody("", "" if "<html" in str(error).lower() else str(error or ""))
    message = error.get("message") or error.get("detail") or error
    return ErrorBody(str(error.get("type") or error.get("code") or ""), str(message))


def from_response(
    status: int, error: ErrorBody, *, endpoint: Endpoint, model: str, retry_after: str | None = None
) -> ModelError:
    message = _without_key(error.message, endpoint)[:2000]  # the patterns are too slow for a long text
    cause = f"{status}: {one_line(message, 400).rstrip('.')}" if message else str(status)
    text = f"{error.type} {message}"
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(text) and not _OUTPUT_LIMIT.match(message)):
        return ModelError("overflow", cause)
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text) and "per minute" not in text):
        return ModelError("fatal", f"The account is out of credit or quota ({cause}). Add credit, or use another key.")
    if status in (401, 403):
        source = endpoint.credential_source
        fix = f"Check {source}, or enter another with /login" if source else "Set ANTHROPIC_API_KEY, or use /login"
        if endpoint.withheld_key:
            fix = f"{endpoint.withheld_key} was not sent: put ANTHROPIC_BASE_URL beside it, or use /login"
        return ModelError("fatal", f"{endpoint.base_url} refused the key ({cause}). {fix}.")
    if status in (400, 404) and _UNKNOWN_MODEL.search(message):
        fix = "Pick one with /model or --model"
        return UnknownModelError("fatal", f"The server has no model {model} ({cause}). {fix}.")
    if status in (400, 500) and _NO_TOOLS.search(message):
        return ModelError("fatal", f"{model} cannot call tools ({cause}). Pick one that can with /model or --model.")
    if status in (404, 405) or status < 400:
        problem = f"{endpoint.base_url} does not serve this API" + (f" for {model}" if model else "")
        return ModelError("absent", f"{problem} ({cause}). {_CHECK_URL} and the model's name.")
    if status == 400 and _THINKING.search(message):
        return ModelError("thinking", f"The server refused the model's own thinking ({cause}). Start over with /clear.")
    if status in (400, 422, 500) and _IMAGE.search(message):
        return ModelError("image", f"The server refused an image ({cause}). Use a model that reads images.")
    if status in (408, 409, 429) or status >= 500:
        wait = _parse_seconds(retry_after)
        pause = f". It asks for a pause of {wait:g} s" if wait else ""
        return ModelError("transient", f"The server is busy or failing ({cause}){pause}", retry_after=wait)
    fix = "Try --model claude-opus-5-5" if "retention" in message else "Try another model, or a new session"
    return RejectedError(f"The server refused the request ({cause}). {fix}.", message)


def from_connection(error: BaseException, endpoint: Endpoint, *, has_connected: bool) -> ModelError:
    cause, url = _root_cause(error), endpoint.base_url
    if "CERTIFICATE_VERIFY_FAILED" in cause:  # OpenSSL's error code
        fix = "Point SSL_CERT_FILE at the certificates that your network uses"
        return ModelError("fatal", f"The certificate of {url} is not trusted ({cause}). {fix}.")
    if has_connected:
        return ModelError("transient", f"Lost the connection to {url} ({cause})")
    proxies = [name for name in os.environ if name.upper() in _PROXY_VARIABLES]
    suspect = "that the server is running" if is_loopback(url) else " and ".join(proxies) or "your network"
    return UnreachableError("transient", f"Cannot reach {url} ({cause}). {_CHECK_URL} and {suspect}", attempts=3)


def _root_cause(error: BaseException) -> str:
    """The message of the innermost exception that has one."""
    while (cause := error.__cause__ or error.__context__) is not None and (str(cause) or not str(error)):
        error = cause
    message = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
    return one_line(message) or type(error).__name__


def _without_key(message: str, endpoint: Endpoint) -> str:
    for secret in (endpoint.api_key, endpoint.auth_token):
        if secret and len(secret) > 8:
            message = message.replace(secret, "[key]")
    return message


def _parse_seconds(retry_after: str | None) -> float | None:
    return float(retry_after) if retry_after and re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after) else None
