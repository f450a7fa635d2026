"""The sandbox on macOS. It has not been tried there."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from tui_agent.confinement.caches import cache_variables
from tui_agent.confinement.layout import SandboxLayout

# Of the rules that match, the last counts. The services that are denied can start programs or hand out passwords.
_ALWAYS = """\
(version 1)
(allow default)
(deny file-write* network* signal process-info* appleevent-send lsopen job-creation)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny mach-lookup (global-name "com.apple.SecurityServer" "com.apple.coreservices.launchservicesd"))
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))"""
# mktemp ignores TMPDIR there. It uses the user's own temp folder, with a name that ends in random letters.
_MKTEMP = f'(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/[^/]+\\.{"[A-Za-z0-9]" * 8}+(/|$)"))'
_NETWORK = """\
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))"""


def wrap(argv: list[str], layout: SandboxLayout, scratch: Path, network: bool) -> list[str]:
    profile = [_ALWAYS, _MKTEMP, _NETWORK] if network else [_ALWAYS, _MKTEMP]
    parameters: list[str] = []

    def rule(action: str, reach: str, paths: Iterable[Path]) -> None:
        for path in paths:  # as parameters, so that no name needs quoting
            name = f"P{len(parameters) // 2}"
            parameters.extend(["-D", f"{name}={path}"])
            profile.append(f'({action} ({reach} (param "{name}")))')

    protected = [*layout.reserved, *layout.read_only, layout.git / "commondir"]
    roots = [*layout.writable, scratch / "cache", scratch / "tmp"]
    for path in sorted({*roots, *protected, *layout.hidden}):
        if path in layout.hidden:
            rule("deny file-read-data file-write*", "subpath", [path])
        else:
            rule("allow file-read-data", "subpath", [path])
            rule("deny file-write*" if path in protected else "allow file-write*", "subpath", [path])
    folders = {parent for path in (*protected, *layout.hidden) for parent in path.parents}
    rule("deny file-write-unlink", "literal", sorted(folders))
    return [
        "/usr/bin/sandbox-exec",
        "-p",
        "\n".join(profile),
        *parameters,
        "/usr/bin/env",
        f"TMPDIR={roots[-1]}",
        *cache_variables(scratch),
        *argv,
    ]
