"""Weighs the parts of one command against the rules."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from functools import cached_property

from tui_agent.permissions.analysis import analyse
from tui_agent.permissions.effects import Access, Concern, Part
from tui_agent.permissions.files import MAX_SCANNED_FILES, Budget, Places, Unscannable, resolve
from tui_agent.permissions.patterns import escape_command, literals, matches_text, spells_out
from tui_agent.permissions.rulebook import Rulebook
from tui_agent.system.text import one_line

MAX_GRANT_CHARACTERS = 300


class Command:
    def __init__(self, text: str, places: Places, rules: Rulebook) -> None:
        self._text, self._places, self._rules = text.strip(" \t\n"), places, rules
        self._parts = analyse(text, places)
        self._budget = Budget(MAX_SCANNED_FILES)
        self._by_path_rule = False
        self._reach: dict[Access, tuple[list[str], str]] = {}

    def refusal(self) -> str:
        return next((part.refusal for part in self._parts if part.refusal), "")

    def rule(self, decision: str) -> str:
        """The first deny or ask rule that matches any part, or a file that any part opens."""
        for entry in self._rules.entries(decision, "bash"):
            texts = (text for part in self._parts for text in (*part.spellings, *part.disguises))
            if not entry.pattern or any(matches_text(entry.pattern, text) for text in (self._text, *texts)):
                return entry.text
        for tool, kinds in (("read_file", ("read", "show", "mention")), ("write_file", ("write",))):
            for entry in self._rules.entries(decision, tool):
                accesses = (access for part in self._parts for access in part.accesses if access.kind in kinds)
                if entry.paths and any(entry.covers(path) for each in accesses for path in self._paths(each)[0]):
                    return entry.text
        return ""

    def _paths(self, access: Access) -> tuple[list[str], str]:
        """The files that an access reaches, the named one first, and why there may be others."""
        if access not in self._reach:
            real, doubt = resolve(access.path), ""
            paths = [real]
            if access.kind == "mention" and not os.path.exists(real):
                paths = []
            elif access.scan and self._places.readable(real):
                try:
                    paths.extend(self._places.reached(real, access.scan, self._budget))
                except Unscannable as error:
                    doubt = str(error)
            self._reach[access] = paths, doubt
        return self._reach[access]

    @cached_property
    def _concerns(self) -> list[tuple[Part, list[Concern]]]:
        return [
            (part, [*part.concerns, *(found for each in dict.fromkeys(part.accesses) for found in self._weigh(each))])
            for part in self._parts
        ]

    def _weigh(self, access: Access) -> Iterator[Concern]:
        places, words, writes = self._places, (access.word,), access.kind == "write"
        paths, doubt = self._paths(access)
        if doubt:
            yield Concern(doubt, words, changes=writes)
        if writes and (protection := places.protection(paths[0]) or places.protection(os.path.normpath(access.path))):
            yield Concern(protection, always=True)
        for index, path in enumerate(paths):
            named = os.path.normpath(access.path) if index == 0 else path
            shows_content = access.kind != "list" and not access.is_harmless
            secret = shows_content and (places.secret(path) or (named != path and places.secret(named)))
            outside = access.kind not in ("mention", "show") and not (
                places.inside(path) if writes else places.readable(path)
            )
            tool = "write_file" if writes else "read_file"
            allowed = (secret or outside) and self._rules.allows_path(tool, path, secret)
            self._by_path_rule |= bool(allowed and secret)
            if (secret or outside) and not allowed:
                verb = "changes" if writes else "may read" if index or access.kind == "mention" else "reads"
                name = one_line(places.shown(path), 60)
                reason = f"{verb} a secret file ({name})" if secret else f"leaves the project ({name})"
                # The exact command settles a secret that a glob or a search reaches; naming the folder does not.
                unsaid = secret and (index or "*" in access.word)
                # The sandbox hides the project's secrets from a search, but not from git.
                named_secret = secret and (not index or not places.inside(path))
                yield Concern(
                    reason, ("\0",) if unsaid else words, changes=writes, unconfined=named_secret, secret=secret
                )
                if secret or index:
                    return

    def denial_advice(self) -> str:
        """How git can do without the denied files that it would print."""
        entries = [entry for entry in self._rules.entries("deny", "read_file") if entry.paths]
        for part in self._parts:
            shown = (access.path for access in part.accesses if access.kind == "show")
            if path := next((path for path in shown if any(entry.covers(path) for entry in entries)), ""):
                if part.prints_after_change:
                    return "Run git's changes in a call of their own, so that it is known what git would print"
                excluded = shlex.quote(":!" + os.path.relpath(path, part.folders[-1] or self._places.project))
                return f"Leave denied files out of what git prints, as with `-- . {one_line(excluded)}`"
        return ""

    def runs_programs_beside_git(self, patterns: list[str]) -> bool:
        """Whether git needs files that the sandbox would hide, while another part could read them unseen."""
        return any(part.uses_work_tree for part in self._parts) and any(
            not part.is_plain_git and not all(concern.only_writes for concern in concerns)
            for part, concerns in self.unsettled(patterns)
        )

    def needs_a_rule(self) -> bool:
        return bool(self.unsettled([])) or self._by_path_rule

    def change(self) -> str:
        """Why the command could change something, whatever the rules allow."""
        return next((each.reason for _, concerns in self._concerns for each in concerns if each.changes), "")

    def unsettled(self, patterns: list[str]) -> list[tuple[Part, list[Concern]]]:
        """The concerns that the allow patterns leave, by part."""
        everything = any(not pattern or literals(pattern) == (self._text,) for pattern in patterns)
        left = [
            (part, [each for each in concerns if each.always or not (everything or _settled(each, part, patterns))])
            for part, concerns in self._concerns
        ]
        return [(part, concerns) for part, concerns in left if concerns]

    def grants(self, patterns: list[str]) -> tuple[str, ...]:
        """The narrowest patterns with which the command would pass; none if there are none that fit a card."""
        by_part = list(dict.fromkeys(_grant(part, concerns) for part, concerns in self.unsettled(patterns)))
        for added in (by_part, [escape_command(self._text)]):
            fits = all(each.strip() and each.isprintable() and len(each) <= MAX_GRANT_CHARACTERS for each in added)
            if fits and not self.unsettled([*patterns, *added]):
                return tuple(f"bash({pattern})" for pattern in added)
        return ()


def _settled(concern: Concern, part: Part | None, patterns: list[str]) -> bool:
    while part:
        for pattern in patterns:
            if any(matches_text(pattern, text) for text in part.spellings) and (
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
    if part.prefix and not any(concern.words for concern in concerns):
        return f"{escape_command(part.prefix)} *"
    return escape_command(part.spellings[0]) if part.spellings and part.self_contained else ""
