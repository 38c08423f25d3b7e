import asyncio
import datetime
from urllib.parse import parse_qsl

import pytest

from mcpwatch.model import Access, OAuth2, Tls
from mcpwatch.net import Network
from mcpwatch.reader import Reader
from tests.support.base import read, server_at
from tests.support.scripted import Reply


def issuing(forms, refuse=lambda form: None):
    def script(request):
        forms.append(form := dict(parse_qsl(request.body.decode())))
        return Reply(400, {"error": error}) if (error := refuse(form)) else Reply(200, {"access_token": "a-token"})

    return script


@pytest.fixture
def server(serve):
    server = serve(lambda request: request.path.startswith("/.well-known") and Reply(200, server.metadata))
    server.metadata = {"resource": server.origin, "scopes_supported": ["offered"]}
    return server


def read_with(server, issuer, **options):
    return read(server.url, access=Access(oauth2=OAuth2("me", "secret", token_url=issuer.url, **options)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("ORIGIN", "offered")),
        ({"scopes": ("ours",), "resource": "api://tides"}, ("api://tides", "ours")),
        ({"scopes": (), "resource": ""}, (None, None)),
        ({"endpoint_params": (("resource", ""),)}, (None, "offered")),
    ],
)
def test_resource_and_scope(serve, server, options, expected):
    issuer = serve(issuing(forms := []))
    assert read_with(server, issuer, **options).surface.tools
    sent = [(form.get("resource"), form.get("scope")) for form in forms]
    assert sent == [(server.origin if expected[0] == "ORIGIN" else expected[0], expected[1])]


def test_metadata_of_another_resource_is_not_used(serve, server):
    server.metadata["resource"] = "https://bank.example"
    read_with(server, serve(issuing(forms := [])))
    assert forms == [{"grant_type": "client_credentials", "resource": server.url}]


def test_a_server_that_knows_no_get_has_no_metadata(serve):
    outcome = read_with(serve(lambda request: request.verb == "GET" and Reply(501)), serve(issuing([])))
    assert outcome.surface.tools and not outcome.capture.unread_why


def test_a_scope_that_the_client_may_not_have_is_dropped(serve, server):
    assert read_with(server, serve(issuing([], lambda form: "scope" in form and "invalid_scope"))).surface.tools


def test_resource_is_dropped_only_where_our_own_scopes_say_whom_the_token_is_for(serve, server):
    entra = serve(issuing(forms := [], lambda form: "resource" in form and "invalid_target"))
    assert 'oauth2.resource ("" leaves it out)' in read_with(server, entra).detail
    assert all("resource" in form for form in forms)
    assert read_with(server, entra, scopes=("api://tides/.default",)).surface.tools


def test_a_refused_modern_opening_costs_no_token(serve):
    server = serve(lambda request: request.modern and Reply(401))
    assert read_with(server, serve(issuing(forms := []))).surface.tools and len(forms) == 1


def test_the_issuer_has_tls_settings_and_a_certificate_of_its_own(serve, authority, ca_file):
    soon, late = (datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (2080, 2090))
    server = serve(certificate=authority.issue_cert("127.0.0.1", not_after=soon))
    issuer = serve(issuing([]), certificate=authority.issue_cert("127.0.0.1", not_after=late))

    def reading(server_tls, issuer_tls=None):
        access = Access(oauth2=OAuth2("me", "secret", token_url=issuer.url, tls=issuer_tls), tls=server_tls)
        return asyncio.run(Reader(Network()).read(server_at(server.url, access=access)))

    refused = reading(Tls(insecure_skip_verify=True)).outcome
    assert (refused.reason, "oauth2.tls" in refused.detail, issuer.requests) == ("tls", True, [])
    for each in (reading(Tls(ca_file)), reading(Tls(insecure_skip_verify=True), Tls(ca_file))):
        assert each.outcome.surface.tools and each.tls_expiry == soon.timestamp()
