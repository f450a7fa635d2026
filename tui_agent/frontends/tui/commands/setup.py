"""What must be settled before a session: trust in the project, and a model to talk to."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.frontends.tui.render.blocks import Block, Text
from tui_agent.frontends.tui.views import Choice, Field, Picker, Reader
from tui_agent.system.text import counted

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


class Provider(NamedTuple):
    url: str | None
    model: str = ""  # suggested if the server lists none


_PROVIDERS = {
    "Anthropic": Provider(None),
    "DeepSeek": Provider("https://api.deepseek.com/anthropic", "deepseek-chat"),
    "GLM (Z.ai)": Provider("https://api.z.ai/api/anthropic"),
    "Kimi (Moonshot)": Provider("https://api.moonshot.ai/anthropic"),
    "MiniMax": Provider("https://api.minimax.io/anthropic"),
}
_WELCOME = "Welcome to tui-agent. Where should its model come from?"
_ADDRESS = "The server's address. Ollama listens on port 11434, and llama.cpp on 8080."
_KEY = "Paste your API key. It is saved in your settings folder, where only you can read it."


async def prepare(app: AgentApp) -> None:
    host = app.host
    if host.settings.untrusted:
        await _ask_trust(app)
    while host.settings.needs_credential or not host.settings.model:
        if host.settings.needs_credential or not await _choose_model(app):
            await _choose_provider(app, offer_tour=True)


async def _ask_trust(app: AgentApp) -> None:
    wishes = app.host.settings.untrusted
    opening = f"This project's own settings ask for {counted(len(wishes), 'thing')}:"
    blocks: list[Block] = [Text(opening, gap=True), Text(""), *(Text(line, "warn", "    • ") for line in wishes)]
    blocks.append(Text("Nothing of it has run. Trust it only if you trust the project's authors.", gap=True))
    while True:
        reader = Reader("Trust this project?", blocks, {"y": "trust it", "n": "go on without"})
        if await app.show(reader) == "y":
            return app.host.trust()
        if not reader.left_over:  # else the user was typing their first prompt
            return None


async def _choose_model(app: AgentApp) -> bool:
    """For an endpoint that is set, but not Anthropic's."""
    try:
        names, intro = await app.host.models_at(None, None), "Pick a model, or type a name. MODEL_ID skips this step."
    except UserError as error:
        names, intro = [], f"{error}\n\nType the model's name, or press Esc for other choices."
    if name := await app.show(Picker("Model", [Choice(name, name) for name in names], intro, free=True)):
        app.host.use_model(name)
    return bool(name)


async def _choose_provider(app: AgentApp, offer_tour: bool) -> bool:
    """True once something new is saved."""
    choices = [Choice(name, name, "paste an API key") for name in _PROVIDERS]
    choices.append(Choice("local", "A local server", "Ollama or llama.cpp; no key"))
    choices.append(Choice("other", "Another server", "any that speaks the Messages API"))
    choices += [Choice("tour", "Take the tour", "a scripted demo; needs nothing")] * offer_tour
    intro = _WELCOME if offer_tour else "Where should the model come from?"
    chosen = await app.show(Picker("Set up", choices, intro))
    if chosen is None:
        return False
    if chosen == "tour":
        app.host.start_tour()
        return True
    return await _connect(app, chosen)


async def _connect(app: AgentApp, chosen: str) -> bool:
    """Asks again, with what was typed and what went wrong, until the server answers or the user goes back."""
    preset = _PROVIDERS.get(chosen)
    url = preset.url if preset else "http://localhost:11434" if chosen == "local" else "https://"
    key, problem = None, ""
    while True:
        if not preset:
            if not (url := await app.show(Field("Address", problem or _ADDRESS, url or ""))):
                return False
            url = url if "://" in url else f"{'http' if chosen == 'local' else 'https'}://{url}"
        if chosen != "local" and not (key := await app.show(Field("API key", problem or _KEY, key or "", secret=True))):
            return False
        try:
            model = await _model_at(app, url, key, preset.model if preset else "") if url else None
            if model != "":
                app.host.save_credentials(url, key, model)
            return model != ""
        except UserError as error:
            problem = str(error)


async def _model_at(app: AgentApp, url: str, key: str | None, suggested: str) -> str:
    app.flash("Asking the server for its models…")
    try:
        names = await app.host.models_at(url, key)
    finally:
        app.flash("")
    if not names:
        return await app.show(Field("Model", "The server lists no models. Type the name of one.", suggested)) or ""
    return await app.show(Picker("Model", [Choice(name, name) for name in names], "Pick a model.", free=True)) or ""


async def login(app: AgentApp, _: str) -> None:
    if app.host.touring or app.session.busy:
        raise UserError("Quit the tour first." if app.host.touring else "Wait for the turn, or cancel it, first.")
    if await _choose_provider(app, offer_tour=False):
        before = app.session
        app.ready.clear()
        await before.close(keep_tasks=True)  # it holds the old endpoint, and the lock on its journal
        try:
            await app.switch(app.host.open(before.id if before.parts.journal.exists else None))
        except UserError as error:  # there is no session to go on with
            app.farewell = f"tui-agent: {error}"
            app.leave(True, 2)
            return
        app.session.emit(ev.Chosen(mode=before.state.mode, model=app.host.settings.model))
        for notice in app.host.settings.notices:
            app.notice(notice, "warning")
        app.notice(f"Saved. The model is now {app.session.state.model}.")
        await app.learn_window()
