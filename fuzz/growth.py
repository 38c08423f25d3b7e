"""No text makes a parser of files slow. Short inputs hide backtracking, so a part of each is repeated.

An input is `start|part to repeat|end`.
"""

import contextlib
import time

from fuzz.variables import expander_for
from mcpwatch.config.command_line import words_of
from mcpwatch.model import UserError
from mcpwatch.sources.clients import dialects
from mcpwatch.sources.jsonc import parse_jsonc

SEEDS = (b'["|a\\"|"]', b"[1,| /**/|]", b"${{| a|}}", b"|{env:KEY}|", b"${A:-|{b}|}", b"notes |'a' |&& b")
_LENGTH = 40_000
_CPU_SECONDS = 1.0
"""Linear work takes a tenth of this or less."""


def check(data: bytes) -> None:
    start, _, rest = data.decode(errors="replace").partition("|")
    part, _, end = rest.partition("|")
    if not part:
        return
    text = start + part * (_LENGTH // len(part)) + end
    parsers = {
        "JSONC": lambda: parse_jsonc(text, "file"),
        "command line": lambda: words_of(text),
        "variables": lambda: expander_for(dialects.CONTINUE).to_send(text),
    }
    for name, parse in parsers.items():
        began = time.process_time()
        with contextlib.suppress(UserError, ValueError):
            parse()
        assert time.process_time() - began < _CPU_SECONDS, name
