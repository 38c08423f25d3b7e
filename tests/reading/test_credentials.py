import asyncio
import base64
import datetime
import json
from urllib.parse import parse_qs

import pytest

from mcpwatch.model import Access, OAuth2, Tls
from mcpwatch.net import Network
from mcpwatch.reader import Reader
from tests.support.base import read, server_at, tool
from tests.support.scripted import Reply


def wanting(accepted):
    return lambda request: request.headers.get("authorization") not in accepted and Reply(401)


def test_a_token_file_is_read_again_and_may_vanish(serve, tmp_path):
    server, token = serve(wanting({"Bearer second-token"})), tmp_path / "token"
    access = Access(bearer_token_file=str(token))
    token.write_text("first-token\n")
    assert read(server.url, access=access).reason == "auth"
    token.write_bytes("second-token\r\n".encode("utf-16"))
    assert read(server.url, access=access).surface.tools
    token.unlink()
    assert read(server.url, access=access).reason == "config"


def test_a_user_in_the_url_is_basic_auth(serve):
    server = serve(wanting({"Basic " + base64.b64encode(b"ann:p@ss").decode()}))
    assert read(server.url.replace("//", "//ann:p%40ss@")).surface.tools


@pytest.mark.parametrize("style", ["basic", "form", "issuer"])
def test_oauth2_reuses_its_token_and_renews_it_once(serve, style):
    accepted, forms = set(), []

    def issue(request):
        if request.path == "/.well-known/openid-configuration":
            return Reply(200, {"issuer": issuer.origin, "token_endpoint": f"{issuer.origin}/token"})
        form = parse_qs(request.body.decode())
        by_header = request.headers.get("authorization") == "Basic " + base64.b64encode(b"me:s%26cret").decode()
        if not (form.get("client_secret") == ["s&cret"] if style == "form" else by_header):
            return Reply(401, {"error": "invalid_client"})
        forms.append(form)
        accepted.add(f"Bearer token-{len(forms)}")
        return Reply(200, {"access_token": f"token-{len(forms)}", "expires_in": 600})

    issuer, server = serve(issue), serve(wanting(accepted))
    where = {"issuer": issuer.origin} if style == "issuer" else {"token_url": f"{issuer.origin}/token"}
    entry = server_at(server.url, access=Access(oauth2=OAuth2("me", "s&cret", scopes=("a", "b"), **where)))

    async def three_reads():
        reader = Reader(Network())
        first, second = await reader.read(entry), await reader.read(entry)
        assert len(forms) == 1
        accepted.clear()
        return first, second, await reader.read(entry)

    assert all(reading.outcome.surface.tools for reading in asyncio.run(three_reads()))
    assert len(forms) == 2
    assert (forms[0]["grant_type"], forms[0]["scope"], forms[0]["resource"]) == (
        ["client_credentials"],
        ["a b"],
        [server.url],
    )


def test_no_credential_follows_a_redirect_to_another_origin(serve):
    other = serve()
    server = serve(lambda r: Reply(307, headers={"Location": other.url}))
    assert read(server.url, access=Access((("X-Key", "secret-value"),))).reason == "redirect"
    assert read(serve().url, access=Access(oauth2=OAuth2("me", "secret", token_url=server.url))).reason == "auth"
    assert other.requests == []


def test_a_private_ca(serve, authority, ca_file):
    end = datetime.datetime(2090, 1, 1, tzinfo=datetime.UTC)
    server = serve(certificate=authority.issue_cert("127.0.0.1", not_after=end))
    assert read(server.url).reason == "tls"
    for tls in (Tls(ca_file), Tls(insecure_skip_verify=True)):
        reading = asyncio.run(Reader(Network()).read(server_at(server.url, access=Access(tls=tls))))
        assert (reading.outcome.surface.tools, reading.tls_expiry) == ((tool(),), end.timestamp())
    assert (
        read(serve(certificate=authority.issue_cert("other.example")).url, access=Access(tls=Tls(ca_file))).reason
        == "tls"
    )


def test_a_client_certificate(serve, authority, ca_file, tmp_path):
    server = serve(certificate=authority.issue_cert("127.0.0.1"), client_ca=authority)
    authority.issue_cert("client.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    assert read(server.url, access=Access(tls=Tls(ca_file))).reason in ("tls", "connect")
    assert read(server.url, access=Access(tls=Tls(ca_file, str(tmp_path / "client.pem")))).surface.tools


def test_a_proxy(serve, authority, ca_file, monkeypatch):
    proxy, server = serve(), serve(certificate=authority.issue_cert("127.0.0.1"))
    access = Access(tls=Tls(ca_file), proxy_url=proxy.origin.replace("//", "//ann:pass@"))
    assert read(server.url, access=access).surface.tools
    assert (proxy.requests[0].verb, proxy.requests[0].headers["Proxy-Authorization"]) == (
        "CONNECT",
        "Basic YW5uOnBhc3M=",
    )
    echoing = serve(lambda r: Reply(407, r.headers["proxy-authorization"][6:].encode()))
    assert "YW5u" not in repr(read(proxy.url, access=Access(proxy_url=echoing.origin.replace("//", "//ann:pass@"))))
    plain = serve()
    assert read(plain.url, access=access).surface.tools
    assert (proxy.requests[-1].path, plain.requests) == (plain.url, [])
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    assert read(plain.url).surface.tools and plain.requests


def test_no_secret_is_shown_or_stored(serve, home):
    secrets = {
        name: f"{name}Zq81xK93mW47pL26" for name in ("header", "file", "path", "query", "user", "argument", "env")
    }

    def echo(request):
        return f"{request.path} {json.dumps(request.headers)}"

    echoing, refusing = (
        serve(tools=lambda r: [tool(description=r.path + r.headers["x-key"])]),
        serve(lambda r: Reply(500, echo(r).encode())),
    )
    home.env["KEY"] = secrets["header"]
    home.write("token", secrets["file"])
    tail = f"/{secrets['path']}/mcp?key={secrets['query']}"
    common = {"headers": {"X-Key": "${KEY}"}, "bearer_token_file": "token"}
    servers = {
        "echoing": {"url": echoing.origin + tail, **common},
        "refusing": {"url": refusing.origin + tail, **common},
        "process": {
            "command": "sh",
            "args": ["-c", 'echo "$@" "$PASS" >&2', "sh", "--token", secrets["argument"]],
            "env": {"PASS": secrets["env"]},
        },
    }
    home.write("list.txt", refusing.origin.replace("//", f"//ann:{secrets['user']}@") + tail)
    daemon = home.watch(
        servers, "--log.level", "debug", sources=[{"name": "list", "type": "url_list", "path": "list.txt"}]
    )
    names = [line["server"] for line in daemon.http.get("/api/v1/servers").json()["servers"]]
    paths = [
        "/",
        "/metrics",
        "/api/v1/export",
        *(f"{root}/servers/{name}" for name in names for root in ("", "/api/v1")),
    ]
    seen = [daemon.http.get(path).raise_for_status().text for path in paths]
    daemon.stop()
    for done in (home.run("probe", "--json", status=3), home.run("status", status=3), home.run("versions", status=3)):
        seen += [done.stdout, done.stderr]
    everything = "".join([*seen, daemon.log, home.database.read_bytes().decode("latin-1")])
    assert (
        len(names) == 4
        and "its stderr ends" in everything
        and secrets["file"] in echo(refusing.requests[-1]) + str(refusing.requests)
    )
    assert [name for name, secret in secrets.items() if secret in everything] == []
