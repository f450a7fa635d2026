"""The start of a command that is narrow enough to grant with any further arguments."""

from __future__ import annotations

from tui_agent.permissions.programs.git import GRANTABLE_SUBCOMMANDS
from tui_agent.permissions.programs.wrappers import RUNNERS
from tui_agent.system.regex import regex

# Their arguments say what to work on, not what code to run.
_SINGLE_PURPOSE = {
    *("pytest", "unittest", "mypy", "pyright", "black", "isort", "flake8", "pylint", "py_compile", "compileall"),
    *("jest", "vitest", "mocha", "tsc", "eslint", "prettier", "rspec", "rubocop", "phpunit", "gofmt", "rustfmt"),
    *("shellcheck", "ctest", "mkdir", "touch"),
}
_HAVE_SUBCOMMANDS = {
    *("npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "make", "just", "ruff", "uv", "poetry", "pip", "pip3"),
    *("dotnet", "mvn", "gradle", "swift", "mix", "rake", "bundle", "composer", "docker", "podman", "kubectl", "gh"),
    *("terraform", "pre-commit"),
}
# After these the next word says what is run or fetched, so it belongs to the prefix.
_NEED_A_TARGET = {
    *("run", "run-script", "install", "i", "add", "get", "compose", "pip", "tool", "pr", "issue", "repo", "mod"),
    *("container", "image", "volume", "system", "workspace"),
}
_RUN_ANYTHING = {"exec", "x", "dlx", "eval", "api", "shell", "repl", "explore", "debug", "env", "config"}
_INTERPRETER = regex(r"python[\d.]*|node|ruby|perl|php|bash|sh|zsh|tsx|ts-node|Rscript|lua")
_NAME = regex(r"[\w.][\w.:/@+=-]*|/(?!dev/|proc/)[\w./-]+")


def grantable_prefix(words: list[str]) -> list[str]:
    """Empty if only the exact command may be granted, as for every program that is not known here."""
    if not words or not _NAME.fullmatch(words[0]):
        return []
    name = words[0].rpartition("/")[2]
    second, third = [word if _NAME.fullmatch(word) else "" for word in [*words, "", ""][1:3]]
    if name in _SINGLE_PURPOSE:
        return words[:1]
    if name.startswith("python") and words[1:2] == ["-m"]:
        return _after(words, 2)
    if (name, second) in RUNNERS:
        return _after(words, 2)
    if name in ("npx", "bunx", "uvx"):
        return _after(words, 1)
    if name == "git":
        return words[:2] if second in GRANTABLE_SUBCOMMANDS else []
    if _INTERPRETER.fullmatch(name):
        return words[:2] if second else []
    if name in _HAVE_SUBCOMMANDS:
        containers = name in ("docker", "podman", "kubectl") and "run" in (second, third)
        if not second or {second, third} & _RUN_ANYTHING or containers:
            return []
        if second not in _NEED_A_TARGET:
            return words[:2]
        if third in _NEED_A_TARGET:
            return words[:4] if words[3:] and _NAME.fullmatch(words[3]) and second != "tool" else []
        return words[:3] if third else []
    return words[:1] if words[0].startswith("./") and words[0].count("/bin/") == 0 else []


def _after(words: list[str], count: int) -> list[str]:
    inner = grantable_prefix(words[count:])
    return words[:count] + inner if inner else []
