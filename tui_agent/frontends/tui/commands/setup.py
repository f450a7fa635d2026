"""What must be settled before a session: trust in the project, and a model to talk to."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from tui_agent.errors import BadKey, TurnIsRunning, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.blocks import Block, TextBlock
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.frontends.tui.views.text_dialog import TextDialog
from tui_agent.frontends.tui.views.waiting import Waiting, WentBack
from tui_agent.protocol import requests as rq
from tui_agent.protocol.values import ProviderInfo
from tui_agent.system.text import counted

_ANTHROPIC = "anthropic"
_WELCOME = "Welcome to tui-agent. Where should its model come from?"
_ADDRESS = "The server's address. Ollama listens on port 11434, llama.cpp on 8080, LM Studio on 1234 and vLLM on 8000."
_KEY = "Paste your API key. It is saved in your settings folder, where only you can read it."
_NO_KEY = "The key is empty. Paste your API key and press Enter, or press Esc to go back."
_NO_ADDRESS = "The address is empty. Type one, such as https://example.com, or press Esc to go back."
_SAVED_KEY = "Leave it empty if the server needs none, or to use the one that is set for it already."


async def prepare(context: Context) -> None:
    client = context.client
    if client.preferences.untrusted:
        await _ask_trust(context)
    while client.preferences.needs_credential or not client.preferences.model:
        if client.preferences.needs_credential or not await _choose_model(context):
            await choose_provider(context, offer_tour=True)


async def _ask_trust(context: Context) -> None:
    untrusted = context.client.preferences.untrusted
    opening = f"This project's own settings ask for {counted(len(untrusted), 'thing')}:"
    blocks: list[Block] = [
        TextBlock(opening, gap=True),
        TextBlock(""),
        *(TextBlock(line, "warn", "    • ") for line in untrusted),
    ]
    blocks.append(TextBlock("Nothing of it has run. Trust it only if you trust the project's authors.", gap=True))
    while True:
        pager = Pager("Trust this project?", blocks, {"y": "trust it", "n": "go on without"})
        if await context.views.show(pager) == "y":
            return await context.client.request(rq.TrustProject())
        if not pager.left_over:  # else the user was typing their first prompt
            return None


async def _choose_model(context: Context) -> bool:
    """For an endpoint that is set, but not Anthropic's."""
    try:
        names = await context.client.request(rq.ListModels())
        intro = "Pick a model, or type a name. MODEL_ID skips this step."
    except UserError as error:
        names, intro = [], f"{error}\n\nType the model's name, or press Esc for other choices."
    if name := await context.views.show(Picker("Model", [Choice(name, name) for name in names], intro, free=True)):
        await context.client.request(rq.SetDefaultModel(name))
    return bool(name)


async def choose_provider(context: Context, offer_tour: bool) -> bool:
    """True once something new is saved."""
    known = {provider.name: provider for provider in await context.client.request(rq.ListKnownProviders())}
    choices = [
        Choice(name, each.title, "has a key" if each.has_key else "paste an API key")
        for name, each in known.items()
        if not each.is_local
    ]
    choices.append(Choice("local", "A local server", "Ollama, llama.cpp, LM Studio or vLLM; no key"))
    choices.append(Choice("other", "Another server", "in Anthropic's or OpenAI's format"))
    if offer_tour:
        choices.append(Choice("tour", "Take the tour", "a scripted demo; needs nothing"))
    intro = _WELCOME if offer_tour else "Where should the model come from?"
    chosen = await context.views.show(Picker("Set up", choices, intro))
    if chosen is None:
        return False
    if chosen == "tour":
        await context.client.request(rq.StartTour())
        return True
    with context.views.opened(waiting := Waiting("Set up")), contextlib.suppress(WentBack):
        return await _connect(context, waiting, chosen, known.get(chosen))
    return False


async def _connect(context: Context, waiting: Waiting, chosen: str, preset: ProviderInfo | None) -> bool:
    """Asks again, with what was typed and what went wrong, until the server answers or the user goes back."""
    url = None if preset else "http://localhost:11434" if chosen == "local" else ""
    provider, needs_key = preset.name if preset else "", bool(preset and not preset.has_key)
    key, problem, is_about_key = None, "", bool(preset)
    while True:
        if not is_about_key:  # a key that is pasted again must land where it is masked
            dialog = TextDialog("Address", problem or _ADDRESS, url or "", if_empty=_NO_ADDRESS)
            if (url := await context.views.show(dialog)) is None:
                return False
            url, problem = url if "://" in url else f"{'http' if chosen == 'local' else 'https'}://{url}", ""
        if chosen != "local" or is_about_key:
            intro = problem or (f"{_KEY} {_SAVED_KEY}" if not needs_key else _KEY)
            dialog = TextDialog("API key", intro, key or "", secret=True, if_empty=_NO_KEY if needs_key else "")
            if (key := await context.views.show(dialog)) is None:
                return False
            key = key or None
        try:
            model = None
            if provider != _ANTHROPIC:
                listing = context.client.request(rq.ListModels(url, key, provider))
                names = await waiting.until("Asking the server for its models.", listing)
                if not (model := await _pick_model(context, names, preset.model if preset else "")):
                    return False
            saving = context.client.request(rq.Login(url, key, model, provider))
            await waiting.until("Saving." if preset else "Finding out which format the server speaks.", saving)
            return True
        except UserError as error:
            problem, is_about_key = str(error), bool(preset) or isinstance(error, BadKey)


async def _pick_model(context: Context, names: Sequence[str], suggested: str) -> str:
    names = sorted(names, key=lambda name: name != suggested)
    if not names:
        return (
            await context.views.show(
                TextDialog("Model", "The server lists no models. Type the name of one.", suggested)
            )
            or ""
        )
    return (
        await context.views.show(Picker("Model", [Choice(name, name) for name in names], "Pick a model.", free=True))
        or ""
    )


async def login(context: Context, _: str) -> None:
    client = context.client
    if client.preferences.touring:
        raise UserError("Quit the tour first.")
    if client.status.busy:
        raise TurnIsRunning
    if not await choose_provider(context, offer_tour=False):
        return
    try:
        async with context.session.switching():
            await client.request(rq.ReopenSession())
    except UserError as error:  # there is no session to go on with
        context.terminal.exit_message = f"tui-agent: {error}"
        context.terminal.leave(status=2)
    else:
        context.session.notice(f"Saved. The model is now {client.status.model}.")
