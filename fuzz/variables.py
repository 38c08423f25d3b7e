"""A client's variable is filled and noted for masking, or is an error that quotes no secret. None is sent as it is."""

import contextlib
import re
from pathlib import Path

from mcpwatch.model import Skip
from mcpwatch.sources.clients import dialects
from mcpwatch.sources.clients.layouts import Entry
from mcpwatch.sources.clients.variables import Expander
from mcpwatch.sources.items import Unusable

SEEDS = (
    b"Bearer ${KEY} $KEY ${env:KEY} ${EMPTY:-x} ${UNSET:-${KEY}}",
    b"${input:key} ${user_config.key} ${localEnv:UNSET:eu:1} ${workspaceFolder}${/}${userHome}",
    b"{env:KEY} {file:key.txt} {env:UNSET}",
    b"${{ secrets.KEY }} ${{inputs.key}} ${NESTED}",
    b'for x in a; do y=1; echo "${x}" ${y} ${OWN} ${1} ${HOME%/}; done',
    b"${command:pick} ${file:missing}",
)
DIALECTS = (dialects.USUAL, dialects.GEMINI, dialects.CODEX, dialects.OPENCODE, dialects.CONTINUE)
# No input can hold these, since decoding never gives a lone surrogate.
_SECRETS = _IN_ENVIRONMENT, _IN_INPUT, _IN_FILE = "\ud801", "\ud802", "\ud803"
_UNFILLED = re.compile(r"\$\{\w+\}|\{(env|file):\w+\}|\$\{\{ *[\w.]+ *\}\}")


class _WithoutFiles(Expander):
    """The input chooses the name, so no real file is opened."""

    def file(self, name: str, folder: Path) -> str:
        if name != "key.txt":
            raise Unusable(Skip.NEEDS_SECRET, "there is no such file")
        return _IN_FILE


def expander_for(dialect: dialects.Dialect) -> Expander:
    entry = Entry("t", {}, dialect, Path("/project/mcp.json"), Path("/project"), inputs={"key": _IN_INPUT})
    environ = {"KEY": _IN_ENVIRONMENT, "key": _IN_ENVIRONMENT, "EMPTY": "", "NESTED": "${KEY}"}
    return _WithoutFiles(entry, environ, dialect.syntaxes)


def _filled(dialect: dialects.Dialect, use: str, text: str) -> str | None:
    expander = expander_for(dialect)
    try:
        result = expander.script(text, ["OWN"]) if use == "script" else getattr(expander, use)(text, setting="X-Team")
    except Unusable as error:
        assert error.skip in (Skip.NEEDS_SECRET, Skip.UNFILLED_TEMPLATE)
        assert not any(secret in str(error) for secret in _SECRETS)
        return None
    assert all(secret in expander.used.values() for secret in _SECRETS if secret in result)
    return result


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    for dialect in DIALECTS:
        plain, sent, script = (_filled(dialect, use, text) for use in ("text", "to_send", "script"))
        if "$" not in text and "{" not in text:
            assert plain == sent == script == text
        if sent is not None:
            assert sent == plain and not _UNFILLED.search(sent)
        with contextlib.suppress(Unusable):
            strictly = expander_for(dialect).text(text)
            assert plain == script == strictly
    # A value is put in once, and is not itself searched for variables.
    expander = expander_for(dialects.GEMINI)
    expander.environ = {"VALUE": text}
    assert expander.text("<${VALUE}|$VALUE>") == f"<{text}|{text}>"
