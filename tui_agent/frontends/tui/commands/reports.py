"""Commands that report on the session."""

from __future__ import annotations

from collections import Counter
from typing import Literal

from tui_agent.errors import UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.lines import dollars
from tui_agent.frontends.tui.render.report import Report
from tui_agent.protocol.requests import CheckSetUp, GetContextUsage, GetUsage, ListExtensions, ListServers, SignIn
from tui_agent.protocol.status import Usage
from tui_agent.system.text import counted, one_line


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


async def mcp(context: Context, words: str) -> None:
    if words:
        action, _, server = words.partition(" ")
        if action != "login":
            raise UserError("/mcp takes only login SERVER.")
        await context.client.request(SignIn(server.strip()))
    if servers := await context.client.request(ListServers()):
        rows = [("Server", "State", "Tools, or what is wrong")]
        rows += [
            (s.name, s.status, s.detail or one_line(f"{len(s.tools)}: {', '.join(s.tools)}", 2000)) for s in servers
        ]
        connected = sum(server.status == "connected" for server in servers)
        _show(context, Report("MCP servers", f"{connected} of {len(servers)} connected.", rows, numbers=False))
    else:
        context.session.notice("No MCP servers are started. `tui-agent mcp add` adds one, and a project's need trust.")


async def skills(context: Context, _: str) -> None:
    await _list(context, "skills", "Skill", "Put one in .agents/skills/NAME/SKILL.md.")


async def agents(context: Context, _: str) -> None:
    await _list(context, "agents", "Subagent", "Add one as .tui-agent/agents/NAME.md.")


async def hooks(context: Context, _: str) -> None:
    await _list(context, "hooks", "Hook", "A project's run only once it is trusted.")


async def _list(context: Context, kind: Literal["skills", "agents", "hooks"], noun: str, advice: str) -> None:
    found = await context.client.request(ListExtensions(kind))
    rows = [(one_line(name), one_line(f"{one_line(about, 200)} ({source})", 400)) for name, about, source in found]
    summary = f"{counted(len(found), noun.lower())}. {advice}"
    _show(context, Report(f"{noun}s", summary, [(noun, "What it does, and where it is from"), *rows], numbers=False))


async def doctor(context: Context, _: str) -> None:
    context.ui.flash("Checking the set-up…")
    checks = await context.client.request(CheckSetUp())
    context.ui.flash("")
    counts = Counter(check.status for check in checks)
    summary = f"{counts['failed']} failed, {counted(counts['warning'], 'warning')}."
    rows = [(one_line(name), status, one_line(detail, 2000)) for name, status, detail in checks]
    _show(context, Report("Doctor", summary, [("Check", "State", "Detail"), *rows], numbers=False))


def _usage_row(model: str, usage: Usage) -> tuple[str, ...]:
    fresh, written, read = usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens
    hits = f"{read:,} ({read / max(1, fresh + written + read):.0%})"
    price = "unknown" if usage.dollars is None else dollars(usage.dollars)
    return model, f"{fresh:,}", f"{written:,}", hits, f"{usage.output_tokens:,}", price


def _show(context: Context, report: Report) -> None:
    context.session.transcript.add(report)
    context.ui.draw()
