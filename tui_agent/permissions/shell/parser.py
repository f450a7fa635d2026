"""Turns tree-sitter's tree into ours, and gives up on any part where it might differ from bash's."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from tui_agent.permissions.shell.lexer import Lexer
from tui_agent.permissions.shell.nodes import (
    ForEach,
    Group,
    Node,
    Piece,
    Simple,
    Unparsed,
    UnsupportedSyntaxError,
    Word,
)
from tui_agent.system.regex import regex

if TYPE_CHECKING:
    import tree_sitter

MAX_CHARACTERS = 200_000
MAX_DEPTH = 40
MAX_NODES = 10_000
MAX_PIPES = 1000  # tree-sitter's recovery from an error in a pipeline is quadratic, and cannot be interrupted
MAX_PARSE_SECONDS = 0.5

_PLAIN = regex(r"""(?:[\w ./:=@%+,~*-]|'[^']*'|"[^"\\$`]*")*""")
_KEYWORDS = regex(r" *(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|select|function)\b")
_GAP = regex(r"(?:(?:\\\n)*[ \t\n](?:\\\n)*)*+")
_DELIMITER = regex(r"""<<(-?)[ \t]*(?:'([\w .-]+)'|"([\w .-]+)"|\\([\w.-]+)|([\w.-]+))(?=[ \t\n|&<>])""")
_SIMPLE = {
    *("command", "declaration_command", "unset_command", "test_command"),
    *("variable_assignment", "variable_assignments", "file_redirect"),
}
_OPERATORS = ("&&", "||", "|", "|&", "!")
_SEPARATORS = (";", "&", ")", ";;", ";&", ";;&")


def parse(source: str, depth: int = 0) -> Node:
    """Never raises: what cannot be read with certainty comes back as Unparsed."""
    try:
        if len(source) > MAX_CHARACTERS or depth > MAX_DEPTH or re.search("[\0\ud800-\udfff]", source):
            raise UnsupportedSyntaxError
        if len(source) < 2000 and _PLAIN.fullmatch(source) and not _KEYWORDS.match(source):
            return Lexer(source, parse, {}).simple(0, len(source))
        return _Reader(source, depth).program(_syntax_tree(source))
    except UnsupportedSyntaxError:
        return Unparsed(source)


@cache
def _language() -> tree_sitter.Language:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _syntax_tree(source: str) -> tree_sitter.Node:
    import tree_sitter

    # The grammar keeps open here-documents in a buffer of 1,024 bytes, and checks its bounds loosely.
    delimiters = re.findall(r"""(?<!<)<<(?!<)-?\s*(?:"[^"\n]*|'[^'\n]*|\S*)""", source)
    if source.count("|") > MAX_PIPES or sum(len(delimiter) + 8 for delimiter in delimiters) > 1000:
        raise UnsupportedSyntaxError
    # To bash these are all letters, but the grammar takes some for blanks. One byte each also keeps the offsets.
    masked = re.sub(r"[^ -~\t\n]", "x", source).encode() + b"\n"
    parser = tree_sitter.Parser(_language())
    deadline = time.thread_time() + MAX_PARSE_SECONDS
    tree = parser.parse(lambda at, _: masked[at : at + 512] if time.thread_time() < deadline else b"")
    if tree.root_node.has_error or tree.root_node.descendant_count > MAX_NODES or time.thread_time() >= deadline:
        raise UnsupportedSyntaxError
    return tree.root_node


@dataclass
class _Unit:
    """A command between operators. Its end includes the redirects that follow it."""

    node: tree_sitter.Node
    end: int
    heredoc: Word | None = None
    root: tree_sitter.Node | None = None  # the widest node that holds its words


