"""Folders of dependencies, caches and build output, which a tool can make again."""

from __future__ import annotations

from tui_agent.system.regex import regex

LARGEST_SOURCE_BYTES = 50_000_000  # a larger file is data, which checkpoints leave out too
ALWAYS = frozenset({"node_modules", "__pycache__"})
MARKS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})  # files that mark their folder as generated
# Projects also keep real work under these names, so they count only where git ignores them.
_IF_IGNORED = regex(
    r"build|dist|target|obj|_build|cmake-build-.*|bazel-.*|coverage|htmlcov|vendor|deps|Pods|DerivedData|site-packages"
    r"|bower_components|\.?venv|.*\.egg-info|\..*cache|\.(?:tox|nox|eggs|hypothesis|next|nuxt|output|svelte-kit|angular"
    r"|turbo|yarn|pnpm-store|gradle|terraform|dart_tool|stack-work|build|direnv|pixi|ipynb_checkpoints)"
)
_COMPILED = (".pyc", ".pyo", ".o", ".obj", ".a", ".so", ".dylib", ".class", ".tsbuildinfo", ".DS_Store", ".coverage")


def is_generated_folder(name: str, ignored: bool) -> bool:
    return name in ALWAYS or (ignored and bool(_IF_IGNORED.fullmatch(name)))


def is_cache(name: str) -> bool:
    """Whether an ignored file or folder holds nothing that anyone would search."""
    return name == "__pycache__" or name.endswith(_COMPILED) or (name.startswith(".") and name.endswith("cache"))


def is_generated_file(name: str, ignored: bool) -> bool:
    return ignored and name.endswith(_COMPILED)
