"""The entry of a remote server: its URL, headers, TLS and OAuth settings, in every client's words."""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from mcpwatch.auth.challenge import scopes_in
from mcpwatch.config.command_line import home_expanded
from mcpwatch.model import Json, Login, Skip, Tls, Transport
from mcpwatch.sources.clients import dialects
from mcpwatch.sources.clients.layouts import is_set, members
from mcpwatch.sources.clients.variables import Expander, as_text
from mcpwatch.sources.items import Unusable
from mcpwatch.text import jsontext

_TRANSPORTS = dict.fromkeys(("", "http", "https", "streamable", "streamablehttp", "httpstream", "remote")) | {
    "sse": Transport.SSE
}
_HELPER_SECONDS = 10


class Remote(NamedTuple):
    url: str
    transport: Transport | None
    headers: list[tuple[str, str]]
    """Of two with one name, the later counts."""
    tls: Tls | None
    login: Login | None


def kind_of(keys: dict[str, Json]) -> str:
    return re.sub(
        "[-_ ]", "", str(keys.get("type") or keys.get("transport") or keys.get("transportType") or "").lower()
    )


def remote_in(keys: dict[str, Json], address: Json, expander: Expander) -> Remote:
    url = expander.to_send(address).strip()
    kind = "http" if keys.get("httpUrl") else kind_of(keys)
    if kind not in _TRANSPORTS or keys.get("socket") or re.match(r"(?i)(unix|pipe|wss?)://", url):
        raise Unusable(Skip.UNKNOWN_TRANSPORT, "mcpwatch reads Streamable HTTP, HTTP+SSE and stdio only")
    options = members(keys.get("requestOptions"))
    written = members(options.get("headers")) | members(keys.get("headers")) | members(keys.get("http_headers"))
    headers = [(name, expander.to_send(value, setting=name)) for name, value in written.items() if value is not None]
    for name, variable in members(keys.get("env_http_headers")).items():
        if expander.environ.get(as_text(variable), "").strip():  # Otherwise Codex leaves the header out.
            headers.append((name, expander.variable(variable)))
    if variable := keys.get("bearer_token_env_var"):
        if not (token := expander.variable(as_text(variable))):
            raise Unusable(Skip.NEEDS_SECRET, f"the variable {variable} is empty")
        headers.append(("Authorization", f"Bearer {token}"))
    if keys.get("apiKey"):
        headers.append(("Authorization", f"Bearer {expander.to_send(keys['apiKey'])}"))
    # VS Code tries both transports whatever the type says.
    transport = None if expander.entry.dialect is dialects.VS_CODE else _TRANSPORTS[kind]
    oauth = keys | members(keys.get("auth")) | members(keys.get("oauth"))
    return Remote(url, transport, headers, _tls(options, expander), login_in(oauth, expander))


def _tls(options: dict[str, Json], expander: Expander) -> Tls | None:
    bundle, unchecked = options.get("caBundlePath"), is_set(options.get("verifySsl"), False)
    bundle = bundle[0] if bundle and isinstance(bundle, list) else bundle
    ca_file = str(expander.entry.workspace / home_expanded(expander.text(bundle))) if bundle else None
    return Tls(ca_file, insecure_skip_verify=unchecked, keep_system_roots=True) if ca_file or unchecked else None


def login_in(settings: dict[str, Json], expander: Expander) -> Login | None:
    """What an entry says of its OAuth client. Without `login` nothing needs it, so a fault here skips no entry."""
    found = {re.sub("^oauth|_", "", key.lower()): value for key, value in settings.items() if value}
    with contextlib.suppress(ValueError):
        client_id, secret, resource = (
            expander.to_send(found[key]) if key in found else None for key in ("clientid", "clientsecret", "resource")
        )
        port = int(as_text(found.get("callbackport", 0))) % 65536
        login = Login(
            client_id,
            secret if client_id else None,
            scopes=scopes_in(found.get("scopes", found.get("scope"))) or None,
            resource=resource,
            redirect_host="localhost" if port else Login().redirect_host,
            redirect_port=port,
        )
        redirect = urlsplit(expander.to_send(found.get("redirecturi", "")))
        if (
            redirect.hostname in ("localhost", "127.0.0.1")
            and redirect.port
            and re.fullmatch(r"[\w/.-]+", redirect.path)
        ):
            login = replace(
                login, redirect_host=redirect.hostname, redirect_port=redirect.port, redirect_path=redirect.path
            )
        return login if login != Login() else None
    return None


def helper_headers(command: str, url: str, expander: Expander) -> list[tuple[str, str]]:
    entry = expander.entry
    told = {"CLAUDE_CODE_MCP_SERVER_NAME": entry.name, "CLAUDE_CODE_MCP_SERVER_URL": url}
    try:
        with subprocess.Popen(
            command,
            shell=True,
            cwd=entry.workspace,
            env={**claude_places(expander), **expander.environ, **told},
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                output = process.communicate(timeout=_HELPER_SECONDS)[0]
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
        headers = jsontext.loads(output) if process.returncode == 0 else None
    except (OSError, ValueError, subprocess.TimeoutExpired):
        headers = None
    if not isinstance(headers, dict):
        raise Unusable(
            Skip.NEEDS_SECRET, f"its header helper did not print a JSON object within {_HELPER_SECONDS} seconds"
        )
    expander.used.update({f"secret header {name}": str(value) for name, value in headers.items()})
    return [(name, str(value)) for name, value in headers.items()]


def claude_places(expander: Expander) -> dict[str, str]:
    """What Claude Code puts into the environment of what it starts."""
    entry = expander.entry
    if entry.dialect is not dialects.CLAUDE_CODE:
        return {}
    names = ["CLAUDE_PROJECT_DIR", *(["CLAUDE_PLUGIN_ROOT"] if (entry.workspace / ".claude-plugin").is_dir() else [])]
    return {name: expander.environ.get(name, str(entry.workspace)) for name in names}
