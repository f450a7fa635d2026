"""Commands that report on the session."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tui_agent.engine.history.compaction import COMPACT_AT
from tui_agent.engine.history.messages import encode, weigh
from tui_agent.engine.session.state import Spending
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.widgets.status import dollars
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


def _report(app: AgentApp, lead: str, rule: str, rows: Iterable[Iterable[str]]) -> None:
    head, *body = ("| " + " | ".join(map(_literal, row)) + " |" for row in rows)
    app.transcript.add(*markdown_blocks("\n".join([lead, "", head, rule, *body] if body else [lead])))
    app.draw()


def _literal(text: str) -> str:
    return "".join(f"\\{character}" if character in "\\|*_`[<&~" else character for character in one_line(text, 400))


async def context(app: AgentApp, _: str) -> None:
    session = app.session
    window = await session.parts.model.context_window(session.state.model)
    sizes: Counter[str] = Counter()
    if prepared := session.state.prepared:
        sizes.update({"System prompt": len(prepared.system), "Tool definitions": len(encode(prepared.tools))})
    tools: dict[str, str] = {}
    for message in session.state.conversation.history.messages:
        for block in message["content"]:
            if block["type"] == "tool_use":
                tools[block["id"]] = block["name"]
            words = (
                "Your messages" if message["role"] == "user" else "Replies" if block["type"] == "text" else "Thinking"
            )
            tool = tools.get(block.get("id") or block.get("tool_use_id"))
            sizes[f"Calls of {tool}" if tool else words] += weigh(block)
    used, total = session.context_tokens, max(1, sizes.total())
    lead = f"**Context:** {used:,} of {window:,} tokens ({used / window:.0%}). Compaction begins at {COMPACT_AT:.0%}."
    rows = [(part, f"{size * used // total:,}", f"{size / total:.0%}") for part, size in sizes.most_common(12)]
    _report(app, lead, "|---|--:|--:|", [("Part", "Tokens (estimated)", "Share"), *rows])


def _spending_row(model: str, spent: Spending) -> tuple[str, ...]:
    fresh, written, read, output = (
        spent.tokens[f"{name}_tokens"] for name in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    hits = f"{read:,} ({read / max(1, fresh + written + read):.0%})"
    price = "unknown" if spent.dollars is None else dollars(spent.dollars)
    return model, f"{fresh:,}", f"{written:,}", hits, f"{output:,}", price


async def cost(app: AgentApp, _: str) -> None:
    state = app.session.state
    total = state.spending
    price = "the price is unknown" if total.dollars is None else f"{dollars(total.dollars)} at list prices"
    head = ("Model", "Input", "Cache writes", "Cache hits", "Output", "Cost")
    rows = [_spending_row(model, spent) for model, spent in state.spending_by_model.items()]
    _report(app, f"**Cost:** {price}. Requests: {total.requests:,}.", "|---|--:|--:|--:|--:|--:|", [head, *rows])


async def mcp(app: AgentApp, _: str) -> None:
    if not (servers := app.session.parts.servers):
        return app.notice("There are no MCP servers. Add them in .mcp.json or config.toml, or with --mcp-config.")
    rows = [(s.name, s.status, s.detail or f"{len(s.tools)}: {', '.join(s.tools)}") for s in servers.states()]
    return _report(app, "**MCP servers**", "|---|---|---|", [("Server", "State", "Tools, or what is wrong"), *rows])
