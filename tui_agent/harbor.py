"""tui-agent as an installed agent of Harbor: `harbor run -a tui_agent.harbor:TuiAgent`."""

from __future__ import annotations

import json
import re
import shlex
import tempfile
from pathlib import Path
from typing import Annotated, Any

import tomlkit

try:
    from harbor.agents.agent_auth_resolution import ModelConnectionSpec
    from harbor.agents.capabilities import AgentCapabilities
    from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
    from harbor.agents.options import Cli, InstalledAgentOptions
    from harbor.environments.base import BaseEnvironment
    from harbor.models.agent.context import AgentContext, ModelUsage
    from harbor.models.model_api_format import ApiFormatSource, ModelApiFormat
except ImportError as error:
    raise ImportError("This needs Harbor: on Python 3.12 or later, install tui-agent as '.[harbor]'.") from error

from tui_agent import __version__
from tui_agent.engine.session.atif import as_atif
from tui_agent.jobs import bundle
from tui_agent.protocol.status import INPUT_FIELDS, Usage
from tui_agent.settings.known_providers import KNOWN_PROVIDERS
from tui_agent.settings.values import ANTHROPIC
from tui_agent.storage import sessions

_HOME = "/installed-agent/tui-agent"
_KEY = "TUI_AGENT_API_KEY"
_OUR_NAMES = {"zai": "glm", "moonshot": "kimi", "google": "gemini", "hosted_vllm": "vllm", "lm_studio": "lmstudio"}
_APIS = {
    ModelApiFormat.ANTHROPIC_MESSAGES: "anthropic",
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "chat",
    ModelApiFormat.OPENAI_RESPONSES: "responses",
}
_WITH_ITS_PYTHON = f"""umask 022; cd {_HOME}
for python in python3 python3.14 python3.13 python3.12 python3.11; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
        exec "$python" install.py bundle.zip {_HOME}/venv
done
exit 1"""
# All of it stays in our folder, so that the task finds its own Python unchanged.
_WITH_OUR_PYTHON = f"""umask 022; cd {_HOME} &&
curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={_HOME}/uv sh &&
export PATH={_HOME}/uv:$PATH UV_PYTHON_INSTALL_DIR={_HOME}/python &&
uv run --no-project --no-config --managed-python --python 3.13 python install.py bundle.zip {_HOME}/venv"""
# The journal lies among the logs from the start, so that a run which Harbor cuts off has a trajectory too.
_RUN = """config=${{XDG_CONFIG_HOME:-$HOME/.config}}/tui-agent state=${{XDG_STATE_HOME:-$HOME/.local/state}}/tui-agent
mkdir -p "$config" "$state" {logs}/sessions && cp {home}/config.toml "$config" &&
ln -sfn {logs}/sessions "$state/sessions" || exit
{home}/venv/bin/python -P -m tui_agent -p --output-format stream-json {flags} \\
    <{home}/prompt.txt >{logs}/tui-agent.jsonl 2>{logs}/tui-agent.stderr && exit
status=$?; tail -n 5 {logs}/tui-agent.stderr >&2
case $status in 3|124) ;; *) exit $status; esac # to stop at a limit is no error"""


class Options(InstalledAgentOptions):  # type: ignore[misc]
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    max_turns: Annotated[int | None, Cli("--max-turns")] = None
    max_budget_usd: Annotated[float | None, Cli("--max-budget-usd")] = None
    time_budget: Annotated[float | None, Cli("--time-budget")] = None


