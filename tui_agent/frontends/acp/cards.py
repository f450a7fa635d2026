"""Puts a card to the editor's user: as a permission request, or as a form where the editor has them."""

from __future__ import annotations

from typing import Any, Literal

from acp import Client, schema

from tui_agent.frontends.acp.updates import Updates, markdown, verbatim
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer
from tui_agent.system.text import visible

_LATER = "(I can only answer in my next message. End your turn by asking me.)"
_Choice = tuple[schema.PermissionOption, Answer]


def _choices(card: Card) -> list[_Choice]:
    def choice(name: str, given: Literal["once", "always", "no"], text: str = "", key: str = "") -> _Choice:
        kinds: dict[str, schema.PermissionOptionKind] = {"once": "allow_once", "always": "allow_always"}
        option = schema.PermissionOption(
            option_id=key or given, name=visible(name), kind=kinds.get(given, "reject_once")
        )
        return option, Answer(card.id, given, text)

    if card.kind == "question":
        offered = [choice(text, "once", text, f"choice_{number}") for number, text in enumerate(card.choices, 1)]
        return [*offered, choice("Answer in my next message", "no", _LATER)]
    if card.kind == "plan":
        accepting = [choice("Accept, and ask before edits", "once"), choice("Accept, and allow edits", "always")]
        return [*accepting, choice("Keep planning", "no")]
    always = [choice(f"Allow {', '.join(card.grants)} for this session", "always")] if card.grants else []
    return [choice("Allow once", "once"), *always, choice("Deny", "no")]


def _shown(card: Card, updates: Updates) -> schema.ToolCallUpdate:
    call = updates.open_calls[card.call_id]
    content: list[Any] = [markdown(visible(card.body))]
    if card.kind == "approval":
        why = ". ".join(filter(None, (card.warning, card.reason)))
        content = [verbatim(visible(card.body)), *updates.edits_of(card.call_id, card.diff), markdown(visible(why))]
    title = f"{card.title}: {visible(card.body)}" if card.kind != "plan" else card.title
    return schema.ToolCallUpdate(
        tool_call_id=card.call_id,
        title=title,
        kind=call.kind,
        content=content,
        locations=call.locations,
        raw_input=call.raw_input,
    )


async def ask(client: Client, session_id: str, card: Card, updates: Updates, forms: bool) -> Answer:
    """Anything but one of the offered options is a no."""
    if card.kind == "question" and forms:
        return await _ask_in_form(client, session_id, card)
    if card.kind == "question" and not card.choices:
        return Answer(card.id, "no", _LATER)
    choices = _choices(card)
    options = [option for option, _ in choices]
    response = await client.request_permission(session_id=session_id, tool_call=_shown(card, updates), options=options)
    picked = response.outcome.option_id if isinstance(response.outcome, schema.AllowedOutcome) else None
    return next((answer for option, answer in choices if option.option_id == picked), Answer(card.id, "no"))


async def _ask_in_form(client: Client, session_id: str, card: Card) -> Answer:
    field = schema.ElicitationStringPropertySchema
    fields: dict[str, Any] = {"choice": field(type="string", title="Choice", enum=list(card.choices))}
    fields = {**(fields if card.choices else {}), "reply": field(type="string", title="Your own reply")}
    form = schema.ElicitationSchema(type="object", properties=fields)
    mode = schema.ElicitationFormSessionMode(session_id=session_id, tool_call_id=card.call_id, requested_schema=form)
    response = await client.create_elicitation(message=visible(card.body), mode=mode)
    filled = (response.content or {}) if isinstance(response, schema.AcceptElicitationResponse) else {}
    return Answer(card.id, "once", "\n".join(str(filled[name]) for name in fields if filled.get(name)))
