"""The providers that need no table in config.toml."""

from typing import NamedTuple

from tui_agent.settings.values import ANTHROPIC, ANTHROPIC_URL, DEFAULT_MODEL, Api


class KnownProvider(NamedTuple):
    title: str
    api: Api
    base_url: str
    api_key_env: str = ""  # none for a server on this machine
    model: str = ""  # if the user names none


KNOWN_PROVIDERS = {
    ANTHROPIC: KnownProvider("Anthropic", "anthropic", ANTHROPIC_URL, "ANTHROPIC_API_KEY", DEFAULT_MODEL),
    "openai": KnownProvider("OpenAI", "responses", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol"),
    "gemini": KnownProvider(
        "Gemini", "chat", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"
    ),
    "openrouter": KnownProvider("OpenRouter", "chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": KnownProvider("DeepSeek", "chat", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek-v4-pro"),
    "glm": KnownProvider("GLM (Z.ai)", "anthropic", "https://api.z.ai/api/anthropic", "ZAI_API_KEY"),
    "kimi": KnownProvider("Kimi (Moonshot)", "chat", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "minimax": KnownProvider("MiniMax", "anthropic", "https://api.minimax.io/anthropic", "MINIMAX_API_KEY"),
    "llamacpp": KnownProvider("llama.cpp", "chat", "http://localhost:8080/v1"),
    "ollama": KnownProvider("Ollama", "chat", "http://localhost:11434/v1"),
    "lmstudio": KnownProvider("LM Studio", "chat", "http://localhost:1234/v1"),
    "vllm": KnownProvider("vLLM", "chat", "http://localhost:8000/v1"),
}


def provider_name(text: str) -> str:
    """A known one also goes by its title, as in `llama.cpp`."""
    letters = "".join(filter(str.isalnum, text.lower()))
    return letters if letters in KNOWN_PROVIDERS else text.strip()
