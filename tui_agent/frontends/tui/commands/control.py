"""Commands that steer the agent: its model, its permissions and its work."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from tui_agent.errors import UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.protocol import requests as rq
from tui_agent.protocol.values import Rule
from tui_agent.system.text import one_line, visible

_SAVE_FOR: dict[str, Literal["project", "user"]] = {"project": "project", "user": "user"}


def _choices(names: Iterable[str], current: str) -> list[Choice]:
    return [Choice(name, name, "in use" if name == current else "") for name in dict.fromkeys(names)]


async def model(context: Context, name: str) -> None:
    client = context.client
    if client.preferences.touring:
        raise UserError("The tour has only its script. Quit and start tui-agent in your project to use a model.")
    request = rq.ChangeSettings(model=one_line(name))
    if not name and not (request := await _pick_model(context)).model:
        return
    before = client.status.provider
    await client.request(request)
    now = client.status
    where = f" at {now.provider}" if now.provider != before else ""
    context.session.notice(f"The model is now {now.model}{where}, for this session. /login changes the default.")
    await context.session.update_context_window()


async def _pick_model(context: Context) -> rq.ChangeSettings:
    now = context.client.status
    context.ui.flash("Asking the servers for their models…")
    listed = await context.client.request(rq.ListEveryModel())
    context.ui.flash("")
    own = list(dict.fromkeys([now.model, *listed.pop(now.provider, ())]))
    others = [
        f"{provider}:{name}" if name else provider for provider, names in listed.items() for name in names or [""]
    ]
    picker = Picker(
        "Model", _choices([*own, *others], now.model), "Pick one, or type a name or PROVIDER:NAME.", free=True
    )
    name = one_line(await context.views.show(picker) or "")
    return rq.ChangeSettings(model=name, provider=now.provider if name in own else "")


async def effort(context: Context, level: str) -> None:
    levels, status = await context.client.request(rq.ListEfforts()), context.client.status
    if not levels:
        context.session.notice(f"{status.model} takes no effort setting. Pick a model that does with /model.", "error")
        return
    levels = ("default", *levels)
    if level := level or await context.views.show(Picker("Effort", _choices(levels, status.effort or "default"))) or "":
        if level not in levels:
            raise UserError(f"{status.model} takes these efforts: {', '.join(levels)}.")
        await context.client.request(rq.ChangeSettings(effort=level.removeprefix("default")))
        context.session.notice(f"The effort is now {level}.")


async def compact(context: Context, focus: str) -> None:
    await context.client.request(rq.SendPrompt(f"/compact {focus}".strip()))


async def init(context: Context, wishes: str) -> None:
    await context.client.request(rq.SendPrompt(f"/init {wishes}".strip()))


async def sandbox(context: Context, choice: str) -> None:
    on = choice == "on" if choice else not context.client.status.sandbox
    await context.client.request(rq.ChangeSettings(sandbox=on))
    context.session.notice(
        "The sandbox is on: new commands run confined, and unasked." if on else "The sandbox is off."
    )


async def every(context: Context, line: str, reserved: Iterable[str]) -> None:
    schedule_id = await context.client.request(rq.AddSchedule(line, tuple(reserved)))
    key = context.keymap.label("tasks")
    context.session.notice(f"Scheduled as {schedule_id}. To end it, pick its panel ({key}), then type d and Enter.")


async def job(context: Context, prompt: str) -> None:
    if not prompt:
        raise UserError("Say what the job should do: /job add tests for the parser")
    named = re.fullmatch(r"(?s)--model[ =](\S+)\s+(.+)", prompt)
    context.ui.flash("Copying the project…")
    try:
        started = await context.client.request(rq.StartJob(named[2], named[1]) if named else rq.StartJob(prompt))
    finally:
        context.ui.flash("")
    context.session.notice(f"Started {started.id} on a copy of the project. Enter on its panel opens its diff.")


async def permissions(context: Context, _: str) -> None:
    while rules := await context.client.request(rq.ListRules()):
        choices = [
            Choice(str(number), f"{rule.decision:<6}{visible(rule.text)}", rule.source, visible(rule.text))
            for number, rule in enumerate(rules)
        ]
        title = f"Permissions ({context.client.status.mode} mode)"
        if (chosen := await context.views.show(Picker(title, choices))) is None:
            return
        await _change_rule(context, rules[int(chosen)])
    context.session.notice("There are no grants or rules. Answer a card with a, or add rules to config.toml.")


async def _change_rule(context: Context, rule: Rule) -> None:
    if rule.source not in ("session", "flag", *_SAVE_FOR):
        context.ui.flash(f"That rule is in {rule.source}. Change it there.")
        return
    choices = [Choice("remove", "Revoke" if rule.decision == "allow" else "Remove")]
    if rule.source not in _SAVE_FOR:
        choices.append(Choice("project", "Save for this project", ".tui-agent/config.toml"))
        choices.append(Choice("user", "Save for all my projects", "your config.toml"))
    if choice := await context.views.show(Picker(f"{rule.decision} {visible(rule.text)}", choices)):
        await context.client.request(rq.ChangeRule(rule, owner := _SAVE_FOR.get(choice)))
        context.session.notice(f"Saved {rule.text} for the {owner}" if owner else f"Removed {rule.text}")


async def plan(context: Context, task: str) -> None:
    await context.client.request(rq.ChangeSettings(mode="plan"))
    if task:
        await context.client.request(rq.SendPrompt(task))
    else:
        context.session.notice(f"Plan mode is on. {context.keymap.label('mode')} changes the mode.")


async def add_folder(context: Context, name: str) -> None:
    if not name:
        raise UserError("Name the folder, as in /add-dir ../library.")
    folder = await context.client.request(rq.AddFolder(name.strip("\"'")))
    context.session.notice(f"The agent now works in {folder} as in the project, for this session.")
