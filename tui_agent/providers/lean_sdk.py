"""Imports the SDK's client without its thousands of generated types, which are most of its import time.

Three modules pull those in. Each is replaced by a stub while the client loads, and later use of the rest of the SDK
loads it for real. Another thread could see a stub, so only our own command turns this on, never a program that uses
tui_agent.api. An untested SDK version, or any error, falls back to the plain import.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

TESTED_VERSION = "2.25."
_LAZY_FUNCTIONS = {"anthropic._error_classes": "make_status_error", "anthropic.lib._tracing": "finish_api_call_span"}

_enabled = False


def _stub_module(name: str) -> ModuleType:
    from importlib.util import find_spec, module_from_spec

    spec = find_spec(name)
    if spec is None or spec.loader is None:
        raise ImportError(name)
    sys.modules[name] = module = module_from_spec(spec)
    return module


def _lazy_function(module: str, function: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(importlib.import_module(module), function)(*args, **kwargs)


def _import_lean() -> None:
    package: Any = _stub_module("anthropic")
    if not importlib.import_module("anthropic._version").__version__.startswith(TESTED_VERSION):
        raise ImportError("an untested version")
    for name, function in _LAZY_FUNCTIONS.items():
        setattr(_stub_module(name), function, _lazy_function(name, function))
    tracing: Any = sys.modules["anthropic.lib._tracing"]
    tracing.OpenTelemetryConfig = importlib.import_module("anthropic.lib._tracing._config").OpenTelemetryConfig
    importlib.import_module("anthropic._client")
    for name in _LAZY_FUNCTIONS:
        del sys.modules[name]

    def load_rest(name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        del package.__getattr__
        package.__spec__.loader.exec_module(package)
        return getattr(package, name)

    package.__getattr__ = load_rest


def enable() -> None:
    global _enabled
    _enabled = True


def import_sdk() -> None:
    if _enabled and "anthropic" not in sys.modules:
        try:
            _import_lean()
        except Exception:
            for name in [name for name in sys.modules if name.partition(".")[0] == "anthropic"]:
                del sys.modules[name]
    # The package before any submodule: the other order can deadlock with a thread that imports it too.
    importlib.import_module("anthropic")
