"""What the conformance suite runs: it configures mcpwatch for a scenario, and plays the person who logs in."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

MCPWATCH = str(Path(sys.executable).with_name("mcpwatch"))
SCENARIO, URL = os.environ["MCP_CONFORMANCE_SCENARIO"], sys.argv[-1]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CALLS = {
    "tools_call": [{"name": "add_numbers", "arguments": {"a": 1, "b": 2}}],
    "sse-retry": [{"name": "test_reconnection"}],
    "http-invalid-tool-headers": [{"name": "valid_tool", "arguments": {"region": "west"}}],
    "auth/scope-step-up": [{"name": "test-tool"}],
}


def get(address):
    url = urlsplit(address)
    with contextlib.closing(HTTPConnection(url.netloc)) as connection:
        connection.request("GET", f"{url.path}?{url.query}")
        return connection.getresponse()


def issuer():
    """An operator would know it. The suite tells it only through the server."""
    url = urlsplit(URL)
    with contextlib.closing(HTTPConnection(url.netloc)) as connection:
        connection.request("GET", f"/.well-known/oauth-protected-resource{url.path}")
        return json.load(connection.getresponse())["authorization_servers"][0]


def entry():
    calls = CONTEXT.get("toolCalls") or CALLS.get(SCENARIO, [])
    checks = [{"tool": call["name"], "arguments": call.get("arguments", {}), "allow_write": True} for call in calls]
    server, client = {"name": "s", "url": URL, "checks": checks}, {"client_id": CONTEXT.get("client_id")}
    for key, given in (("client_secret_file", "client_secret"), ("private_key_file", "private_key_pem")):
        if given in CONTEXT:
            Path(given).write_text(CONTEXT[given])
            client[key] = given
    if "client-credentials" in SCENARIO:
        return server | {"oauth2": client | {"issuer": issuer()}}
    if SCENARIO.startswith("auth/"):
        return server | {
            "login": client | {"client_metadata_url": "https://conformance-test.local/client-metadata.json"}
        }
    return server


def log_in():
    with subprocess.Popen(
        [MCPWATCH, "login", "s", "--no-browser"], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        for line in process.stderr:
            print(line, end="", file=sys.stderr)
            if line.startswith("http"):
                get(get(line.strip()).headers["location"])
    return process.returncode


def probe():
    return subprocess.run([MCPWATCH, "probe"]).returncode


def main():
    Path("c.yaml").write_text(json.dumps({"servers": [server := entry()]}, ensure_ascii=False))
    os.environ["MCPWATCH_CONFIG"] = "c.yaml"
    if "login" not in server:
        return probe()
    status = log_in()
    if SCENARIO in ("auth/scope-step-up", "auth/authorization-server-migration"):
        return probe() and (log_in() or probe())
    return status


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    status = main()
sys.exit(status)