class _Reader:
    def __init__(self, source: str, depth: int) -> None:
        self._source, self._depth = source + "\n", depth

    def program(self, root: tree_sitter.Node) -> Node:
        children = root.children
        self._gap(0, children[0].start_byte if children else len(self._source))
        self._gap(children[-1].end_byte if children else 0, len(self._source))
        return Group("sequence", self._statements(children))

    def _gap(self, start: int, end: int) -> str:
        gap = self._source[start:end]
        if start > end or not _GAP.fullmatch(gap):
            raise UnsupportedSyntaxError
        return gap.replace("\\\n", "")

    def _checked(self, children: list[tree_sitter.Node]) -> list[tree_sitter.Node]:
        """The children without comments, once sure that nothing hides between them."""
        for index, child in enumerate(children):
            gap = self._gap(children[index - 1].end_byte, child.start_byte) if index else ""
            if child.type == "comment":
                apart = gap or (index == 0 and self._source[child.start_byte - 1] in " \t\n")
                if not apart or self._source[child.end_byte] != "\n":
                    raise UnsupportedSyntaxError
            keyword = not child.is_named and (child.type.isalpha() or child.type in ("{", "}", "!"))
            if keyword and self._source[child.end_byte] not in " \t\n;&|()<>":
                raise UnsupportedSyntaxError
        return [child for child in children if child.type != "comment"]

    def _statements(self, children: list[tree_sitter.Node]) -> tuple[Node, ...]:
        children = self._checked(children)
        statements = []
        for child, following in zip(children, [*children[1:], None], strict=False):
            if not child.is_named:
                continue
            if following and following.type not in _SEPARATORS and child.type not in ("elif_clause", "else_clause"):
                between = self._source[child.end_byte : following.start_byte]
                if "\n" not in between.replace("\\\n", ""):
                    raise UnsupportedSyntaxError  # to bash, what follows is one more argument
            statement = self._statement(child)
            statements.append(Group("subshell", (statement,)) if following and following.type == "&" else statement)
        return tuple(statements)

    def _statement(self, node: tree_sitter.Node) -> Node:
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise UnsupportedSyntaxError
            return self._chain(self._flatten(node))
        except UnsupportedSyntaxError:
            return Unparsed(self._source[node.start_byte : node.end_byte])
        finally:
            self._depth -= 1

    def _flatten(self, root: tree_sitter.Node) -> list[_Unit | str]:
        """Commands and operators in a row: around a redirect, the grammar groups them otherwise than bash."""
        row: list[_Unit | str] = []
        pending = [(root, False)]
        while pending:
            node, trailing = pending.pop()
            if trailing:
                pending += [(child, False) for child in reversed(self._extend(row, node))]
            elif node.type in _OPERATORS:
                row.append(node.type)
            elif node.type in ("list", "pipeline", "negated_command"):
                pending += [(child, False) for child in reversed(self._checked(node.children))]
            elif node.type == "redirected_statement":
                pending += [(child, child.type.endswith("_redirect")) for child in reversed(node.children[1:])]
                pending.append((node.children[0], False))
                if not all(child.type.endswith("_redirect") for child in node.children[1:]):
                    raise UnsupportedSyntaxError
            else:
                row.append(_Unit(node, node.end_byte))
        return row

    def _extend(self, row: list[_Unit | str], redirect: tree_sitter.Node) -> list[tree_sitter.Node]:
        """Adds a redirect to the last command. Returns what follows a here-document on its first line."""
        unit = row[-1]
        if isinstance(unit, str) or unit.heredoc:
            raise UnsupportedSyntaxError
        unit.root, unit.end = redirect.parent, redirect.end_byte
        if redirect.type != "heredoc_redirect":
            return []
        header = [child for child in redirect.children if child.type not in ("heredoc_body", "heredoc_end")]
        split = next((i for i, child in enumerate(header) if child.type in ("pipeline", "&&", "||")), len(header))
        unit.end = header[split - 1].end_byte
        unit.heredoc = self._heredoc(redirect, header[-1].end_byte)
        self._checked(header[split - 1 :])
        return header[split:]

    def _heredoc(self, redirect: tree_sitter.Node, header_end: int) -> Word:
        """Finds the body by bash's rule, and insists that the grammar ended it at the same place."""
        opening = _DELIMITER.match(self._source, self._source.index("<<", redirect.start_byte))
        start = self._source.index("\n", redirect.start_byte) + 1
        if not opening or self._gap(header_end, start).strip(" \t") != "\n":
            raise UnsupportedSyntaxError
        name, indent = opening[opening.lastindex or 0], r"\t*" if opening[1] else ""
        closing = re.compile(rf"^{indent}{re.escape(name)}(.*)$", re.MULTILINE).search(self._source, start)
        if not closing or closing[1] or closing.end() != redirect.end_byte:
            raise UnsupportedSyntaxError
        body = self._source[start : closing.start()]
        if not opening[5]:
            return Word(body, (Piece("quoted", body),))
        if "\\\n" in body:
            raise UnsupportedSyntaxError
        return self._lexer(redirect).heredoc(start, closing.start())

    def _chain(self, row: list[_Unit | str]) -> Node:
        alternatives: list[Node] = []  # joined by && so far
        stages: list[Node] = []
        negated = expecting = False
        for item in [*row, "&&"]:
            if isinstance(item, _Unit):
                if expecting:
                    raise UnsupportedSyntaxError
                stages.append(self._unit(item))
            elif item == "!":
                negated = True
            elif item in ("&&", "||"):
                alternatives.append(stages[0] if len(stages) == 1 else Group("pipeline", tuple(stages)))
                if negated:
                    alternatives[-1] = Group("branches", (alternatives[-1],))
                stages, negated = [], False
            expecting = isinstance(item, _Unit)
        if len(alternatives) == 1:
            return alternatives[0]
        runs: list[list[Node]] = [[alternatives[0]]]
        for operator, node in zip([item for item in row if item in ("&&", "||")], alternatives[1:], strict=True):
            if operator == "||":
                runs.append([Group("branches", (node,))])  # what follows may run although this did not
            else:
                runs[-1].append(node)
        return Group("sequence", tuple(Group("and", tuple(run)) for run in runs))

    def _unit(self, unit: _Unit) -> Node:
        node, lexer = unit.node, self._lexer(unit.root or unit.node)
        if node.type == "test_command" and node.children[0].type == "[[":
            body: Node = self._test(lexer, node)
        elif node.type in _SIMPLE:
            return lexer.simple(node.start_byte, unit.end, unit.heredoc)
        else:
            body = self._compound(node, lexer)
        rest = lexer.simple(node.end_byte, unit.end, unit.heredoc)
        if rest.words:
            raise UnsupportedSyntaxError
        return Group("sequence", (body,), rest.redirects) if rest.redirects else body

    def _test(self, lexer: Lexer, node: tree_sitter.Node) -> Simple:
        test = lexer.simple(node.start_byte, node.end_byte, in_test=True)
        words = [word.raw for word in test.words]
        if test.redirects or words[0] != "[[" or words[-1] != "]]" or "]]" in words[:-1]:
            raise UnsupportedSyntaxError
        return test

    def _compound(self, node: tree_sitter.Node, lexer: Lexer) -> Node:
        children = node.children
        opener = children[0].type if children else ""
        if opener in ("{", "do", "elif", "else"):
            return Group("sequence", self._statements(children))
        if opener == "(":
            return Group("subshell", self._statements(children))
        if opener == "if":
            return Group("branches", self._statements(children))
        if opener in ("while", "until"):
            return Group("loop", self._statements(children))
        children = self._checked(children)
        if node.type == "for_statement" and opener == "for" and children[2].type == "in":
            last = children[-3] if children[-2].type == ";" else children[-2]
            values = self._words(lexer, children[2].end_byte, last.end_byte)
            name = self._source[children[1].start_byte : children[1].end_byte]
            return ForEach(name, values, self._statement(children[-1]))
        if node.type == "case_statement":
            items = [self._case_item(child) for child in children if child.type == "case_item"]
            subject = self._words(lexer, children[0].end_byte, children[1].end_byte)
            if len(items) != len(children) - 4:
                raise UnsupportedSyntaxError
            return Group("branches", (_only_expanded(subject), *items))
        raise UnsupportedSyntaxError

    def _case_item(self, node: tree_sitter.Node) -> Node:
        children = node.children
        close = next(index for index, child in enumerate(children) if child.type == ")")
        if not re.fullmatch(
            r"""\(?(?:[\w*?./| -]|"[\w ./-]*")+""", self._source[node.start_byte : children[close].start_byte]
        ):
            raise UnsupportedSyntaxError
        return Group("sequence", self._statements(children[close:]))

    def _words(self, lexer: Lexer, start: int, end: int) -> tuple[Word, ...]:
        simple = lexer.simple(start, end)
        if simple.redirects:
            raise UnsupportedSyntaxError
        return simple.words

    def _lexer(self, root: tree_sitter.Node) -> Lexer:
        substitutions, pending = {}, [root]
        while pending:
            node = pending.pop()
            if node.type in ("command_substitution", "process_substitution"):
                if node.children[0].type in ("$(", "<(", ">("):
                    substitutions[node.children[0].end_byte - 2] = partial(self._substitution, node)
            elif node.type not in ("list", "pipeline"):
                pending += node.children
            else:
                pending.append(node.children[-1])  # only the last command can own the redirects of the root
        return Lexer(self._source, partial(parse, depth=self._depth + 1), substitutions)

    def _substitution(self, node: tree_sitter.Node) -> tuple[Node, int]:
        return Group("subshell", self._statements(node.children)), node.end_byte


def _only_expanded(words: tuple[Word, ...]) -> Simple:
    return Simple((Word(":", (Piece("bare", ":"),)), *words))
