import re

import pytest

from mcpwatch.config import load_config
from mcpwatch.model import UserError
from tests.support.base import ROOT, saved_forms

URL = "https://a.example/mcp"
ONE = f"servers:\n  - url: {URL}\n"


def load(home, text, **environ):
    return load_config(home.write("c.yaml", text), environ=environ)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ONE}    intervall: 5m", "3: servers[0].intervall: unknown key. Did you mean interval?"),
        ("sevrers: []", "1: sevrers: unknown key. Did you mean servers?"),
        (f"{ONE}    url: {URL}", "3: url: this key is repeated (first on line 2). Keep one."),
        (f"{ONE}  - {URL}", "3: servers[1].name: the name a.example/mcp is already used on line 2."),
        ("servers:\n  - a.example/mcp", "2: servers[0].url: a URL must start with http:// or https://."),
        ("servers:\n  - http://a.example:99999", "2: servers[0].url: the URL's host or port is malformed"),
        ("defaults:\n  interval: 5 minutes", "2: defaults.interval: this is not a duration. Write it like 500ms"),
        ("defaults:\n  timeout: 0", "2: defaults.timeout: the duration must be more than zero"),
        (
            f"{ONE}    labels: {{cost-centre: x}}",
            "3: servers[0].labels.cost-centre: a label name has only ASCII letters, digits and _, and no digit "
            "first. Try cost_centre.",
        ),
        (f"{ONE}    labels: {{job: x}}", "3: servers[0].labels.job: this label name is reserved. Try my_job."),
        (
            f"{ONE}    headers:\n      X-Key: ${{NOPE}}",
            "4: servers[0].headers.X-Key: the variable NOPE is not set. Export it",
        ),
        (f'{ONE}    headers: {{X-Key: "a\\nb"}}', "3: servers[0].headers.X-Key: a header value is one line of ASCII"),
        (f"{ONE}    bearer_token_file: nope", "3: servers[0].bearer_token_file: cannot read"),
        (f"{ONE}    tls: {{ca_file: c.yaml}}", "holds no PEM certificate"),
        (f"{ONE}    protocol: 2025-01-01", "3: servers[0].protocol: use auto, legacy, modern or one of"),
        (f"{ONE}    on_change: ignore", "3: servers[0].on_change: expected 'hold' or 'follow'."),
        (
            f"{ONE}    ignore: [{{pattern: '('}}]",
            "3: servers[0].ignore[0].pattern: this is not an RE2 regular expression",
        ),
        (f"{ONE}    command: x", "2: servers[0].url: set either url or command, or else package."),
        ("servers:\n  - {name: a, command: npx -y notes}", "2: servers[0].command: give only the program here"),
        ("sources:\n  - {name: a, type: url_list}", "2: sources[0].path: a source of type url_list needs this key."),
        ("listen: everywhere", "1: listen: this is not an address."),
        (f"servers:\n\t- {URL}", "Indent with spaces, not tabs."),
        ("defaults:\n  interval:\xa01m\n  timeout: 5s", "Line 2 holds a no-break space"),
        ("", "1: the file is empty."),
        ('{"mcpServers": {}}', "1: this is an MCP client's file."),
    ],
)
def test_a_mistake_names_its_place_and_fix(home, text, message):
    with pytest.raises(UserError, match=re.escape(message)) as raised:
        load(home, text)
    assert re.match(rf"{home.folder}/c\.yaml:\d+: ", str(raised.value))


def test_commands_exit_2_with_every_mistake_and_no_secret(home):
    home.write("c.yaml", "servers:\n  - ftp://ann:hunter2@a.example\n  - {url: 'https://b.example', timeout: soon}\n")
    for command in ("check-config", "run", "probe"):
        error = home.run(command, "-c", "c.yaml", status=2).stderr
        assert "c.yaml:2: " in error and "c.yaml:3: " in error and "hunter2" not in error
    assert "gone.yaml: cannot read the file" in home.run("--config.file", "gone.yaml", "status", status=2).stderr


LOOSE = """\
x-shared: &shared
  protocol: 2025-06-18
  interval: 1h30m
servers:
  - <<: *shared
    name: café
    command: notes
    args: [1.10, no, 0123]
    env: {DEPTH: 2, ON: true, KEY: "${KEY}", OTHER: "${UNSET:-x}$${y}"}
    labels: {tier: 1}
"""


@pytest.mark.parametrize("form", saved_forms(LOOSE))
def test_files_as_people_save_them(home, form):
    [server] = load(home, saved_forms(LOOSE)[form], KEY="k").servers
    assert (server.name, server.settings.protocol, server.settings.interval) == ("café", "2025-06-18", 5400)
    assert (server.target.command, server.labels) == (("notes", "1.10", "no", "0123"), (("tier", "1"),))
    assert dict(server.target.env) == {"DEPTH": "2", "ON": "true", "KEY": "k", "OTHER": "x${y}"}


def test_names_and_fingerprints_hold_no_secret_and_survive_its_rotation(home):
    text = "servers:\n  - url: https://a.example:8443/${T}/mcp?key=${T}\n    headers: {X-Key: '${T}'}"
    first, second = (load(home, text, T=token).servers[0] for token in ("first-token", "second-token"))
    assert (first.name, first.launch, first.credentials) == (second.name, second.launch, second.credentials)
    assert re.fullmatch(r"a\.example:8443/[0-9a-f]{8}/mcp~[0-9a-f]{8}", first.name)
    assert "first-token" not in repr(first)


def test_a_registry_has_its_own_defaults(home):
    [source] = load(
        home, "defaults: {interval: 1m, timeout: 5s}\nsources: [{name: p, type: registry, per_host: 2}]"
    ).sources
    settings = source.settings
    assert (settings.interval, settings.timeout, settings.per_host, settings.max_backoff) == (3600, 5, 2, 21600)
    assert (settings.policy.on_change, settings.server_metrics, settings.robots, settings.allow_private) == (
        "follow",
        "none",
        True,
        False,
    )


def test_the_example_works_offline_and_its_comments_are_valid(home, authority):
    example = (ROOT / "config.example.yaml").read_text()
    home.write("c.yaml", example)
    assert [
        line["capture"]["era"] for line in sorted(home.json("probe", "-c", "c.yaml"), key=lambda line: line["server"])
    ] == ["legacy", "modern"]
    leaf = authority.issue_cert("client.example")
    files = {"ca.pem": authority.cert_pem, "client.pem": leaf.cert_chain_pems[0], "client.key": leaf.private_key_pem}
    for name, blob in files.items():
        home.write(name, blob.bytes())
    home.write("secret", "x")
    whole = re.sub(r"/run/secrets/\w+", "secret", re.sub(r"(?m)^( *)# ?", r"\1", example.split("\n\n", 1)[1]))
    config = load(home, whole, TIDES_KEY="k")
    assert (len(config.servers), len(config.sources), len(config.peers)) == (7, 6, 1)


def test_a_whole_url_in_a_variable_keeps_its_path_to_itself(home):
    [server] = load(home, "servers: ['${URL}']", URL="https://a.example/correct-horse/mcp").servers
    assert server.endpoint.display == "https://a.example/***/mcp" and "horse" not in repr(server)
