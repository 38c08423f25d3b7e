import base64
import gzip
import json

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from mcpwatch.model import UserError
from mcpwatch.secrets.keys import key_in_did
from tests.crosscheck.test_compare import A, Ours, snapshot
from tests.support.base import DATA, until

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def key_pair(home, name):
    key = Ed25519PrivateKey.generate()
    home.write(f"{name}.pem", key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    home.write(f"{name}.pub", key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    return key


@pytest.fixture
def signed(home):
    key_pair(home, "key"), key_pair(home, "other")
    home.write("mcpwatch.db", (DATA / "8ad997a" / "mcpwatch.db").read_bytes())
    return home.run("export", "--sign", "key.pem").stdout


def test_a_signed_export_verifies_also_gzipped(home, signed):
    for name, data in (("a.jsonl", signed.encode()), ("a.jsonl.gz", gzip.compress(signed.encode()))):
        assert "whole export" in home.run("verify", home.write(name, data), "--key", "key.pub").stdout
    assert "another key" in home.run("verify", "a.jsonl", "--key", "other.pub", status=1).stderr


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda lines: [line.replace("tide", "tidy") for line in lines], "was edited"),
        (lambda lines: [lines[0].replace('"at":"2', '"at":"3'), *lines[1:]], "was edited"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "was edited"),
        (lambda lines: [*lines[:-1], '{"type":"new"}\n', lines[-1]], "was edited"),
        (lambda lines: [*lines[:-1], lines[-1].replace("{", '{"note":"x",', 1)], "closing line has been edited"),
        (lambda lines: [*lines[:-1], lines[-1].partition(',"signature"')[0] + "}"], "not signed"),
        (lambda lines: [*lines, lines[1]], "more after the closing line"),
        (lambda lines: lines[:-1], "cut off"),
    ],
)
def test_an_altered_export_is_refused_by_each_command(home, signed, edit, cause):
    home.write("a.jsonl", "".join(edit(signed.splitlines(keepends=True))))
    assert cause in home.run("verify", "a.jsonl", "--key", "key.pub", status=1).stderr
    assert cause in home.run("compare", "a.jsonl", "--key", "key.pub", status=2).stderr
    assert cause in home.run("import", "a.jsonl", "--key", "key.pub", "--database", "new.db", status=2).stderr
    assert not (home.folder / "new.db").exists()


@pytest.mark.parametrize("command", ["compare", "import"])
def test_without_a_key_the_signature_is_said_to_be_unchecked(home, signed, command):
    home.write("a.jsonl", signed)
    done = [home.run(command, "a.jsonl", *flags) for flags in ((), ("--key", "key.pub"))]
    assert ["signature is unchecked" in each.stdout + each.stderr for each in done] == [True, False]


def test_the_served_export_is_signed_and_peers_check_it(home, serve):
    key_pair(home, "key"), key_pair(home, "other")
    url = home.watch({"a": (server := serve())}, signing_key_file="key.pem").url + "/api/v1/export"
    keys = {"right": {"key_file": "../key.pub"}, "wrong": {"key_file": "../other.pub"}, "none": {}}
    second = home.beside("b").watch(
        {"a": server}, peers=[{"name": name, "url": url, **more} for name, more in keys.items()]
    )
    second.shows(0, "peer_up", peer="wrong")
    until(
        lambda: "peer right: the signature is valid" in second.log and "peer none: the signature is unch" in second.log
    )


def test_a_signature_changes_only_the_closing_line_and_not_the_version(home, signed):
    """The first release passes over unknown members there."""
    header, *servers, closing = map(json.loads, signed.splitlines())
    _, *plain, plain_closing = map(json.loads, home.run("export").stdout.splitlines())
    assert (header["version"], servers, closing) == (1, plain, plain_closing | {"signature": closing["signature"]})


def did_of(key):
    number, text = int.from_bytes(b"\xed\x01" + key.public_key().public_bytes_raw()), ""
    while number:
        number, text = number // 58, BASE58[number % 58] + text
    return f"did:key:z{text}"


def test_the_did_of_histors_public_log():
    pinned = base64.b64decode("AfXpkWqXVW93sChXnhKsNzvGLTFAAredl1jLlEjbr4wU")[1:]
    assert key_in_did("did:key:z6Mkw1CVxsPj9utYp7VXWEbuuGM9Ev47itwKu1UfKd5ByxR9") == pinned


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({}, {}, None),
        ({}, {"createdAt": "later"}, "does not match the key"),
        ({"type": "histor.sth/v1"}, {}, "not of the type"),
        ({"files": {}}, {}, "does not list this file"),
        ({"files": {"servers.jsonl.gz": {"sha256": "0"}}}, {}, "checksum"),
        ({}, {"signature": None}, "no signed manifest"),
    ],
)
def test_histors_signed_manifest(home, before, after, cause):
    key, folder = Ed25519PrivateKey.generate(), snapshot(home, {"a": ([A], {})})
    did = did_of(key)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"type": "histor.dataset/v1", "log": did} | before
    value = base64.urlsafe_b64encode(key.sign(rfc8785.dumps(manifest))).decode().rstrip("=")
    signature = {"verificationMethod": f"{did}#{did[8:]}", "value": value}
    home.write("histor/manifest.json", manifest | {"signature": signature} | after)
    ours = Ours().add("a", [A])
    if cause is None:
        assert ours.against(folder, home.write("key", did)) == {"a": "same"} and "is valid" in ours.theirs.note
    with pytest.raises(UserError, match=cause or "does not match the key"):
        ours.against(folder, home.write("key", did if cause else did_of(Ed25519PrivateKey.generate())))
