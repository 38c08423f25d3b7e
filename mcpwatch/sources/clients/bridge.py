"""`mcp-remote`, a command that only forwards to a remote server. We read that server, and run nothing."""

import contextlib
import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mcpwatch.config.command_line import ASSIGNMENT, needs_a_shell, words_of
from mcpwatch.model import Json, Login, Tls, Transport
from mcpwatch.secrets.endpoints import SHELL_OPTION
from mcpwatch.sources.clients.dialects import Syntax
from mcpwatch.sources.clients.layouts import members
from mcpwatch.sources.clients.remote import Remote, login_in
from mcpwatch.sources.clients.variables import Expander
from mcpwatch.text import jsontext

_BRIDGE = re.compile(r"(?:npm:|.*/)?mcp-remote(?:@[^/]+|\.cmd|/dist/proxy\.js)?")
_SHELLS = ("sh", "bash", "zsh", "dash")
_LAUNCHERS = {
    **dict.fromkeys(("npx", "bunx", "pnpx", "node", "env", "exec", "wsl", "cmd", "powershell", "pwsh", *_SHELLS), ()),
    "npm": ("exec", "x"),
    "pnpm": ("dlx", "exec"),
    "yarn": ("dlx", "exec"),
    "bun": ("x", "run"),
    "deno": ("run",),
    "volta": ("run",),
    "fnm": ("exec",),
    "mise": ("exec", "x"),
}
"""With the verbs that may follow each."""
_OPTIONS_WITH_A_VALUE = ("-p", "--package", "--registry", "--cache", "--prefix", "--node", "--using", "--distribution")
_HEADER = re.compile(r"([\w-]+)\s*:\s*(.*)", re.DOTALL)
_TAKE_A_URL = ("--resource", "--token-endpoint", "--client-metadata-url", "--auth-success-url")


class Bridge(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    """What the launchers set."""
    through_shell: bool


def bridge_in(words: list[str]) -> Bridge | None:
    """None for any other command, and for one that does more than to start the bridge."""
    env, through_shell, launcher = dict[str, str](), False, None
    while words:
        word, *words = words
        program = re.sub(r"\.(cmd|exe)$", "", re.split(r"[/\\]", word)[-1].lower())
        takes_line = launcher in ("cmd", "powershell", "pwsh", "npx", *_SHELLS) and not words and " " in word
        if _BRIDGE.fullmatch(word.replace("\\", "/")) and not takes_line:
            return Bridge(words, env, through_shell)
        if launcher and (word in _OPTIONS_WITH_A_VALUE or (launcher, word) in (("wsl", "-d"), ("wsl", "-u"))):
            words = words[1:]
        elif launcher == "env" and (assignment := ASSIGNMENT.fullmatch(word)):
            env[assignment[1]] = assignment[2]
        elif takes_line:
            if needs_a_shell(word):
                return None
            words, through_shell = words_of(word), launcher in _SHELLS
        elif program in _LAUNCHERS and word not in _LAUNCHERS.get(launcher or "", ()):
            launcher = program
        elif launcher in _SHELLS and SHELL_OPTION.fullmatch(word):
            words = words[:1]
        elif not (launcher and _is_option(launcher, word)):
            return None
    return None


def _is_option(launcher: str, word: str) -> bool:
    if launcher == "cmd":
        return re.fullmatch(r"/[a-zA-Z]", word) is not None
    return word.startswith("-") or word in _LAUNCHERS[launcher] or (launcher == "mise" and "@" in word)


def remote_behind(bridge: Bridge, env: dict[str, str], cwd: Path, expander: Expander) -> Remote:
    """The bridge fills `${NAME}` from its own environment, whether or not the client has variables."""
    env = env | {name: expander.text(value) for name, value in bridge.env.items()}
    added = (Syntax.BRACED, Syntax.BARE) if bridge.through_shell else (Syntax.BRACED,)
    syntaxes = tuple(dict.fromkeys(expander.syntaxes + added))
    expander = replace(expander, environ={**expander.environ, **env}, syntaxes=syntaxes)
    options, lines = dict[str, str](), []
    for option, value in itertools.pairwise(bridge.arguments):
        if option == "--header":
            lines.append(expander.to_send(value))
        elif option == "--header-file":
            listed = expander.file(expander.text(value), cwd).splitlines()
            lines += [expander.to_send(line) for line in listed if not line.lstrip().startswith("#")]
        options.setdefault(option, value)
    plain = (
        expander.to_send(word)
        for before, word in itertools.pairwise(["", *bridge.arguments])
        if not (before in _TAKE_A_URL or before.startswith(("--header", "--static")))
    )
    ca_file = str(cwd / env["NODE_EXTRA_CA_CERTS"]) if env.get("NODE_EXTRA_CA_CERTS") else None
    tls = Tls(ca_file, insecure_skip_verify=env.get("NODE_TLS_REJECT_UNAUTHORIZED") == "0", keep_system_roots=True)
    return Remote(
        next((word for word in plain if word.lower().startswith(("http://", "https://"))), ""),
        Transport.SSE if options.get("--transport") == "sse-only" else None,
        [(found[1], found[2]) for line in lines if (found := _HEADER.fullmatch(line.strip()))],
        tls if tls.ca_file or tls.insecure_skip_verify else None,
        _login(options, cwd, expander),
    )


def _login(options: dict[str, str], cwd: Path, expander: Expander) -> Login | None:
    settings: dict[str, Json] = {"resource": options.get("--resource")}
    for option in ("--static-oauth-client-metadata", "--static-oauth-client-info"):
        text = options.get(option, "{}")
        with contextlib.suppress(ValueError):
            settings |= members(jsontext.loads(expander.file(text[1:], cwd) if text.startswith("@") else text))
    return login_in(settings, expander)
