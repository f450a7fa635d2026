"""Sorts a server's failures into what to do about them, and words them with their cure."""

from __future__ import annotations

import os
import re
from typing import Any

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
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "exceed_context_size_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_CHECK_URL = "Check ANTHROPIC_BASE_URL"


def not_the_api(endpoint: Endpoint) -> ModelError:
    return ModelError("fatal", f"{endpoint.base_url} does not answer like the Messages API. {_CHECK_URL}.")


def silence(seconds: float, begun: bool) -> ModelError:
    cure = "If it is only slow, raise idle_timeout under [model] in config.toml" if begun else "Check the server"
    return ModelError("timeout", f"The model sent nothing for {seconds:g} s. {cure}", attempts=3)


def _details(body: Any) -> tuple[str, str]:
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return "", "" if "<html" in str(error).lower() else str(error or "")
    return str(error.get("type") or error.get("code") or ""), str(error.get("message") or error.get("detail") or error)


def _seconds(retry_after: str | None) -> float | None:
    return float(retry_after) if retry_after and re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after) else None


def from_response(status: int, body: Any, retry_after: str | None, endpoint: Endpoint, model: str) -> ModelError:
    kind, message = _details(body)
    for secret in filter(None, (endpoint.api_key, endpoint.auth_token)):
        message = message.replace(secret, "[key]") if len(secret) > 8 else message
    if status == 200:  # an error event in mid-stream
        status = _STATUS_OF_TYPE.get(kind, 500)
    said = f"{status}: {one_line(message, 400).rstrip('.')}" if message else str(status)
    message = message[:2000]  # the patterns below are for sentences
    words = f"{kind} {message}"
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(words) and not _OUTPUT_LIMIT.match(message)):
        return ModelError("overflow", said)
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(words) and "per minute" not in words):
        return ModelError("fatal", f"The account is out of credit or quota ({said}). Top it up, or use another key.")
    if status in (401, 403):
        source = endpoint.credential_source
        cure = f"Check {source}, or enter another with /login" if source else "Set ANTHROPIC_API_KEY, or use /login"
        return ModelError("fatal", f"{endpoint.base_url} refused the key ({said}). {cure}.")
    if status in (400, 404) and re.search(
        r"^model\b|\bmodel\b.*(not (be )?(found|exist)|unknown)|(invalid|unknown) model", message, re.I
    ):
        return ModelError("fatal", f"The server has no model {model} ({said}). Pick one with /model or --model.")
    if status in (400, 500) and re.search(r"not support tool|tools param requires", message):
        return ModelError("fatal", f"{model} cannot call tools ({said}). Pick one that can with /model or --model.")
    if status in (404, 405) or status < 400:
        return ModelError(
            "absent",
            f"{endpoint.base_url} has no Messages API for {model or 'us'} ({said}). {_CHECK_URL} and the model's name.",
        )
    if status == 400 and _THINKING.search(message):
        return ModelError(
            "thinking", f"The server refused the model's own thinking ({said}). Start afresh with /clear."
        )
    if status in (400, 422, 500) and _IMAGE.search(message):
        return ModelError("image", f"The server refused an image ({said}). Use a model that reads images.")
    if status in (408, 409, 429) or status >= 500:
        wait = _seconds(retry_after)
        later = f". It asks for a pause of {wait:g} s" if wait else ""
        return ModelError("transient", f"The server is busy or failing ({said}){later}", wait)
    cure = "Try --model claude-opus-5-5" if "retention" in message else "Try another model, or a new session"
    return ModelError("rejected", f"The server refused the request ({said}). {cure}.")


def from_connection(error: BaseException, endpoint: Endpoint, reached: bool) -> ModelError:
    while (cause := error.__cause__ or error.__context__) is not None and (str(cause) or not str(error)):
        error = cause
    why = one_line(os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error))
    why = why or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in why:
        cure = "Point SSL_CERT_FILE at the certificates that your network uses"
        return ModelError("fatal", f"The certificate of {endpoint.base_url} is not trusted ({why}). {cure}.")
    if reached:
        return ModelError("transient", f"Lost the connection to {endpoint.base_url} ({why})")
    proxies = [name for name in os.environ if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")]
    also = "that the server is running" if is_loopback(endpoint.base_url) else " and ".join(proxies) or "your network"
    return ModelError("transient", f"Cannot reach {endpoint.base_url} ({why}). {_CHECK_URL} and {also}", attempts=3)
