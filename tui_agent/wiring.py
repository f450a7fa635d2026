"""Builds a Session from settings: the one place that knows every part."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Mapping
from pathlib import Path

from tui_agent.confinement.sandbox import Confinement
from tui_agent.engine import events as ev
from tui_agent.engine.model import Model
from tui_agent.engine.ports import Hooks, ToolServers
from tui_agent.engine.session.dependencies import Dependencies
from tui_agent.engine.session.session import Session
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import select_tools
from tui_agent.errors import UserError
from tui_agent.extensions.guidance import ProjectGuidance
from tui_agent.extensions.hook_scripts import scripts_of
from tui_agent.permissions.policy import RulePolicy
from tui_agent.permissions.secrets import ProjectSecrets
from tui_agent.protocol.values import NARROWEST_FIRST, Rule, RunOptions, Wake
from tui_agent.providers.models import Models
from tui_agent.settings.command_env import command_env, variables_with_key
from tui_agent.settings.endpoint import key_files
from tui_agent.settings.values import Flags, Settings
from tui_agent.settings.watch import RuleWatch
from tui_agent.storage import in_place, sessions
from tui_agent.storage.checkpoints import GitCheckpoints
from tui_agent.storage.journal import FileJournal
from tui_agent.system.paths import state_dir
from tui_agent.tasks import pruning
from tui_agent.tasks.records import confined_processes, copy_ended_tasks, session_dir
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.shell import Launch
from tui_agent.tasks.user_shell import UserShell
from tui_agent.tools.builtin import builtin_tools
from tui_agent.tools.files.workspace import Workspace
from tui_agent.tools.surroundings import ProjectSurroundings

_WAKE: dict[bool | None, Wake] = {False: "never", None: "its own tasks", True: "any task"}


def open_session(
    settings: Settings, flags: Flags, options: RunOptions, model: Model, *, session_id: str | None, watch: bool
) -> Session:
    project = settings.project
    path, former = sessions.new_path(project, flags.new_session_id), None
    if session_id is not None:
        new, (path, former) = path, sessions.bring_here(sessions.find(project, session_id), project)
        if flags.fork:
            sessions.fork(path, new)
            copy_ended_tasks(path.stem, new.stem)
            path = new
    journal = FileJournal(path, project)
    if session_id is not None:
        journal.resume()
    try:
        state = SessionState() if session_id is None else sessions.replay(journal.read())
        narrowed = _apply_choices(state, settings, flags, model)
        new_rules = RuleWatch(project, settings.claude_sources) if watch else list
        session = _assemble(settings, options, model, journal=journal, state=state, new_rules=new_rules)
        for event in narrowed:
            session.emit(event)
        if former:
            GitCheckpoints(project).inherit(former)
            session.emit(ev.Notice(f"This session began in {former}, which is gone. It goes on here."))
            session.queue.add_note(f"[The project has moved from {former} to {project}. Use the new path.]")
            if prepared := state.prepared:  # an undo can take that note back
                session.emit(prepared.replace(system=prepared.system.replace(f"{former}\n", f"{project}\n")))
                if model.binds_thinking(state.model):
                    session.emit(ev.BlocksStripped("thinking"))
        return session
    except BaseException:
        journal.close()
        raise


def _assemble(
    settings: Settings,
    options: RunOptions,
    model: Model,
    *,
    journal: FileJournal,
    state: SessionState,
    new_rules: Callable[[], list[Rule]],
) -> Session:
    project = settings.project
    scripts = scripts_of(settings.hooks, project)
    sandbox = Confinement(
        project,
        writable=settings.sandbox_writable,
        network=settings.sandbox_network,
        hidden_files=key_files(settings),
        scripts=scripts,
        logs=session_dir(journal.id),
    )
    guidance = ProjectGuidance(settings, lambda path: policy.hidden(path), journal.id)
    readable = [session_dir(journal.id), *guidance.readable_folders()]
    policy: RulePolicy = RulePolicy(
        project,
        settings.rules,
        readable=readable,
        scripts=scripts,
        new_rules=new_rules,
        temp_folder=lambda: sandbox.temp_folder,
        originals=settings.originals,
    )
    secrets = ProjectSecrets(policy, settings.command_env, settings.secrets)

    def confine(argv: list[str], launch: Launch) -> list[str]:
        hidden = [] if launch.approved else secrets.to_hide(launch.command, [*state.grants, *state.turn_grants])
        return sandbox.wrap(argv, hidden, launch.folder)

    user_shell = UserShell(settings.command_env, policy.passes_unasked, secrets.found_in)
    tasks = TaskRegistry(journal.id, project, settings.command_env, confine, sandbox.explain_block, user_shell)
    sandbox.running_tasks = lambda: confined_processes(journal.id)
    if isinstance(model, Models):
        model.on_use = lambda endpoint: tasks.change_environment(
            dict.fromkeys(variables_with_key(settings.command_env, endpoint))
        )
    if settings.subagent_model:
        model.choose(settings.subagent_model, state.provider)  # so that a mistake shows now
    tasks.on_take_over = sandbox.forget_loopback

    def add_folder(folder: str) -> None:
        policy.places.extra_folders.append(folder)
        sandbox.add_writable(Path(folder))

    def export(changes: Mapping[str, str | None]) -> None:
        kept = command_env(
            {name: value for name, value in changes.items() if value is not None}, project, settings.endpoint
        )
        secrets.add(kept)
        tasks.change_environment({name: kept.get(name) for name in changes})

    for folder in dict.fromkeys([*map(str, settings.extra_folders), *state.folders]):
        add_folder(folder)
    if state.sandbox:
        sandbox.check()
    if options.max_budget_usd is not None and model.price(state.model, {}) is None:
        raise UserError(f"The price of {state.model} is unknown, so --max-budget-usd cannot hold. Use --max-turns.")
    parts = Dependencies(
        project=project,
        journal=journal,
        model=model,
        policy=policy,
        secrets=secrets,
        tasks=tasks,
        checkpoints=(checkpoints := GitCheckpoints(project)),
        guidance=guidance,
        surroundings=ProjectSurroundings(policy, settings.command_env, sandbox.describe, journal.id),
        check_sandbox=sandbox.check,
        sandbox_fits=lambda: not tasks.runs_unconfined() and sandbox.works(),
        recover_writes=in_place.recover,
        prune=lambda: _prune(checkpoints),
        options=options,
        wake=_WAKE[settings.wake] if options.attended and options.starts_turns else "never",
        add_folder=add_folder,
        slash_commands=settings.slash_commands,
        subagent_model=settings.subagent_model,
        hooks=_hooks(settings, tasks, export),
        servers=_servers(settings, journal.id, policy),
    )
    session = Session(parts, state)
    workspace = _workspace(session, policy, sandbox)
    tools = builtin_tools(session, workspace, tasks, guidance.has_skills())
    session.tools.update(tools if settings.tools is None else select_tools(tools, settings.tools))
    if session.answer:
        session.tools[session.answer.name] = session.answer
    return session


def _workspace(session: Session, policy: RulePolicy, sandbox: Confinement) -> Workspace:
    state, workspace = session.state, Workspace(session.dependencies.project, policy.hidden)

    @functools.cache
    def keep_temp_folder() -> None:
        sandbox.keep_temp_folder()
        session.emit(ev.Notice(f"The model wrote to the sandbox's own /tmp. You find it in {sandbox.temp_folder}"))

    workspace.count_hidden = policy.count_hidden
    workspace.to_host = lambda path: sandbox.to_host(path) if state.sandbox else path
    workspace.from_host = lambda path: sandbox.from_host(path) if state.sandbox else path
    workspace.on_temp_write = keep_temp_folder
    workspace.known = lambda path: state.conversation.files_seen.get(path)
    workspace.on_seen = lambda *seen: session.emit(ev.FileSeen(*seen))
    return workspace


def _apply_choices(state: SessionState, settings: Settings, flags: Flags, model: Model) -> list[ev.Event]:
    """A flag beats what was chosen in the session, which beats the other settings. Bypassing is never inherited.

    Returns the records that keep a resume from widening what this run has.
    """
    saved = state.mode if state.mode_chosen else None
    if flags.permission_mode or saved in (None, "bypassPermissions"):
        state.mode = settings.mode
        if not flags.permission_mode and state.limits and state.limits.mode:
            state.mode = min(state.mode, state.limits.mode, key=NARROWEST_FIRST.index)
    # A flag that narrows a chosen mode, or lifts plan mode, must outlast that choice.
    mode = (
        state.mode if saved and (saved == "plan" or flags.permission_mode in ("plan", "dontAsk", "default")) else None
    )
    url, earlier = settings.endpoint.base_url, state.limits
    state.model = flags.model or (state.model if not earlier or earlier.endpoint == url else "") or settings.model or ""
    state.provider = settings.endpoint.provider
    state.model = state.model and model.choose(state.model, is_name=True).name
    state.effort = flags.effort or state.effort or settings.effort
    sandbox = not flags.no_sandbox and (settings.sandbox or state.sandbox)
    denied = [rule.text for rule in settings.rules if (rule.decision, rule.source) == ("deny", "flag")]
    limits = ev.LimitsSet(url, settings.env_file, state.model, denied, state.mode, state.provider)
    records: list[ev.Event] = [] if earlier and limits == earlier.replace(denied=list(earlier.denied)) else [limits]
    if sandbox != state.sandbox or mode not in (None, saved):
        records.append(ev.SettingsChanged(mode, sandbox=sandbox))
    state.sandbox = sandbox
    return records


async def _prune(checkpoints: GitCheckpoints) -> None:
    with contextlib.suppress(UserError, OSError):  # what cannot be pruned now is pruned another time
        if pruning.claim_turn():
            await asyncio.to_thread(pruning.prune)
        await checkpoints.prune()


def _hooks(settings: Settings, tasks: TaskRegistry, export: Callable[[Mapping[str, str | None]], None]) -> Hooks | None:
    if not settings.hooks:
        return None
    from tui_agent.extensions.hooks import CommandHooks

    return CommandHooks(settings.hooks, tasks, settings.project, export)


def _servers(settings: Settings, session_id: str, policy: RulePolicy) -> ToolServers | None:
    if not settings.mcp_servers:
        return None
    from tui_agent.extensions.mcp_servers import McpServers

    return McpServers(settings, state_dir() / "mcp" / session_id, policy.forbids)
