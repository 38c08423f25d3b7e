"""A whole command line where only a program is expected. Left whole, it would be shown with its secrets."""

import os
import re
import shlex
from pathlib import Path

_NEEDS_A_SHELL = re.compile(
    r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*?"""
    r"""(?:&&|\|\||\s(?:\||[0-9]?>)|[;`\n]|\$\("""
    r"""|(?:"(?:[^"\\]|\\.)*)?\\\n)"""  # A continued line: shlex would keep the line break.
)
ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)


def is_line(command: str, cwd: Path) -> bool:
    """As opposed to the path of a program, which may hold spaces too."""
    if not re.search(r"\s", command):
        return False
    folder, name = os.path.split(command)
    # `os.path` takes a text that is too long for a path without raising.
    exists = os.path.isfile(cwd / command) or (os.path.isdir(cwd / folder) and not re.search(r"\s", name))  # noqa: PTH112, PTH113
    return not exists


def needs_a_shell(line: str) -> bool:
    return _NEEDS_A_SHELL.match(line.strip()) is not None


def home_expanded(text: str) -> str:
    return os.path.expanduser(text) if re.match(r"~(/|$)", text) else text  # noqa: PTH111 - Path would tidy the text


def words_of(line: str, *, more_follow: bool = False) -> list[str]:
    """What to start. Raises ValueError with a cause that does not quote the line."""
    if needs_a_shell(line):
        return ["sh", "-c", f'{line.rstrip()} "$@"', "sh"] if more_follow else ["sh", "-c", line]
    try:
        words = list(map(home_expanded, shlex.split(line)))
    except ValueError:
        raise ValueError("the command line has a quote that is not closed") from None
    if not words or not words[0]:
        raise ValueError("the command is empty")
    return ["env", *words] if ASSIGNMENT.fullmatch(words[0]) else words
