"""Commands that report on the session."""

from __future__ import annotations

from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.lines import dollars
from tui_agent.frontends.tui.render.report import Report
from tui_agent.protocol.requests import GetContextUsage, GetUsage, ListServers
from tui_agent.protocol.status import Usage
from tui_agent.system.text import counted


async def context_usage(context: Context, _: str) -> None:
    usage = await context.client.request(GetContextUsage())
    used = f"{usage.used:,} of {usage.window:,} tokens ({usage.used / usage.window:.0%})"
    parts = usage.shares[:12]
    rows = [("Part", "Tokens (estimated)", "Share")]
    rows += [(part, f"{int(share * usage.used):,}", f"{share:.0%}") for part, share in parts]
    summary = f"{used}. Compaction begins at {usage.compacts_at:.0%}."
    _show(context, Report("Context", summary, rows, [share for _, share in parts]))


async def cost(context: Context, _: str) -> None:
    by_model = await context.client.request(GetUsage())
    total = sum(by_model.values(), Usage())
    price = "Not every price is known" if total.dollars is None else f"{dollars(total.dollars)} at list prices"
    head = ("Model", "Input", "Cache writes", "Cache hits", "Output", "Cost")
    rows = [_usage_row(model, usage) for model, usage in by_model.items()]
    _show(context, Report("Cost", f"{price}, for {counted(total.requests, 'request')}.", [head, *rows]))


async def mcp(context: Context, _: str) -> None:
    if servers := await context.client.request(ListServers()):
        rows = [("Server", "State", "Tools, or what is wrong")]
        rows += [(s.name, s.status, s.detail or f"{len(s.tools)}: {', '.join(s.tools)}") for s in servers]
        connected = sum(server.status == "connected" for server in servers)
        _show(context, Report("MCP servers", f"{connected} of {len(servers)} connected.", rows, numbers=False))
    else:
        context.session.notice("There are no MCP servers. Add them in .mcp.json or config.toml, or with --mcp-config.")


def _usage_row(model: str, usage: Usage) -> tuple[str, ...]:
    fresh, written, read = usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens
    hits = f"{read:,} ({read / max(1, fresh + written + read):.0%})"
    price = "unknown" if usage.dollars is None else dollars(usage.dollars)
    return model, f"{fresh:,}", f"{written:,}", hits, f"{usage.output_tokens:,}", price


def _show(context: Context, report: Report) -> None:
    context.session.transcript.add(report)
    context.ui.draw()
