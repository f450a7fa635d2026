"""How a rule is written: `tool` or `tool(pattern)`, in our spelling or Claude Code's."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.system.regex import regex
from tui_agent.system.text import one_line
from tui_agent.tools.specs import SPECS

MAX_RULE_CHARACTERS = 4096
MAX_PATH_WILDCARDS = 6
PATH_TOOLS = tuple(name for name, spec in SPECS.items() if spec.kind in ("read", "write"))

_TOOLS = {name.lower().replace("_", ""): spec.name for spec in SPECS.values() for name in (spec.name, *spec.aliases)}
_ONLY_IN_CLAUDE_CODE = ("WebSearch", "NotebookEdit", "NotebookRead", "SlashCommand")
_SHAPE = regex(r"([\w.-]+\*?)(?:\((.*)\))?", re.DOTALL)
_HOST = regex(r"(\*\.)?[^\s/*@]+")


class ParsedRule(NamedTuple):
    tool: str
    pattern: str  # empty: every call of the tool
    from_claude_code: bool  # in Claude Code's spelling, where a path that begins with one slash starts at the project


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> ParsedRule:
    def malformed(problem: str) -> UserError:
        return UserError(f'The permission rule "{one_line(text, 80)}" {problem}.')

    if len(text) > MAX_RULE_CHARACTERS or "\0" in text:
        raise malformed(f"is not plain text of at most {MAX_RULE_CHARACTERS:,} characters: shorten it with *")
    shape = _SHAPE.fullmatch(text.strip())
    if not shape:
        cause = "lacks its closing parenthesis" if text.count("(") > text.count(")") else "is malformed"
        raise malformed(f"{cause}: write a tool name, or one with a pattern, such as bash(pytest *)")
    name, pattern = shape[1], shape[2] or ""
    if shape[2] is not None and not pattern.strip():
        raise malformed(f"has an empty pattern: write {name} alone to cover every call")
    if name.startswith("mcp__"):
        if pattern or name == "mcp__":
            raise malformed("is no MCP rule: write mcp__SERVER or mcp__SERVER__TOOL, with no pattern")
        return ParsedRule(name, "", False)
    tool = _TOOLS.get(name.lower().replace("_", ""))
    if tool is None:
        if hint := _hint_for_unknown(name):
            raise malformed(f"names no tool: {hint}")
        tool = name
    if tool == "bash":
        pattern = re.sub(r":\*$", " *", pattern.lstrip())
    if tool == "web_fetch":
        pattern = plain_host(pattern.strip().removeprefix("domain:"))
        if shape[2] and pattern != "*" and not _HOST.fullmatch(pattern):
            raise malformed("must name a host: write web_fetch(example.com) or web_fetch(*.example.com)")
    if tool in PATH_TOOLS and len(re.findall(r"(?<!\\)\*+", pattern)) > MAX_PATH_WILDCARDS:
        raise malformed(f"has more than {MAX_PATH_WILDCARDS} wildcards: split it into several rules")
    if pattern.strip() == "*" and tool in ("bash", "web_fetch"):
        pattern = ""
    return ParsedRule(tool, pattern, name[0].isupper())


def plain_host(host: str) -> str:
    """The one spelling of a host's name, or an empty string if it is none."""
    try:
        return host.encode("idna").decode().lower().rstrip(".")
    except ValueError:
        return ""


def _hint_for_unknown(name: str) -> str:
    """Empty for what looks like a tool that only Claude Code has. Scripts name those, and they match nothing."""
    from difflib import get_close_matches

    close = get_close_matches(name.lower().replace("_", ""), _TOOLS, 1, 0.8)
    if close and name != "EnterPlanMode":
        return f"the nearest is {_TOOLS[close[0]]}"
    if name[0].isupper() and name.isalnum():
        return ""
    return f"use one of {', '.join(SPECS)} or mcp__SERVER"


def looks_like_rules(text: str) -> bool:
    """Whether `text` is nothing but rules for tools that exist, and so hardly a prompt."""
    shapes = [_SHAPE.fullmatch(rule) for rule in split_rules(text[:MAX_RULE_CHARACTERS])]
    names = [shape[1] if shape else "" for shape in shapes]
    known = all(
        name.startswith("mcp__") or name.lower().replace("_", "") in _TOOLS or name in _ONLY_IN_CLAUDE_CODE
        for name in names
    )
    return bool(names) and known


def check_rule(text: str) -> None:
    """Raises UserError if `text` is not a rule."""
    if "\xa0" in text:  # it comes with text copied from a web page, and a deny rule with one would never match
        raise UserError(f'The permission rule "{one_line(text, 80)}" has a no-break space. Type its spaces again.')
    parse_rule(text)


def check_claude_code_rule(text: str) -> None:
    """Like `check_rule`, and it must not be about an argument that only Claude Code's tools have."""
    check_rule(text)
    if found := re.match(r"(description|model|isolation|subagent_type|output_mode):(?!\*$)", parse_rule(text).pattern):
        raise UserError(f'The permission rule "{one_line(text, 80)}" is about {found[1]}, which no call has here.')


def tool_of(text: str) -> str:
    """The tools that a malformed rule is about; empty for one that we do not have."""
    name = re.split(r"[^\w.*-]", text.strip())[0]
    if name.startswith("mcp__") or "*" in name or not name:
        return f"{name.partition('*')[0] if name.startswith('mcp__') else ''}*"
    return _TOOLS.get(name.lower().replace("_", ""), "")


def split_rules(flag_value: str) -> list[str]:
    """The rules in one flag value, which commas or spaces separate outside parentheses."""
    rules, depth = [""], 0
    for token in re.findall(r"\\.|.", flag_value, re.DOTALL):
        if depth == 0 and (token == "," or token.isspace()):
            rules.append("")
            continue
        depth = max(0, depth + (token == "(") - (token == ")"))
        rules[-1] += token
    return [rule for rule in rules if rule]


def names_a_task(rule: str) -> bool:
    """Such a rule must stay in its session, since ids repeat in others."""
    return bool(re.fullmatch(r"task_input\(bg_\d+\)", rule))
