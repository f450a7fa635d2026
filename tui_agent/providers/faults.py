"""Turns a server's failure, in any wire format, into a ModelError: its kind, its cause and the fix."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tui_agent.engine.model import Fault, ModelError
from tui_agent.providers.wire_format import as_object, as_objects
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.values import Endpoint
from tui_agent.system.regex import regex
from tui_agent.system.text import Json, one_line

_OVERFLOW = regex(
    r"(prompt|input|request|conversation) (is )?too (long|large)|exceed_context_size|request_too_large"
    r"|context[ _](length|window|size|limit)|maximum (context|prompt)|too many (input )?(tokens|images)"
    r"|exceed\w* (\w+ ){0,3}(token limit|max\w* (\w+ )?(length|tokens))|reduce the length|range of input length"
    r"|prompt exceeds|(input|prompt) token count|too much media|no user query found"
    r"|超[过出].{0,12}(长度|上下文|限制)|超长",
    re.I,
)
_OUTPUT_LIMIT = regex(r"^(?!.*(context|input|prompt)).*max_(completion_|output_)?tokens", re.I | re.S)
_THINKING = regex(
    r"signature|different conversation|thinking`? (or \S+ )?blocks?|type 'reasoning'|'reasoning' item|reasoning item"
    r"|invalid_encrypted_content|encrypted content.*(verified|decrypted)",
    re.I,
)
_IMAGE = regex(r"image|multimodal|\bvision", re.I)
_NO_IMAGES = regex(
    r"unknown variant `image_url`|not support (image input|images\b|vision)|not a multimodal"
    r"|image input is not supported|image_url is only supported",
    re.I,
)
_QUOTA = regex(r"quota|credit|\bbalance\b|billing|(spend|usage) limit|payment|recharge|余额", re.I)
_UNKNOWN_MODEL = regex(r"^model\b|\bmodel\b.*(not (be )?(found|exist)|unknown)|(invalid|unknown) model", re.I)
_NO_TOOLS = regex(r"not support tool|tools param requires|enable-auto-tool-choice|endpoints found that support tool")
_STATED_DELAY = regex(r"(?:retry|try again) (?:in|after) (?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?) ?(ms|s)", re.I)
# An error event in mid-stream has no HTTP status of its own.
_STATUS_OF_TYPE = {
    **dict.fromkeys(("invalid_request_error", "exceed_context_size_error", "context_length_exceeded"), 400),
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "insufficient_quota"), 429),
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "overloaded_error": 529,
    "invalid_prompt": 400,
}
# A code says more than the words, which may sound like something else.
_FAULT_OF_CODE: dict[str, Fault] = {
    **dict.fromkeys(("context_length_exceeded", "exceed_context_size_error"), "overflow"),
    **dict.fromkeys(("image_dimensions_too_large", "media_processing_failed", "media_download_failed"), "image"),
    **dict.fromkeys(("request_body_timeout", "schema_compilation_rate_limit_exceeded"), "transient"),
    **dict.fromkeys(("ip_not_in_allowed_range", "region_not_supported", "api_key_requester_unconfirmed"), "fatal"),
    **dict.fromkeys(("available_tools_limit_exceeded", "document_text_limit_exceeded", "tool_name_conflict"), "fatal"),
}
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


class ErrorBody(NamedTuple):
    """What a server says about a failure."""

    type: str
    message: str
    code: str = ""
    delay: float | None = None  # seconds, if it states one
    request_id: str = ""


class RejectedError(ModelError):
    """The server finds this request invalid. Only `server_message` may be searched for the reason."""

    def __init__(self, message: str, server_message: str) -> None:
        super().__init__("rejected", message)
        self.server_message = server_message


class ImagesRejectedError(RejectedError):
    """The model reads none at all."""


class UnknownModelError(ModelError):
    """The server answers, but has no such model."""


class RefusedKeyError(ModelError):
    """The server wants a key, or another one."""


class UnreachableError(ModelError):
    """No connection to the server could be made."""


def not_the_api(endpoint: Endpoint) -> ModelError:
    return ModelError("absent", f"{endpoint.base_url} does not answer like a model API. Check {endpoint.url_setting}.")


def garbled_event() -> ModelError:
    return ModelError("transient", "The server sent a garbled event", attempts=3)


def from_timeout(seconds: float, reply_started: bool) -> ModelError:
    fix = "If it is only slow, raise idle_timeout under [model] in config.toml" if reply_started else "Check the server"
    return ModelError("timeout", f"The model sent nothing for {seconds:g} s. {fix}", attempts=3)


def error_in(event: Json) -> ErrorBody | None:
    """In an event of a stream, or in a body that came with status 200."""
    if event.get("type") == "response.failed":
        return parse_error(as_object(event.get("response")).get("error") or "The response failed")
    return parse_error(event) if event.get("type") == "error" or event.get("error") else None


def status_of(error: ErrorBody) -> int:
    if "unexpected endpoint" in error.message.lower():  # LM Studio's 404
        return 404
    stated = int(error.code) if re.fullmatch(r"[45]\d\d", error.code) else None
    return stated or _STATUS_OF_TYPE.get(error.code) or _STATUS_OF_TYPE.get(error.type, 500)


def parse_error(body: Any) -> ErrorBody:
    """Accepts the shapes that Anthropic's, OpenAI's, Google's and local servers use, and plain text."""
    body = body[0] if isinstance(body, list) and body else body
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return ErrorBody("", "" if "<html" in str(error).lower() else str(error or ""))
    message = str(error.get("message") or error.get("detail") or error)
    if upstream := as_object(error.get("metadata")).get("raw"):  # OpenRouter's own words say nothing
        message += f": {upstream}"
    if isinstance(name := error.get("param"), str) and name not in message:
        message = f"{message.rstrip('.')} ({name})"
    delays = [str(each.get("retryDelay", "")).removesuffix("s") for each in as_objects(error.get("details"))]
    delay = next(filter(None, map(_parse_seconds, delays)), None)
    if delay is None and (stated := _STATED_DELAY.search(message[:2000])):
        delay = 60 * int(stated[1] or 0) + float(stated[2]) / (1000 if stated[3] == "ms" else 1)
    code = as_object(error.get("details")).get("error_code") or error.get("code") or ""
    return ErrorBody(str(error.get("type") or code), message, str(code), delay, str(body.get("request_id") or ""))


