"""Patterns that are compiled on first use."""

import ast
import importlib
import re
from pathlib import Path

import tui_agent
from tui_agent.system.regex import LazyPattern

ROOT = Path(tui_agent.__file__).parent


def test_every_pattern_compiles_and_none_is_passed_to_a_function_of_re():
    seen = 0
    for path in ROOT.rglob("*.py"):
        if " = regex(" not in (source := path.read_text()):
            continue
        module = importlib.import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
        patterns = {name: value for name, value in vars(module).items() if isinstance(value, LazyPattern)}
        assert all(isinstance(pattern.search.__self__, re.Pattern) for pattern in patterns.values())
        calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call) and node.args)
        assert not {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func).startswith("re.")} & {
            *patterns
        }
        seen += len(patterns)
    assert seen > 100
