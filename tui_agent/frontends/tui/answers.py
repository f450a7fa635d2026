"""The rule by which typing answers a card: a pause never decides anything, and a sentence never acts."""

from __future__ import annotations

from typing import Literal

from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer

Verdict = Literal["once", "always", "project", "sandbox", "no"]
_WORDS: dict[str, Verdict] = {"y": "once", "yes": "once", "a": "always", "always": "always", "n": "no", "no": "no"}
_CHORDS: dict[str, Verdict] = {"once": "once", "always": "always", "project": "project", "no": "no"}


def answer_in(text: str, card: Card, typed_for_it: bool = True) -> Answer | None:
    """What `text` answers; None if it is a message. It was not `typed_for_it` if pasted, or begun before the card."""
    if not (text := text.strip()):
        return None
    if card.kind == "question":
        numbered = {str(number): choice for number, choice in enumerate(card.choices, 1)}
        reply = text if text in card.choices else numbered.get(text, text)
        return Answer(card.id, "once", reply) if typed_for_it else None
    if text.lower() == "p" and card.offers_saving:
        return Answer(card.id, "project") if typed_for_it else None
    if text.lower() == "s" and card.offers_sandbox:
        return Answer(card.id, "sandbox") if typed_for_it else None
    if verdict := _WORDS.get(text.lower()):
        return _chosen(verdict, card) if typed_for_it else None
    if typed_for_it and text[:2].lower() in ("n ", "n\n"):
        return Answer(card.id, "no", text[2:].strip())
    return Answer(card.id, "no", text) if card.kind == "plan" else None


def answer_for_key(action: str, card: Card) -> Answer | None:
    """For an action of the keymap."""
    if card.kind != "question":
        verdict = _CHORDS.get(action)
        return _chosen(verdict, card) if verdict and (card.offers_saving or verdict != "project") else None
    numbered = {f"choice_{number}": choice for number, choice in enumerate(card.choices, 1)}
    if action in numbered:
        return Answer(card.id, "once", numbered[action])
    return Answer(card.id, "no") if action == "no" else None


def _chosen(verdict: Verdict, card: Card) -> Answer:
    can_grant = card.grants or card.kind == "plan"
    return Answer(card.id, "once" if verdict == "always" and not can_grant else verdict)


def may_paste_into(text: str, card: Card) -> bool:
    """A paste approves nothing, but it may supply a reason or a reply."""
    return card.kind == "question" or text[:2].lower() == "n "
