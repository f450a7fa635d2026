"""How providers differ within one wire format."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from tui_agent.settings.values import Endpoint


class Dialect(NamedTuple):
    marks: tuple[str, ...] = ()  # in its host's name; or at the start of its models' names
    seller: str = ""  # in the catalogue
    is_local: bool = False  # a hosted model's window and price say nothing of a copy here
    output_field: str = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning", ""] = "reasoning_effort"
    thinking_switch: Mapping[str, object] = {}  # sent with an effort
    must_be_asked_to_think: bool = False
    needs_reasoning: bool = False  # in every earlier reply, even if it is empty
    stand_in_signature: str = ""  # for a call that another model made
    takes_cache_marker: bool = False
    takes_cache_key: bool = False
    longest_id: int = 40
    has_fixed_ids: bool = False  # exactly that many letters and digits


_LOCAL_PORTS = (11434, 1234)  # Ollama's and LM Studio's, under whatever name
_THINK = {"thinking": {"type": "enabled"}}
DIALECTS = {
    "openai": Dialect(
        ("openai.com", "openai.azure"), "openai", output_field="max_completion_tokens", takes_cache_key=True
    ),
    "openrouter": Dialect(("openrouter.ai",), "openrouter", effort_field="reasoning", takes_cache_marker=True),
    "gemini": Dialect(("googleapis.com", "gemini"), "google", stand_in_signature="skip_thought_signature_validator"),
    "deepseek": Dialect(("deepseek",), "deepseek", thinking_switch=_THINK, needs_reasoning=True),
    "glm": Dialect(("z.ai", "bigmodel.cn", "glm-"), "zai", thinking_switch=_THINK),
    "kimi": Dialect(("moonshot", "kimi"), "moonshotai", needs_reasoning=True, longest_id=128),
    "minimax": Dialect(("minimax",), "minimax", must_be_asked_to_think=True),
    "mistral": Dialect(("mistral", "devstral", "codestral", "magistral"), "mistral", longest_id=9, has_fixed_ids=True),
    "qwen": Dialect(("dashscope",), effort_field="", thinking_switch={"enable_thinking": True}),
    **dict.fromkeys(("llamacpp", "ollama", "lmstudio", "vllm"), Dialect(is_local=True)),
}


@functools.lru_cache
def dialect_of(endpoint: Endpoint, model: str) -> Dialect:
    """By the host, else the provider's name, else the model's, which a gateway passes on to its maker."""
    host, name = urlsplit(endpoint.base_url).hostname or "", model.lower()
    by_host = (each for each in DIALECTS.values() if any(mark in host for mark in each.marks))
    by_model = (each for each in DIALECTS.values() if name.startswith(each.marks))
    if urlsplit(endpoint.base_url).port in _LOCAL_PORTS:
        return Dialect(is_local=True)
    by_name = None if endpoint.provider == "openai" else DIALECTS.get(endpoint.provider)  # that may be any server
    return next(by_host, None) or by_name or next(by_model, Dialect())
