"""Tells a curl command that does nothing but talk to one server on this machine."""

from __future__ import annotations

from collections.abc import Sequence

from tui_agent.permissions.effects import Argument
from tui_agent.permissions.programs.options import read_options
from tui_agent.system.regex import regex

# None of these reads or writes a file, or follows a redirect.
_PLAIN = (
    "-s -S -i -I -f -v -k -N -g -G --silent --show-error --include --head --fail --fail-with-body --verbose "
    "--insecure --no-buffer --globoff --get --compressed --retry-connrefused --retry-all-errors"
)
_VALUED = (
    "-X -H -d -m -w -o -A --request --header --data --data-raw --data-binary --json --max-time --connect-timeout "
    "--retry --retry-delay --retry-max-time --write-out --output --user-agent"
)
_LOOPBACK_URL = regex(r"(?:https?://)?(?:localhost|127\.0\.0\.1|\[::1\]):(\d{1,5})(?:[/?]\S*)?")


def loopback_server(arguments: Sequence[Argument]) -> str:
    """Such as "localhost:3000"; empty for any other use of curl."""
    options = read_options(arguments, _VALUED, plain=_PLAIN)
    if not options.certain or not all(argument.known and not argument.several for argument in arguments):
        return ""
    for name, value in options.given:
        if name not in (_VALUED if value else _PLAIN).split():
            return ""
        if value and (value.text.startswith("@") or "%output" in value.text):
            return ""
        if value and name in ("-o", "--output") and value.text != "/dev/null":
            return ""
    ports = {found[1] if (found := _LOOPBACK_URL.fullmatch(url.text)) else "" for url in options.operands}
    return f"localhost:{ports.pop()}" if len(ports) == 1 and "" not in ports else ""
