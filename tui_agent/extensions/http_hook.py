"""A hook that is a URL. It runs as a small program, so it has the environment, timeout and cancel of any other."""

from __future__ import annotations

import json
import os
import sys
import urllib.parse
import urllib.request


def main() -> int:
    url, headers = sys.argv[1], {name: os.path.expandvars(text) for name, text in json.loads(sys.argv[2]).items()}
    try:
        if not url.startswith(("http://", "https://")):
            raise ValueError("its url must begin with http:// or https://")
        request = urllib.request.Request(url, sys.stdin.buffer.read(), {"Content-Type": "application/json", **headers})
        is_local = urllib.parse.urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        with urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None)).open(
            request
        ) as response:
            sys.stdout.buffer.write(response.read(1_000_000))
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
