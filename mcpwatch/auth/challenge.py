"""The WWW-Authenticate header, and what to tell a person about it."""

import re
import shlex

from mcpwatch.model import Challenge

_ITEM = re.compile(r"""([\w.~+-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?""")
_LONGEST_HEADER = 8192
_SCOPE = re.compile(r"[!#-\[\]-~]+")


def parse_challenge(status: int, header: str) -> Challenge:
    """The header may offer several schemes. Only the parameters of Bearer count."""
    schemes: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for found in _ITEM.finditer(header[:_LONGEST_HEADER]):
        name, quoted, bare = found.groups()
        if quoted is None and bare is None:
            parameters = schemes.setdefault(name.lower(), {})
        else:
            parameters.setdefault(name.lower(), bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    if (bearer := schemes.get("bearer")) is None:
        return Challenge(status)
    scopes = scopes_in(bearer.get("scope"))
    return Challenge(status, True, bearer.get("error"), scopes, bearer.get("resource_metadata") or None)


def scopes_in(value: object) -> tuple[str, ...]:
    """From one text, or from a list of them."""
    texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
    return tuple(dict.fromkeys(_SCOPE.findall(" ".join(texts))))


def login_command(name: str) -> str:
    return f"`mcpwatch login {shlex.quote(name)}`"