def from_response(
    status: int, error: ErrorBody, *, endpoint: Endpoint, model: str, headers: Mapping[str, str] = {}
) -> ModelError:
    milliseconds = _parse_seconds(headers.get("retry-after-ms"))
    delays = (milliseconds and milliseconds / 1000, _parse_seconds(headers.get("retry-after")), error.delay)
    error = error._replace(
        delay=next((delay for delay in delays if delay is not None), None),
        request_id=headers.get("request-id") or headers.get("x-request-id") or error.request_id,
    )
    found = _classified(status, error, endpoint, model)
    if headers.get("x-should-retry") == "true" and found.fault in ("fatal", "rejected", "absent"):
        return ModelError("transient", str(found).removesuffix("."), error.delay)
    if headers.get("x-should-retry") == "false" and found.fault == "transient":
        return ModelError("fatal", f"{found}. It says that another try would not help.")
    return found


def _refused_key(endpoint: Endpoint, cause: str) -> ModelError:
    source = endpoint.credential_source
    fix = f"Check {source}, or enter another with /login" if source else f"Set {endpoint.key_variable}, or use /login"
    fix = endpoint.withheld_key or (fix if source or endpoint.key_variable else "Give it one with /login")
    unsent = f" {endpoint.unsent_credential} is set too, but only {source} was sent." * bool(endpoint.unsent_credential)
    return RefusedKeyError("fatal", f"{endpoint.base_url} refused the key ({cause}).{unsent} {fix}.")


def _classified(status: int, error: ErrorBody, endpoint: Endpoint, model: str) -> ModelError:
    message = _without_key(error.message, endpoint)[:2000]  # the patterns are too slow for a long text
    cause = f"{status}: {one_line(message, 400).rstrip('.')}" if message else str(status)
    cause += f"; request {one_line(error.request_id, 80)}" if error.request_id else ""
    text = f"{error.type} {error.code.replace('_', ' ')} {error.code} {message}"
    if fault := _FAULT_OF_CODE.get(error.code) or _FAULT_OF_CODE.get(error.type):
        advice = "" if fault == "transient" else "."
        return ModelError(
            fault, f"The server refused the request ({error.code or error.type}, {cause}){advice}", error.delay
        )
    if status < 500 and re.search(r"workspace[-_ ]id", text, re.I):
        why = "was not accepted" if endpoint.workspace else "is needed, since this key belongs to no single workspace"
        return ModelError("fatal", f"A workspace's id {why} ({cause}). Set ANTHROPIC_WORKSPACE_ID in your .env.")
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(text) and not _OUTPUT_LIMIT.match(message)):
        return ModelError("overflow", cause)
    is_paced = error.delay is not None or "has been exhausted" in message  # Google's words for a rate limit
    will_pass = "per minute" in text or (status == 429 and is_paced and "spend" not in error.code)
    if status == 429 and message.startswith("Request too large"):  # for what the account may send in a minute
        return ModelError("overflow", cause)
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text) and not will_pass):
        return ModelError("fatal", f"The account is out of credit or quota ({cause}). Add credit, or use another key.")
    if status == 403 and re.search(r"(?i)access to (the )?model|moderation|flagged", message):
        return ModelError("fatal", f"The server does not allow this ({cause}). Pick another model with /model.")
    if status in (401, 403) or (status == 400 and re.search(r"(?i)api key not valid|pass a valid api key", message)):
        return _refused_key(endpoint, cause)
    if status in (400, 404) and _UNKNOWN_MODEL.search(message):
        fix = "Pick one with /model or --model"
        return UnknownModelError("fatal", f"The server has no model {model} ({cause}). {fix}.")
    if status in (400, 404, 500) and _NO_TOOLS.search(message):
        return ModelError("fatal", f"{model} cannot call tools ({cause}). Pick one that can with /model or --model.")
    if status in (404, 405) or status < 400:
        problem = f"{endpoint.base_url} does not serve this API" + (f" for {model}" if model else "")
        fix = f"Check {endpoint.url_setting} and the model's name. /login finds out which format a server speaks"
        return ModelError("absent", f"{problem} ({cause}). {fix}.")
    if status == 400 and _THINKING.search(message):
        return ModelError("thinking", f"The server refused the model's own thinking ({cause}). Start over with /clear.")
    if status in (400, 422, 500) and _NO_IMAGES.search(message):
        return ImagesRejectedError(f"{model} does not read images ({cause}). Use a model that does.", message)
    if status in (400, 422, 500) and _IMAGE.search(message):
        return ModelError("image", f"The server refused an image ({cause}). Use a model that reads images.")
    if status in (408, 409, 429) or status >= 500:
        wait = error.delay
        pause = f". It asks for a pause of {wait:g} s" if wait else ""
        problem = f"The server is busy or failing ({cause}){pause}"
        if endpoint.is_patient and status in (429, 503, 529):
            return ModelError("transient", problem, retry_after=wait and min(wait, 300), attempts=300)
        return ModelError("transient", problem, retry_after=wait)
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
    return UnreachableError(
        "transient", f"Cannot reach {url} ({cause}). Check {endpoint.url_setting} and {suspect}", attempts=3
    )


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
