"""JSON as editors allow it: with comments and trailing commas."""

import re

from mcpwatch.model import Json
from mcpwatch.text.files import parse_json

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
"""It may hold a line break, as `parse_json` allows. An unclosed one matches too, so that it is scanned only once."""
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])", re.DOTALL)


def parse_jsonc(text: str, origin: str) -> Json:
    # A comment's line breaks stay, so that an error names the right line. One without any still parts two tokens.
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", text)
    return parse_json(_TRAILING_COMMA.sub(lambda found: found[1] or "", text), origin)
