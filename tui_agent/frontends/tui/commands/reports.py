"""Commands that report on the session."""

from __future__ import annotations

from collections.abc import Iterable

from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.widgets.status import dollars
from tui_agent.protocol.requests import GetContextUsage, GetUsage, ListServers
from tui_agent.protocol.status import Usage
from tui_agent.system.text import one_line


async def context_usage(context: Context, _: str) -> None:
    usage = await context.client.request(GetContextUsage())
    used = f"{usage.used:,} of {usage.window:,} tokens ({usage.used / usage.window:.0%})"
    lead = f"**Context:** {used}. Compaction begins at {usage.compacts_at:.0%}."
    rows = [(part, f"{int(share * usage.used):,}", f"{share:.0%}") for part, share in usage.shares[:12]]
    _add_table(context, lead, "|---|--:|--:|", [("Part", "Tokens (estimated)", "Share"), *rows])


async def cost(context: Context, _: str) -> None:
    by_model = await context.client.request(GetUsage())
    total = sum(by_model.values(), Usage())
    price = "the price is unknown" if total.dollars is None else f"{dollars(total.dollars)} at list prices"
    head = ("Model", "Input", "Cache writes", "Cache hits", "Output", "Cost")
    rows = [_usage_row(model, usage) for model, usage in by_model.items()]
    lead = f"**Cost:** {price}. Requests: {total.requests:,}."
    _add_table(context, lead, "|---|--:|--:|--:|--:|--:|", [head, *rows])


async def mcp(context: Context, _: str) -> None:
    if servers := await context.client.request(ListServers()):
        rows = [(s.name, s.status, s.detail or f"{len(s.tools)}: {', '.join(s.tools)}") for s in servers]
        _add_table(context, "**MCP servers**", "|---|---|---|", [("Server", "State", "Tools, or what is wrong"), *rows])
    else:
        context.session.notice("There are no MCP servers. Add them in .mcp.json or config.toml, or with --mcp-config.")


def _usage_row(model: str, usage: Usage) -> tuple[str, ...]:
    fresh, written, read = usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens
    hits = f"{read:,} ({read / max(1, fresh + written + read):.0%})"
    price = "unknown" if usage.dollars is None else dollars(usage.dollars)
    return model, f"{fresh:,}", f"{written:,}", hits, f"{usage.output_tokens:,}", price


def _add_table(context: Context, lead: str, rule: str, rows: Iterable[Iterable[str]]) -> None:
    head, *body = ("| " + " | ".join(map(_escaped, row)) + " |" for row in rows)
    context.session.transcript.add(*markdown_blocks("\n".join([lead, "", head, rule, *body] if body else [lead])))
    context.ui.draw()


def _escaped(text: str) -> str:
    return "".join(f"\\{character}" if character in "\\|*_`[<&~" else character for character in one_line(text, 400))
