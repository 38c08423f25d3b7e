"""Commands and wiring."""

import os
import sys

from mcpwatch.masking import printable
from mcpwatch.model import UserError

_RECURSION_LIMIT = 5000
"""Several frames for each level of JSON that `limits.max_depth` can allow."""


def main() -> None:
    from mcpwatch.cli.app import run_command_line

    # httpx imports its own command line if it can, which costs a tenth of a second and several megabytes.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    sys.setrecursionlimit(_RECURSION_LIMIT)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run_command_line(sys.argv[1:])
    except UserError as error:
        for line in str(error).split("\n"):
            print(f"mcpwatch: {printable(line)}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