class TuiAgent(BaseInstalledAgent):  # type: ignore[misc]
    options_model = Options
    capabilities = AgentCapabilities(atif=True, base_url=True, reasoning_effort=True, mcp_servers=True)
    MODEL_CONNECTION = ModelConnectionSpec(supported_api_formats=list(_APIS))

    @staticmethod
    def name() -> str:
        return "tui-agent"

    def version(self) -> str:
        return __version__

    async def install(self, environment: BaseEnvironment) -> None:
        if self._version not in (None, __version__):
            raise ValueError(f"This adapter installs its own code, which is version {__version__}.")
        await self.exec_as_root(environment, f"mkdir -p -m 755 {_HOME}")
        await _upload(environment, "bundle.zip", bundle.make_bundle(with_mcp=bool(self.mcp_servers)).data)
        await _upload(environment, "install.py", Path(bundle.__file__).with_name("installer.py").read_bytes())
        if (await environment.exec(_WITH_ITS_PYTHON, user="root")).return_code:
            await self.ensure_system_dependencies(environment, ("curl", "ca_certificates"))
            await self.exec_as_root(environment, _WITH_OUR_PYTHON)

    @with_prompt_template  # type: ignore[untyped-decorator]
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        flags, config, env = self._model()
        servers = {server.name: _server_entry(server) for server in self.mcp_servers or ()}
        await _upload(environment, "prompt.txt", instruction.encode())
        await _upload(environment, "config.toml", tomlkit.dumps(config).encode())
        await _upload(environment, "mcp.json", json.dumps({"mcpServers": servers}).encode())
        flags += ["--mcp-config", f"{_HOME}/mcp.json", "--permission-mode", "bypassPermissions", "--keep-tasks"]
        flags += ["--disallowedTools", "web_fetch"] if self.options.disable_web_search else []
        script = _RUN.format(
            home=_HOME,
            logs=shlex.quote(str(self.environment_logs_dir)),
            flags=f"{shlex.join(flags)} {self.build_cli_flags()}",
        )
        await self.exec_as_agent(environment, script, env=env)

    def _model(self) -> tuple[list[str], dict[str, Any], dict[str, str]]:
        """The flags, the config.toml and the variables that name the model which Harbor was given."""
        connection = self.model_connection
        if not connection.model_id:
            raise ValueError("Name the model, as in -m anthropic/claude-opus-5-6.")
        provider = re.sub(r"\W+", "-", _OUR_NAMES.get(connection.provider, connection.provider or "harbor"))
        known, key = KNOWN_PROVIDERS.get(provider), connection.api_key
        url = connection.user_supplied_base_url or (known.base_url if known else connection.resolved_base_url)
        if not url:
            raise ValueError(f"The address of {provider} is not known. Give it with --base-url.")
        is_chosen = connection.model_api_format and (
            not known or connection.api_format_source == ApiFormatSource.CLI_FLAG_OVERRIDE
        )
        api = _APIS[connection.model_api_format] if is_chosen else known.api if known else "chat"
        flags = ["--model", connection.model_id, "--provider"]
        if provider == api == ANTHROPIC:
            variable = (
                "ANTHROPIC_AUTH_TOKEN"
                if connection.api_key_source_name == "ANTHROPIC_AUTH_TOKEN"
                else "ANTHROPIC_API_KEY"
            )
            return [*flags, ANTHROPIC], {}, {"ANTHROPIC_BASE_URL": url, **({variable: key} if key else {})}
        provider = "harbor" if provider == ANTHROPIC else provider
        table = {"api": api, "base_url": url, **({"api_key_env": _KEY} if key else {})}
        return [*flags, provider], {"providers": {provider: table}}, {_KEY: key} if key else {}

    def populate_context_post_run(self, context: AgentContext) -> None:
        # The first one is the run's own: the agent may have started others.
        journals = sorted(self.logs_dir.glob("sessions/*/*.jsonl"), key=_created)
        if not journals:
            return
        state = sessions.read(journals[0])
        (self.logs_dir / "trajectory.json").write_text(json.dumps(as_atif(journals[0].stem, state), indent=2))
        for name, value in _counts(state.usage).items():
            setattr(context, name, value)
        context.model_usage = {model: ModelUsage(**_counts(usage)) for model, usage in state.usage_by_model.items()}


def _created(journal: Path) -> float:
    with journal.open("rb") as file:
        return float(json.loads(file.readline() or "{}").get("created", "inf"))


def _counts(usage: Usage) -> dict[str, float | None]:
    return {
        "n_input_tokens": sum(usage.tokens[name] for name in INPUT_FIELDS),
        "n_cache_tokens": usage.cache_read_input_tokens,
        "n_output_tokens": usage.output_tokens,
        "cost_usd": usage.dollars,
    }


def _server_entry(server: Any) -> dict[str, Any]:
    if server.transport == "stdio":
        return {"command": server.command, "args": server.args}
    return {"type": server.transport, "url": server.url}


async def _upload(environment: BaseEnvironment, name: str, content: bytes) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, name)).write_bytes(content)
        path.chmod(0o644)
        await environment.upload_file(path, f"{_HOME}/{name}")
