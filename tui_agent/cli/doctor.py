"""`tui-agent doctor`: where each setting came from, and whether the set-up works."""

from __future__ import annotations

import asyncio
import json
import platform

from tui_agent import __version__
from tui_agent.bootstrap import load
from tui_agent.cli.arguments import current_project
from tui_agent.errors import UserError
from tui_agent.host.doctor import check_machine, check_set_up
from tui_agent.protocol.values import Check
from tui_agent.settings.flags import Parser, add_setting_options, settings_flags
from tui_agent.settings.values import Settings
from tui_agent.system.text import Json, one_line


def main(argv: list[str]) -> int:
    parser = Parser(prog="tui-agent doctor", description="Show the settings, and check the set-up.")
    parser.add_argument("--json", action="store_true", help="print a JSON object")
    add_setting_options(parser)
    options = parser.parse_args(argv)
    shown: dict[str, Json] = {}
    try:
        settings = load(current_project(), settings_flags(options))
    except UserError as error:
        checks = [Check("settings", "failed", str(error))]
    else:
        shown = _describe_settings(settings)
        checks = asyncio.run(check_set_up(settings))
    checks += check_machine()
    ok = all(check.status != "failed" for check in checks)
    if options.json:
        listed = [check._asdict() for check in checks]
        print(json.dumps({"ok": ok, "version": __version__, "settings": shown, "checks": listed}, indent=2))
    else:
        _print_report(shown, checks)
    return 0 if ok else 1


def _describe_settings(settings: Settings) -> dict[str, Json]:
    """Each setting's value and source. For the credential it gives only the kind."""
    endpoint = settings.endpoint
    credential = "API key" if endpoint.api_key else "token" if endpoint.auth_token else None
    special = {"provider": endpoint.provider, "base_url": endpoint.base_url, "credential": credential}
    return {
        name: {"value": special[name] if name in special else getattr(settings, name), "source": source}
        for name, source in settings.sources.items()
    }


def _print_report(shown: dict[str, Json], checks: list[Check]) -> None:
    print(f"tui-agent {__version__}, Python {platform.python_version()}, {platform.system()}")
    if shown:
        print("\nSettings")
    for name, setting in shown.items():
        value = setting["value"]
        text = "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
        print(f"  {name:<16} {one_line(text):<28} ({one_line(setting['source'])})")
    print("\nChecks")
    for name, status, detail in checks:
        print(f"  {status:<8} {one_line(name):<10} {one_line(detail, 2000)}")
