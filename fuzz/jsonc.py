"""JSONC is JSON with comments between its tokens, and trailing commas. Only UserError escapes."""

import contextlib
import itertools
import json
import re

from mcpwatch.model import Json, UserError
from mcpwatch.sources.jsonc import parse_jsonc
from mcpwatch.text.files import decode

SEEDS = (
    b'{"servers": {"a": {"url": "https://a.example/mcp", "args": [1, -2.5e3, true, null, "\\u00e9\\\\"]}}}',
    b'// mine\n{"a": "/* kept */", /* dropped\n */ "b": [1, 2, /**/], "c": ",]\\"",\n} // end',
    b"\xef\xbb\xbf[NaN, -Infinity, 123456789012345678901234567890, {}, [],]\r\n/* open",
    '{"a": 1,}'.encode("utf-16"),
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|\Z)|[\w.+-]+|.', re.DOTALL)
_REFUSED = "refused"


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token not in " \t\n" and not token.startswith(("//", "/*"))]


def _by_json(text: str) -> Json:
    """With what `jsontext.loads` forgives: control characters in a string, and NaN."""
    return json.loads(text, strict=False, parse_constant=lambda name: None if name == "NaN" else float(name))


def _ours(text: str) -> str:
    """As text, in which 1, 1.0 and true differ."""
    try:
        return json.dumps(parse_jsonc(text, "file"))
    except UserError as error:
        line = re.match(r"file(?::(\d+))?: ", str(error))
        assert line and int(line[1] or 1) <= text.count("\n") + 1
        return _REFUSED


def check(data: bytes) -> None:
    try:
        text = decode(data, "file")
    except UserError:
        return
    ours = _ours(text)
    if text.count("[") + text.count("{") > 500:  # Too deep for us, or for json.
        return
    with contextlib.suppress(ValueError):
        assert ours == json.dumps(_by_json(text))
    tokens = _tokens(text)
    plain = [token for token, after in itertools.pairwise([*tokens, ""]) if token + after not in (",]", ",}")]
    try:
        expected = json.dumps(_by_json(" ".join(plain)))
    except ValueError:
        assert ours == _REFUSED
    else:
        assert ours == expected
        assert _ours('/* " */// ,]\n'.join(tokens)) == expected
