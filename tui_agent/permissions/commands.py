"""Checks the parts of one command against the rules."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from functools import cached_property

from tui_agent.permissions.analysis import analyse
from tui_agent.permissions.effects import EXACT_COMMAND, Access, Concern, Part
from tui_agent.permissions.files import MAX_SCANNED_FILES, Budget, ProjectPaths, ScanError, resolve
from tui_agent.permissions.hard_links import has_links_outside
from tui_agent.permissions.patterns import escape_command, literals, matches_text, spells_out, usual_spelling
from tui_agent.permissions.programs.editors import is_undoable
from tui_agent.permissions.rulebook import Rulebook
from tui_agent.system.text import one_line

MAX_GRANT_CHARACTERS = 300


class ShellCommand:
    def __init__(self, text: str, places: ProjectPaths, rules: Rulebook, folder: str = "", edits: bool = False) -> None:
        """With `edits`, a part that only edits files needs no rule, wherever an edit tool would need none."""
        self._typed, self._places, self._rules, self._edits = text.strip(" \t\n"), places, rules, edits
        self._text = f"cd {shlex.quote(folder)} && {self._typed}" if folder else self._typed  # for an exact rule
        self._parts = analyse(text, places, folder)
        self.edited: list[str] = []  # by those parts
        self._budget = Budget(MAX_SCANNED_FILES)
        self._by_path_rule = False
        self._reached: dict[Access, tuple[list[str], str]] = {}

    def refusal(self) -> str:
        return next((part.refusal for part in self._parts if part.refusal), "")

    def matching_rule(self, decision: str) -> str:
        """The first deny or ask rule that matches any part, or a file that any part opens."""
        for entry in self._rules.entries(decision, "bash"):
            texts = (text for part in self._parts for text in (*part.spellings, *part.deny_spellings))
            if not entry.pattern or any(
                self._matches(entry.pattern, text) for text in (self._typed, self._text, *texts)
            ):
                return entry.text
        for tool, kinds in (("read_file", ("read", "show", "mention")), ("write_file", ("write",))):
            for entry in self._rules.entries(decision, tool):
                accesses = (access for part in self._parts for access in part.accesses if access.kind in kinds)
                if entry.paths and any(entry.covers(path) for each in accesses for path in self._paths(each)[0]):
                    return entry.text
        return ""

    def _matches(self, pattern: str, text: str) -> bool:
        project = self._places.project
        return matches_text(pattern, text) or matches_text(
            usual_spelling(pattern, project), usual_spelling(text, project)
        )

    def _paths(self, access: Access) -> tuple[list[str], str]:
        """The files that an access reaches, the named one first, and why there may be others."""
        if access not in self._reached:
            real, scan_error = resolve(access.path), ""
            paths = [real]
            if access.kind == "mention" and not os.path.exists(real):
                paths = []
            elif access.scan and self._places.readable(real):
                try:
                    paths.extend(self._places.files_under(real, access.scan, self._budget))
                except ScanError as error:
                    scan_error = str(error)
            self._reached[access] = paths, scan_error
        return self._reached[access]

    @cached_property
    def _concerns(self) -> list[tuple[Part, list[Concern]]]:
        found = []
        for part in self._parts:
            about_files = [each for access in dict.fromkeys(part.accesses) for each in self._concerns_about(access)]
            own = [concern for concern in part.concerns if not self._passes_as_edit(concern)]
            found.append((part, own + about_files))
        return found

    def _passes_as_edit(self, concern: Concern) -> bool:
        if not (self._edits and concern.edits and all(map(self._may_edit, concern.edits))):
            return False
        self.edited += map(resolve, concern.edits)
        return True

    def _may_edit(self, named: str) -> bool:
        places, path = self._places, resolve(named)
        tools = ("read_file", "write_file")
        if any(self._rules.for_path(decision, tool, path) for decision in ("deny", "ask") for tool in tools):
            return False
        if not places.inside(path) or places.secret(path) or places.write_protection(path):
            return False
        return is_undoable(path, places.project) and not has_links_outside(path, places.project)

    def _concerns_about(self, access: Access) -> Iterator[Concern]:
        places, words, writes = self._places, (access.word,), access.kind == "write"
        paths, scan_error = self._paths(access)
        if scan_error:
            yield Concern(scan_error, words, changes=writes)
        if writes:
            reason = places.write_protection(paths[0]) or places.write_protection(os.path.normpath(access.path))
            if reason:
                yield Concern(reason, always=True)
        for index, path in enumerate(paths):
            named = os.path.normpath(access.path) if index == 0 else path
            shows_content = access.kind != "list" and not access.is_harmless
            secret = shows_content and (places.secret(path) or (named != path and places.secret(named)))
            outside = access.kind not in ("mention", "show") and not (
                places.workable(path) if writes else places.readable(path)
            )
            tool = "write_file" if writes else "read_file"
            allowed = (secret or outside) and self._rules.allows_path(tool, path, secret)
            self._by_path_rule |= bool(allowed and secret)
            if (secret or outside) and not allowed:
                verb = "changes" if writes else "may read" if index or access.kind == "mention" else "reads"
                name = one_line(places.display_path(path), 60)
                reason = f"{verb} a secret file ({name})" if secret else f"leaves the project ({name})"
                # The exact command allows a secret that a glob or a search reaches; naming the folder does not.
                unnamed = secret and (index or "*" in access.word)
                # The sandbox hides the project's secrets from a search, but not from git.
                named_secret = secret and (not index or not places.inside(path))
                yield Concern(
                    reason,
                    (EXACT_COMMAND,) if unnamed else words,
                    changes=writes,
                    unconfined=named_secret,
                    secret=secret,
                )
                if secret or index:
                    return

    def denial_advice(self) -> str:
        """How git can do without the denied files that it would print."""
        entries = [entry for entry in self._rules.entries("deny", "read_file") if entry.paths]
        for part in self._parts:
            printed = (access.path for access in part.accesses if access.kind == "show")
            if path := next((path for path in printed if any(entry.covers(path) for entry in entries)), ""):
                if part.prints_after_change:
                    return "Run git's changes in a call of their own, so that it is known what git would print"
                excluded = shlex.quote(":!" + os.path.relpath(path, part.folders[-1] or self._places.project))
                return f"Leave denied files out of what git prints, as with `-- . {one_line(excluded)}`"
        return ""

    def runs_programs_beside_git(self, patterns: list[str]) -> bool:
        """Whether git needs files that the sandbox would hide, while another part could read them unseen."""
        return any(part.uses_work_tree for part in self._parts) and any(
            not part.is_plain_git and not all(concern.only_writes for concern in concerns)
            for part, concerns in self.unresolved(patterns)
        )

    def needs_a_rule(self) -> bool:
        return bool(self.unresolved([])) or self._by_path_rule

    def reason_it_changes(self) -> str:
        """Why the command could change something, whatever the rules allow."""
        return next((each.reason for _, concerns in self._concerns for each in concerns if each.changes), "")

    def unresolved(self, patterns: list[str]) -> list[tuple[Part, list[Concern]]]:
        """The concerns that the allow patterns leave, by part."""
        everything = any(not pattern or literals(pattern) == (self._text,) for pattern in patterns)
        left = [
            (
                part,
                [
                    each
                    for each in concerns
                    if each.always or not (everything or self._is_resolved(each, part, patterns))
                ],
            )
            for part, concerns in self._concerns
        ]
        return [(part, concerns) for part, concerns in left if concerns]

    def grants(self, patterns: list[str]) -> tuple[str, ...]:
        """The narrowest patterns with which the command would pass; none if there are none that fit a card."""
        by_part = list(dict.fromkeys(_grant(part, concerns) for part, concerns in self.unresolved(patterns)))
        for added in (by_part, [escape_command(self._text)]):
            fits = all(each.strip() and each.isprintable() and len(each) <= MAX_GRANT_CHARACTERS for each in added)
            if fits and not self.unresolved([*patterns, *added]):
                return tuple(f"bash({pattern})" for pattern in added)
        return ()

    def _is_resolved(self, concern: Concern, part: Part | None, patterns: list[str]) -> bool:
        while part:
            if part.server and part.server in patterns and not concern.words:
                return True
            for pattern in patterns:
                if any(self._matches(pattern, text) for text in part.spellings) and (
                    part.self_contained
                    if len(literals(pattern)) == 1
                    else all(spells_out(pattern, word) for word in concern.words)
                ):
                    return True
            part = part.outer
        return False


def _grant(part: Part, concerns: list[Concern]) -> str:
    while part.outer and part.outer.concerns:
        part = part.outer
        concerns = part.concerns
    if part.server and not any(concern.words for concern in concerns):
        return part.server
    if part.prefix and not any(concern.words for concern in concerns):
        return f"{escape_command(part.prefix)} *"
    return escape_command(part.spellings[0]) if part.spellings and part.self_contained else ""
