"""An AgentAvow attestation: a compact JWS, signed with Ed25519."""

import re

from mcpwatch.compare.theirs import Copy, PeerRecord, address_of, expect
from mcpwatch.digests import agentavow
from mcpwatch.digests.canonical import object_or_empty
from mcpwatch.model import Surface
from mcpwatch.secrets.keys import PublicKeys, from_base64
from mcpwatch.text import jsontext
from mcpwatch.text.times import moment, parse_moment

JWS = re.compile(r"eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*(?:\.[A-Za-z0-9_-]*)?")


class _Copy(Copy):
    def digests_of(self, surface: Surface) -> dict[str, str]:
        return agentavow.tool_digests(surface.tools)


def read(token: str, keys: PublicKeys | None, now: float) -> PeerRecord:
    parts = token.split(".")
    if len(parts) != 3:
        raise ValueError("the attestation has no signature part; is it cut off?")
    payload = expect(jsontext.loads(from_base64(parts[1])), dict, "the payload")
    if keys:
        _verify(parts, keys)
    expiry = parse_moment(payload.get("expiresAt"))
    note = f"the attestation expired at {moment(expiry)}" if expiry and expiry < now else None
    subject = expect(expect(payload.get("subject"), dict, "`subject`").get("id"), str, "`subject.id`")
    digests = expect(payload.get("scan"), dict, "`scan`").get("toolDigests")
    address = address_of(subject.removeprefix("mcp:"))
    copy = _Copy(
        name=address.endpoint.display,
        address=address,
        read_at=parse_moment(payload["scan"].get("scannedAt") or payload.get("scannedAt") or payload.get("issuedAt")),
        digests=None if digests is None else expect(digests, dict, "`scan.toolDigests`"),
        versions=("2025-06-18",),
    )
    return PeerRecord("AgentAvow attestation", [copy], exhaustive=False, note=note, can_be_signed=True)


def _verify(parts: list[str], keys: PublicKeys) -> None:
    if object_or_empty(jsontext.loads(from_base64(parts[0]))).get("alg") not in ("EdDSA", "Ed25519"):
        raise ValueError("its signature is not EdDSA, so it cannot be trusted")
    if not keys.signed(".".join(parts[:2]).encode(), parts[2]):
        raise ValueError(f"the signature does not match the key in {keys.file}")
