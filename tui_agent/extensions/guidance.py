"""What the user and the project wrote for the agent: instruction files, skills, commands and kinds of subagent."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from tui_agent.engine.ports import AgentKind, Invocation
from tui_agent.engine.tool import Action, ToolError
from tui_agent.extensions import agents, templates
from tui_agent.extensions.documents import Scope
from tui_agent.extensions.instructions import Instructions
from tui_agent.extensions.prompts import PromptFile, find_commands, find_skills, skill_files
from tui_agent.protocol.values import BUILT_IN_COMMANDS, CustomCommand, Extension
from tui_agent.settings.files import short
from tui_agent.settings.projects import from_root
from tui_agent.settings.values import Settings
from tui_agent.system.paths import claude_dir, config_dir
from tui_agent.system.text import Json, clean, one_line

MAX_SKILL_LIST_CHARACTERS = 30_000


class ProjectGuidance:
    def __init__(self, settings: Settings, hidden: Callable[[Path], bool], session_id: str = "") -> None:
        self._settings, self._session_id = settings, session_id
        self._project = settings.project.resolve()
        self._from_root = from_root(self._project)
        self._problems: dict[str, None] = {}
        self._user = Scope(None, hidden, self._warn)
        self._scope = Scope(self._from_root[0], hidden, self._warn)
        self._instructions = Instructions(settings, self._scope)

    def problems(self) -> list[str]:
        return list(self._problems)

    def _warn(self, problem: str) -> None:
        self._problems[clean(problem)] = None

    def system_text(self) -> str:
        for name in BUILT_IN_COMMANDS.intersection(self._invocable):  # and what is wrong with any is told now
            self._warn(f"In the app /{name} is built in, so {short(self._invocable[name].path)} needs another name.")
        for folder in self._settings.extra_folders:
            self._instructions.tell_of_skills_in(folder)
        return clean(f"{self._instructions.at_start()}\n\n{self._skill_list()}".strip())

    def on_entering(self, action: Action) -> dict[str, str]:
        return self._instructions.on_the_way_to(
            Path(action.target if action.kind in ("read", "write") else action.folder)
        )

    def commands(self) -> list[CustomCommand]:
        return [
            CustomCommand(name, one_line(f"{prompt.hint} {prompt.description}"), prompt.hint)
            for name, prompt in sorted(self._invocable.items())
        ]

    def skills(self) -> list[Extension]:
        return [Extension(name, each.description, short(each.path)) for name, each in sorted(self._skills.items())]

    def expand(self, name: str, arguments: str) -> Invocation | None:
        if name not in self._invocable:
            del self._invocable  # it may have been written a moment ago
        prompt = _named(name, self._invocable)
        return self._invocation(prompt, arguments) if prompt else None

    def has_skills(self) -> bool:
        return bool(self._model_skills)

    def load_skill(self, name: str, arguments: str) -> Invocation:
        if not (skill := _named(name.strip().lstrip("/"), self._model_skills)):
            raise ToolError(f"There is no skill {one_line(name)!r}. The skills: {', '.join(self._model_skills)}.")
        if not (invocation := self._invocation(skill, arguments)):
            raise ToolError(f"{skill.path} can no longer be read. Continue without the skill.")
        return invocation

    def agents(self) -> dict[str, AgentKind]:
        return self._agents

    def add_agents(self, document: Json) -> None:
        self._agents.update(agents.given_agents(document, self._user))

    def project_rules(self) -> dict[str, list[str]]:
        """By file, what the project's own commands and skills would allow."""
        folders = [
            [each for each in kind if each[1] is self._scope] for kind in (self._skill_folders, self._command_folders)
        ]
        prompts = [*find_skills(folders[0]).values(), *find_commands(folders[1]).values()]
        return {self._trust_name(prompt): list(prompt.rules) for prompt in prompts if prompt.rules}

    def readable_folders(self) -> list[Path]:
        """The folder of each of the user's skills, with links resolved. It reads no file and never calls `hidden`."""
        own = [folder for folder, scope in self._skill_folders if scope is self._user]
        return [path.parent.resolve() for folder in own for path in skill_files(folder, self._user)]

    def _trust_name(self, prompt: PromptFile) -> str:
        return str(prompt.path.relative_to(self._from_root[0]))

    def _invocation(self, prompt: PromptFile, arguments: str) -> Invocation | None:
        if not (body := prompt.body()):
            return None
        folder = str(prompt.path.parent.resolve())
        variables = {
            "CLAUDE_SKILL_DIR": folder,
            "CLAUDE_PROJECT_DIR": str(self._project),
            "CLAUDE_SESSION_ID": self._session_id,
        }
        parts = templates.fill(body, arguments, prompt.argument_names, variables)
        if prompt.is_skill:
            parts[0] = f"The files that this skill names are in {folder}\n\n{parts[0]}"
        rules = (
            prompt.rules
            if prompt.scope is self._user
            else self._settings.prompt_rules.get(self._trust_name(prompt), ())
        )
        rules = [templates.fill(rule, "", (), variables)[0] for rule in rules]
        prose = templates.fill(templates.prose_of(body), arguments, prompt.argument_names, variables)[0]
        return Invocation(prompt.other_names, tuple(map(clean, parts)), clean(prose), tuple(rules), prompt.model)

    @property
    def _skill_folders(self) -> list[tuple[Path, Scope]]:
        return self._folders("skills", ".agents") if self._settings.slash_commands else []

    @property
    def _command_folders(self) -> list[tuple[Path, Scope]]:
        return self._folders("commands", ".tui-agent") if self._settings.slash_commands else []

    @cached_property
    def _skills(self) -> dict[str, PromptFile]:
        return find_skills(self._skill_folders)

    @cached_property
    def _model_skills(self) -> dict[str, PromptFile]:
        return {name: skill for name, skill in self._skills.items() if skill.for_model}

    @cached_property
    def _invocable(self) -> dict[str, PromptFile]:
        return {name: skill for name, skill in self._skills.items() if skill.for_user} | find_commands(
            self._command_folders
        )

    @cached_property
    def _agents(self) -> dict[str, AgentKind]:
        found = agents.find_agents(self._folders("agents", ".tui-agent"))
        return agents.BUILT_IN | found | agents.given_agents(self._settings.agents, self._user)

    def _folders(self, kind: str, ours: str) -> list[tuple[Path, Scope]]:
        """The nearest first."""
        sources = self._settings.claude_sources
        names = [ours, ".claude"] if "project" in sources else [ours] if self._settings.project_guidance else []
        local = [folder / name for folder in reversed(self._from_root) for name in names]
        own = [
            config_dir(),
            *([Path.home() / ours] if ours == ".agents" else []),
            *([claude_dir()] if "user" in sources else []),
        ]
        return [(folder / kind, self._scope) for folder in local] + [(folder / kind, self._user) for folder in own]

    def _skill_list(self) -> str:
        if not self._model_skills:
            return ""
        lines = ["Skills. When one fits the request, load it with the skill tool before you begin:"]
        skills, longest = self._model_skills, MAX_SKILL_LIST_CHARACTERS
        if sum(len(name) + len(skill.description) for name, skill in skills.items()) > longest:
            longest = max(40, (longest - sum(map(len, skills))) // len(skills))
            self._warn(f"With {len(skills)} skills, the model sees only {longest} characters of each description.")
        lines += [f"- {name}: {one_line(skill.description, longest)}" for name, skill in skills.items()]
        return "\n".join(lines)


def _named(name: str, prompts: dict[str, PromptFile]) -> PromptFile | None:
    """By its name, or by another that only it has."""
    others = [prompt for prompt in prompts.values() if name in prompt.other_names]
    return prompts.get(name) or (others[0] if len(others) == 1 else None)
