"""A line is split as a shell would split it, or is left whole for one. This only parses: nothing is ever run."""

import re
import shlex

from mcpwatch.config.command_line import ASSIGNMENT, home_expanded, needs_a_shell, words_of
from mcpwatch.sources.clients.bridge import bridge_in

SEEDS = (
    b"""notes --key 'a b' "c \\" d" e\\ f ~/g""",
    b"A=1 notes 'x && y' https://a.example/?a=1&b=2",
    b"cd /srv && notes 2>log | tee `date` $(pwd); true",
    b"bash -lc 'exec env A=b npx -y mcp-remote@1 https://a.example/mcp --header K:v'",
    b"cmd /c wsl -d Debian npm exec -- mcp-remote",
    b"notes 'open",
)
_CAUSES = ("the command line has a quote that is not closed", "the command is empty")
_OPERATOR = re.compile(r"&&|\|\||\s\||\s[0-9]?>|[;`\n]|\$\(")


def _has_shell_syntax(line: str) -> bool:
    """An operator outside quotes, or a continued line."""
    quote, index = "", 0
    while index < len(line):
        character = line[index]
        if character == "\\" and quote != "'":
            index += 1
            if line.startswith("\n", index):
                return True
        elif quote:
            quote = "" if character == quote else quote
        elif character in "'\"":
            quote = character
        elif _OPERATOR.match(line, index):
            return True
        index += 1
    return False


def _started(words: list[str]) -> list[str]:
    words = [home_expanded(word) for word in words]
    return ["env", *words] if ASSIGNMENT.fullmatch(words[0]) else words


def check(data: bytes) -> None:
    line = data.decode(errors="replace")
    assert needs_a_shell(line) == _has_shell_syntax(line.strip())
    # Quoting protects any word.
    if (quoted := line.split(" "))[0]:
        assert words_of(shlex.join(quoted)) == _started(quoted)
    try:
        words = words_of(line)
        bridge = bridge_in(words)
    except ValueError as error:
        assert str(error) in _CAUSES  # Neither quotes the line, which may hold a secret.
        return
    assert words[0]
    if needs_a_shell(line):
        assert words == ["sh", "-c", line]
    else:
        assert words == words_of(line, more_follow=True)
    assert bridge is None or "mcp-remote" in re.sub(r"""['"\\]""", "", line)
