"""The official conformance suite's client scenarios. docs/login.md names those that do not apply, and why."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.base import ROOT, peer
from tests.support.daemon import environment

AUTH = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 metadata-issuer-mismatch basic-cimd pre-registration
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none resource-mismatch
    2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback authorization-server-migration
    offline-access-scope offline-access-not-supported client-credentials-basic client-credentials-jwt
    iss-supported iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
"""
OTHERS = """
    initialize tools_call sse-retry request-metadata json-schema-ref-no-deref
    http-standard-headers http-invalid-tool-headers sep-2640-client-no-prefetch
"""
SCENARIOS = [*OTHERS.split(), *(f"auth/{name}" for name in AUTH.split())]


def conformance(*arguments, folder):
    """Its servers would listen on every interface, which the preloaded file prevents."""
    node = [peer("conda/bin/node"), "--require", ROOT / "tests" / "peers" / "loopback.cjs"]
    command = [*node, peer("node/node_modules/.bin/conformance"), *arguments]
    env = environment(NODE_COMPILE_CACHE=peer("node") + "/cache")
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=150)


def report_of(scenario, folder):
    client = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("conformance_client.py"))])
    done = conformance("client", "--scenario", scenario, "--command", client, "--timeout", "120000", folder=folder)
    return done.stdout + done.stderr


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(tmp_path, scenario):
    report = report_of(scenario, tmp_path)
    assert "OVERALL: PASSED" in report, report


def test_custom_headers_but_for_the_call_that_breaks_its_schema(tmp_path):
    report = report_of("http-custom-headers", tmp_path)
    assert "Passed: 17/18" in report and "sep-2243-client-omit-null was never emitted" in report


def test_every_other_scenario_is_named_in_the_manual(tmp_path):
    listed = set(re.findall(r"(?m)^  - (\S+)", conformance("list", "--client", folder=tmp_path).stdout))
    assert listed - set(re.findall(r"`(.+?)`", (ROOT / "docs" / "login.md").read_text())) == set(SCENARIOS)
