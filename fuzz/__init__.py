"""Fuzz targets for the parsers that we wrote. Run them with `make fuzz`.

A target is a function of bytes that raises if the parser breaks a promise. Only `__main__` imports atheris.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuzz import command_lines, framing, growth, jsonc, replies, variables


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Sequence[bytes]


TARGETS = {
    "lines": Target(framing.check_lines, framing.LINE_SEEDS),
    "sse": Target(framing.check_events, framing.EVENT_SEEDS),
    "jsonc": Target(jsonc.check, jsonc.SEEDS),
    "variables": Target(variables.check, variables.SEEDS),
    "command_lines": Target(command_lines.check, command_lines.SEEDS),
    "growth": Target(growth.check, growth.SEEDS),
    "http": Target(replies.check_any_reply, replies.REPLY_SEEDS),
    "http_bodies": Target(replies.check_round_trip, replies.BODY_SEEDS),
}
