"""Commands that steer the agent: its model, its permissions and its work."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine.session.schedules import parsed_schedule
from tui_agent.errors import UserError
from tui_agent.frontends.tui.views import Choice, Picker
from tui_agent.protocol.values import Rule
from tui_agent.system.text import one_line, visible

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


async def model(app: AgentApp, name: str) -> None:
    session = app.session
    if app.host.touring:
        raise UserError("The tour has only its script. Quit and start tui-agent in your project to use a model.")
    if not name:
        current, names = session.state.model, []
        app.flash("Asking the server for its models…")
        with contextlib.suppress(UserError):  # many servers list none
            names = await app.host.models_at(None, None)
        app.flash("")
        choices = [Choice(known, known, "in use" * (known == current)) for known in dict.fromkeys([current, *names])]
        name = await app.show(Picker("Model", choices, "Pick one, or type any name.", free=True)) or ""
    if name:
        session.emit(ev.Chosen(model=one_line(name)))
        app.notice(f"The model is now {name}, for this session. /login changes the default.")
        await app.learn_window()


async def effort(app: AgentApp, level: str) -> None:
    session = app.session
    if not (levels := session.parts.model.efforts(session.state.model)):
        app.notice(f"{session.state.model} takes no effort setting. Pick a model that does with /model.", "error")
        return
    levels = ("default", *levels)
    choices = [Choice(known, known, "in use" * (known == (session.state.effort or "default"))) for known in levels]
    if level := level or await app.show(Picker("Effort", choices)) or "":
        if level not in levels:
            raise UserError(f"{session.state.model} takes these efforts: {', '.join(levels)}.")
        session.emit(ev.Chosen(effort=level.removeprefix("default")))
        app.notice(f"The effort is now {level}.")


async def compact(app: AgentApp, focus: str) -> None:
    app.session.say(f"/compact {focus}".strip())


async def init(app: AgentApp, wishes: str) -> None:
    app.session.say(f"/init {wishes}".strip())


async def sandbox(app: AgentApp, choice: str) -> None:
    on = choice == "on" if choice else not app.session.state.sandbox
    await app.session.set_sandbox(on)
    app.notice("The sandbox is on: new commands run confined, and unasked." if on else "The sandbox is off.")


async def every(app: AgentApp, line: str) -> None:
    from tui_agent.frontends.tui.commands.table import COMMANDS

    if (named := parsed_schedule(line)[1].split()[0]).startswith("/") and named[1:] in COMMANDS:
        raise UserError(f"{named} cannot be scheduled. A schedule takes a prompt, a !command or a project's /command.")
    schedule = app.session.scheduler.add(line)
    key = app.keyboard.keymap.label("tasks")
    app.notice(f"Scheduled as {schedule.id}. To end it, pick its panel ({key}), then type d and Enter.")


async def job(app: AgentApp, prompt: str) -> None:
    if not prompt:
        raise UserError("Say what the job should do: /job add tests for the parser")
    session, jobs = app.session, app.host.jobs()
    state = session.state
    flags = [f"--model={state.model}", *(f"--allowedTools={grant}" for grant in state.grants)]
    flags += [f"--permission-mode={state.mode}"] * (state.mode != "default") + ["--sandbox"] * state.sandbox
    app.flash("Copying the project…")
    started = await jobs.start(prompt, flags + [f"--effort={state.effort}"] * bool(state.effort))
    app.flash("")
    session.emit(ev.JobStarted(started.id))
    app.board.watch_job(started.id)
    app.notice(f"Started {started.id} on a copy of the project. Enter on its panel opens its diff.")


async def permissions(app: AgentApp, _: str) -> None:
    session = app.session
    while True:
        rules = [*(Rule("allow", grant, "session") for grant in session.state.grants), *session.parts.policy.rules]
        if not rules:
            return app.notice("There are no grants or rules. Answer a card with a, or add rules to config.toml.")
        choices = [
            Choice(str(n), f"{r.decision:<6}{visible(r.text)}", r.source, visible(r.text)) for n, r in enumerate(rules)
        ]
        if (chosen := await app.show(Picker(f"Permissions ({session.state.mode} mode)", choices))) is None:
            return None
        await _change_rule(app, rules[int(chosen)])


async def _change_rule(app: AgentApp, rule: Rule) -> None:
    session, rules = app.session, app.session.parts.policy.rules
    if rule.source.endswith(".json"):
        return app.flash(f"That rule is in {rule.source}. Change it there.")
    choices = [Choice("revoke", "Revoke" if rule.decision == "allow" else "Remove")]
    if rule.source in ("session", "flag"):
        choices.append(Choice("project", "Save for this project", ".tui-agent/config.toml"))
        choices.append(Choice("user", "Save for all my projects", "your config.toml"))
    if not (deed := await app.show(Picker(f"{rule.decision} {visible(rule.text)}", choices))):
        return None
    if deed != "revoke":
        app.host.save_rule(saved := rule._replace(source=deed))
        rules.append(saved)
    elif rule.source != "session":
        app.host.remove_rule(rule)
    if rule.source == "session":
        session.emit(ev.Granted(rule.text, revoked=True))
    else:
        rules.remove(rule)
    if deed == "revoke" and rule.source == "flag" and (limits := session.state.limits):
        session.emit(limits._replace(denied=[text for text in limits.denied if text != rule.text]))
    return app.notice(f"Removed {rule.text}" if deed == "revoke" else f"Saved {rule.text} for the {deed}")
