"""Decides whether an action passes, asks or is denied. It reads names on the disk, and changes nothing."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tui_agent.engine.ports import Verdict
from tui_agent.engine.tool import Action, Input
from tui_agent.errors import UserError
from tui_agent.permissions.files import ProjectPaths, resolve, within
from tui_agent.permissions.hard_links import has_links_outside
from tui_agent.permissions.patterns import escape_path, matches_host, matches_text
from tui_agent.permissions.rulebook import Rulebook
from tui_agent.permissions.rules import parse_rule, plain_host
from tui_agent.protocol.values import Mode, Rule
from tui_agent.system.regex import regex
from tui_agent.system.text import one_line

ALLOW = Verdict("allow")
_BY_RULE = Verdict("allow", by_rule=True)

# A command that is always refused holds one of these, once its quotes are gone.
_MAY_BE_REFUSED = regex(
    r"(?i)\b(?:rm|find|dd|shred|shutdown|reboot|halt|poweroff|kexec|(?:tel)?init)\b|fs|dev|[{$*?\[]"
)


def _denied(rule: str, advice: str = "") -> Verdict:
    return Verdict("deny", f"the rule {rule} forbids it" + (f". {advice}" if advice else ""))


def _asked(rule: str) -> Verdict:
    return Verdict("ask", f"the rule {rule} asks")


def _denied_in_plan_mode(why: str) -> Verdict:
    return Verdict(
        "deny", f"plan mode changes nothing, and this {why}. Keep to reading, then present your plan with propose_plan"
    )


def _is_rule(text: str) -> bool:
    try:
        parse_rule(text)
    except UserError:
        return False
    return True


class RulePolicy:
    def __init__(
        self,
        project: Path,
        rules: Sequence[Rule],
        readable: Sequence[Path] = (),
        scripts: Sequence[Path] = (),
        new_rules: Callable[[], list[Rule]] = list,
        temp_folder: Callable[[], Path | None] = lambda: None,
        originals: Sequence[str] = (),
    ) -> None:
        self.rules = list(rules)
        self._new_rules = new_rules
        self._temp_folder = temp_folder
        self.places = ProjectPaths(project, readable, scripts, originals)
        self._cached_rulebook = Rulebook(self.rules, self.places)

    def hidden(self, path: Path) -> bool:
        """Whether searches must leave the file out."""
        named = os.path.join(self.places.project, path)
        return self.count_hidden((named, resolve(named)) if os.path.islink(named) else (named,)) > 0

    def count_hidden(self, paths: Iterable[str]) -> int:
        """Among absolute paths that are no links."""
        if self._cached_rulebook.rules != self.rules:
            self._cached_rulebook = Rulebook(self.rules, self.places)
        entries = [*self._cached_rulebook.entries("deny", "grep"), *self._cached_rulebook.entries("ask", "grep")]
        rules = [entry.paths for entry in entries if entry.paths]
        return sum(self.places.secret(path) or any(rule.matches(path) for rule in rules) for path in paths)

    def forbids(self, tool: str) -> bool:
        names = (tool, "bash") if tool == "task_input" else (tool,)
        return any(not entry.pattern for name in names for entry in self._rulebook(()).entries("deny", name))

    def is_temporary(self, path: str) -> bool:
        return (folder := self._temp_folder()) is not None and within(path, str(folder))

    def passes_unasked(self, program: str) -> bool:
        """Whether some command passes on the strength of that name: a program that we know, or that a rule names."""
        from tui_agent.permissions.invocation import is_judged_by_name

        allowed = {entry.pattern.partition(" ")[0] for entry in self._rulebook(()).entries("allow", "bash")}
        return is_judged_by_name(program) or (program in allowed and bool(shutil.which(program)))

    def not_allowed(self, paths: Sequence[str], grants: Sequence[str]) -> list[str]:
        """Those of the secret or denied `paths` that no rule lets the agent read."""
        rulebook = self._rulebook(grants)
        return [path for path in paths if not rulebook.lets_read(path)]

    def _rulebook(self, grants: Sequence[str]) -> Rulebook:
        """Built anew each time, since the links that patterns lead through can change."""
        granted = [Rule("allow", text, "session") for text in grants if _is_rule(text)]
        return Rulebook([*self.rules, *granted], self.places)

    def judge(self, action: Action, mode: Mode, grants: Sequence[str] = (), confined: bool = False) -> Verdict:
        self.rules += [rule for rule in self._new_rules() if rule not in self.rules]
        rulebook = self._rulebook(grants)
        if entry := rulebook.for_options("deny", action):
            return _denied(entry.text)
        verdict = self._judge_by_kind(action, mode, rulebook, confined)
        if verdict.decision != "deny" and (rule := rulebook.unclear("bash" if action.input else action.tool)):
            why = f"the rule {rule.text} in {rule.source} cannot be honoured"
            return Verdict("deny" if mode == "bypassPermissions" else "ask", why)
        if (
            verdict.decision != "deny"
            and mode != "bypassPermissions"
            and (entry := rulebook.for_options("ask", action))
        ):
            return _asked(entry.text)
        return verdict

    def _judge_by_kind(self, action: Action, mode: Mode, rulebook: Rulebook, confined: bool) -> Verdict:
        if action.kind == "command":
            return self._judge_command(action, mode, rulebook, confined)
        if action.input:
            return self._judge_input(action, action.input, mode, rulebook)
        if action.kind in ("read", "write"):
            return self._judge_file(action, mode, rulebook)
        return self._judge_other(action, mode, rulebook)

    def _judge_command(self, action: Action, mode: Mode, rulebook: Rulebook, confined: bool) -> Verdict:
        bypass = mode == "bypassPermissions"
        forbids = any(rulebook.entries("deny", tool) for tool in ("bash", "read_file", "write_file"))
        may_be_refused = _MAY_BE_REFUSED.search(re.sub(r"""\\\n|['"\\]""", "", action.target))
        if bypass and not (forbids or may_be_refused or action.leaves_sandbox):
            return ALLOW
        from tui_agent.permissions.commands import ShellCommand

        command = ShellCommand(action.target, self.places, rulebook, action.folder, edits=mode == "acceptEdits")
        if refusal := command.refusal():
            return Verdict("deny", f"it {refusal}, which is refused in every mode")
        if rule := command.matching_rule("deny"):
            return _denied(rule, command.denial_advice())
        rule = "" if bypass else command.matching_rule("ask")
        if bypass and not action.leaves_sandbox:
            return ALLOW
        patterns = [entry.pattern for entry in rulebook.entries("allow", "bash")]
        concerns = [concern for _, concerns in command.unresolved(patterns) for concern in concerns]
        warning = next((each.warning for _, found in command.unresolved([]) for each in found if each.warning), "")
        if mode == "plan" and (change := command.reason_it_changes()):
            leaves = ", outside the sandbox" if action.leaves_sandbox else ""
            return Verdict("ask", f"in plan mode: {change}{leaves}", warning, once_only=True)
        if action.leaves_sandbox:
            return Verdict("ask", "leaves the sandbox", warning)
        if rule:
            return _asked(rule)._replace(warning=warning)
        if not concerns:
            return Verdict("allow", by_rule=command.needs_a_rule(), edits=tuple(command.edited))
        if confined and not (concerns := [concern for concern in concerns if concern.unconfined]):
            if command.runs_programs_beside_git(patterns) and (exposed := self._hidden_file_that_git_needs(rulebook)):
                reason = f"runs a program beside git, so {one_line(exposed, 60)} cannot be hidden from it"
                return Verdict("ask", reason, warning, command.grants(patterns))
            return ALLOW
        most_serious = max(concerns, key=lambda each: (each.always, each.secret, each.warning != "", each.words != ()))
        return Verdict("ask", most_serious.reason, warning, command.grants(patterns))

    def _judge_input(self, action: Action, typed: Input, mode: Mode, rulebook: Rulebook) -> Verdict:
        """Each line is held to the rules for commands, whatever reads it: a shell may be behind any program."""
        from tui_agent.permissions.commands import ShellCommand

        def rule(decision: str) -> str:
            entries = rulebook.entries(decision, action.tool)
            return next((each.text for each in entries if matches_text(each.pattern or "*", action.target)), "")

        if text := rule("deny"):
            return _denied(text)
        texts = dict.fromkeys(["\n".join(typed.lines), *typed.lines, *typed.own_lines] if typed.lines else ())
        for text in texts:
            line = Action("bash", "command", text, folder=action.folder)
            if (verdict := self._judge_command(line, "bypassPermissions", rulebook, False)).decision == "deny":
                return verdict
        if typed.to_shell and typed.is_unclear and (entries := rulebook.entries("deny", "bash")):
            why = f"the rule {entries[0].text} cannot be checked on a line that the shell completes or edits"
            return Verdict("deny", f"{why}. Send Ctrl-C, and type the whole command")
        if mode == "bypassPermissions":
            return ALLOW
        needed = typed.to_shell or any(rulebook.entries("ask", tool) for tool in ("bash", "read_file", "write_file"))
        commands = [ShellCommand(text, self.places, rulebook, action.folder) for text in texts if needed]
        concerns = (each for command in commands for _, found in command.unresolved([]) for each in found)
        warning = next((each.warning for each in concerns if each.warning), "") if typed.to_shell else ""
        if mode == "plan":
            return Verdict("ask", "in plan mode: types into a program", warning, once_only=True)
        if text := next(filter(None, (rule("ask"), *(command.matching_rule("ask") for command in commands))), ""):
            return _asked(text)._replace(warning=warning)
        if typed.to_shell and typed.is_unclear and (entries := rulebook.entries("ask", "bash")):
            return Verdict("ask", f"the rule {entries[0].text} may ask for this line")
        if rule("allow") or any(not entry.pattern for entry in rulebook.entries("allow", "bash")):
            return _BY_RULE
        grant = f"{action.tool}({action.target})"
        return ALLOW if typed.confined else Verdict("ask", "types into a program", warning, (grant,))

    def _hidden_file_that_git_needs(self, rulebook: Rulebook) -> str:
        from tui_agent.permissions.hidden_files import HiddenFiles

        files = HiddenFiles(self.places, self.hidden)
        paths = [path for path in files.to_hide() if not rulebook.lets_read(path)]
        needed = files.seen_by_git().intersection(paths) if paths else ()
        return self.places.display_path(min(needed)) if needed else ""

    def _judge_file(self, action: Action, mode: Mode, rulebook: Rulebook) -> Verdict:
        places, writes = self.places, action.kind == "write"
        path = resolve(os.path.join(places.project, action.target))
        if in_temp := self.is_temporary(path):  # a confined command could do the same unasked
            path = "/tmp" + path.removeprefix(str(self._temp_folder()))
        if entry := rulebook.for_path("deny", action.tool, path):
            return _denied(entry.text)
        if mode == "plan" and writes:
            return _denied_in_plan_mode("writes a file")
        if mode == "bypassPermissions" or (in_temp and not rulebook.for_path("ask", action.tool, path)):
            return ALLOW
        if writes and (write_protection := places.write_protection(path)):
            return Verdict("ask", write_protection)
        if entry := rulebook.for_path("ask", action.tool, path):
            return _asked(entry.text)
        secret, inside = places.secret(path), places.workable(path) if writes else places.readable(path)
        shared = writes and inside and has_links_outside(path, places.project)
        # A failed edit quotes the file, and any edit shows whether its text is there.
        if writes and action.tool == "edit_file":
            entry = rulebook.for_path("deny", "read_file", path)
            if entry and entry.paths:
                return _denied(entry.text)
        if shared and not rulebook.allows_path(action.tool, "/anywhere", False):
            return Verdict("ask", "writes outside the project too, through a hard link")
        if inside and not secret and (not writes or mode == "acceptEdits"):
            return ALLOW
        if rulebook.allows_path(action.tool, path, secret):
            return _BY_RULE
        if inside and not secret:
            extra = [] if places.inside(path) else [each for each in places.extra_folders if within(path, each)]
            return Verdict(
                "ask", "writes a file", grants=(f"edit_file({escape_path(extra[0]) + '/' if extra else ''}**)",)
            )
        verb, tool = ("writes", "edit_file") if writes else ("reads", "read_file")
        pattern = escape_path(f"./{places.display_path(path)}" if places.inside(path) else path)
        grant = f"{tool}({pattern})"
        reason = f"{verb} a secret file" if secret else f"{verb} outside the project"
        return Verdict("ask", reason, grants=(grant,) if grant.isprintable() and _is_rule(grant) else ())

    def _judge_other(self, action: Action, mode: Mode, rulebook: Rulebook) -> Verdict:
        fetch = action.kind == "fetch"
        subject = _host(action.target) if fetch else action.target

        def rule(decision: str) -> str:
            matches = matches_host if fetch else matches_text
            names = [action.tool, action.own_name or action.tool]
            names += [] if decision == "allow" else [re.sub(r"[^A-Za-z0-9_-]", "_", names[-1])]
            entries = (entry for name in names for entry in rulebook.entries(decision, name))
            subjects = (subject, action.other_target or subject)
            fitting = (
                each for each in entries if not each.pattern or any(matches(each.pattern, text) for text in subjects)
            )
            return next((entry.text for entry in fitting), "")

        if text := rule("deny"):
            return _denied(text)
        if mode == "plan" and action.kind == "external":
            return _denied_in_plan_mode("tool's effects are not known")
        if mode == "bypassPermissions":
            return ALLOW
        if text := rule("ask"):
            return _asked(text)
        if action.kind == "internal":
            return ALLOW
        if rule("allow"):
            return _BY_RULE
        grant = f"{action.tool}({subject})" if fetch else action.tool
        exact = "*" not in grant and _is_rule(grant) and parse_rule(grant).pattern == (subject if fetch else "")
        return Verdict("ask", "uses the network" if fetch else "runs an MCP tool", grants=(grant,) if exact else ())


def _host(url: str) -> str:
    """Empty where parsers might disagree on the host."""
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        host = plain_host(parts.hostname or "")
    except ValueError:
        return ""
    return "" if "\\" in parts.netloc else host
