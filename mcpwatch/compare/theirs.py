"""Another observer's copy of a server, whatever the format of its record."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from mcpwatch.digests.canonical import canonical, sha256_hex
from mcpwatch.model import LEGACY_VERSIONS, Capture, Endpoint, EndpointId, Json, Surface, UserError, name_of
from mcpwatch.secrets import endpoints
from mcpwatch.secrets.masking import MASK
from mcpwatch.text import jsontext

_MAX_SERVERS = 1_000_000
_NOUNS: dict[type, str] = {dict: "an object", list: "an array", str: "text"}
_REDACTED = re.compile(r"\[REDACTED[^\]]*\]?")


@dataclass(frozen=True, slots=True)
class Address:
    """Where they say a server is, normalised as our own endpoints are."""

    endpoint: Endpoint = Endpoint()
    public_key: str = ""
    """The key that the URL has when a registry lists it, and random-looking parts are not masked."""

    @property
    def endpoint_ids(self) -> frozenset[EndpointId]:
        """Each `Endpoint.id` that a server of ours at this address can have."""
        return frozenset(
            endpoint_id for endpoint_id in (self.endpoint.id, EndpointId(self.public_key, "")) if endpoint_id.key
        )


def address_of(url: Json = None, command: Json = None) -> Address:
    if isinstance(url, str) and url:
        try:
            url = endpoints.check_url(_REDACTED.sub(MASK, url.strip()))
        except ValueError:
            return Address()
        return Address(endpoints.url_endpoint(url, {}), endpoints.url_endpoint(url, {}, public=True).key)
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        return Address(endpoints.command_endpoint([_REDACTED.sub(MASK, word) for word in command], {}))
    return Address()


def address_of_package(package: str, index: str = "") -> Address:
    return Address(Endpoint(f"{index}:{package}" if index else package, package=package))


@dataclass(eq=False, kw_only=True)
class Copy:
    """One server in another observer's record. Each format overrides `digests_of`, and more where it keeps more."""

    name: str
    address: Address = Address()
    failing: bool = False
    read_at: float | None = None
    """Their latest complete read, if the record tells."""
    digests: dict[str, str] | None = None
    """By tool, under their keys."""
    versions: tuple[str, ...] = LEGACY_VERSIONS
    """The protocol versions that they may have read under."""
    capture: Capture | None = None
    package_version: str | None = None
    _packed: bytes | None = None

    @property
    def has_digest(self) -> bool:
        return self.digests is not None

    def digests_of(self, surface: Surface) -> dict[str, str]:
        """Our surface under their rule. Raises Refused."""
        return whole_digests(self.as_kept(surface).tools)

    def agrees(self, surface: Surface) -> bool:
        """Raises Refused."""
        return self.digests_of(surface) == self.digests

    def plainly_same(self, surface_id: str, digests: tuple[str | None, str | None]) -> bool:
        """Whether stored digests decide it, so that neither side's definitions need loading."""
        return False

    def once_saw(self, surface: Surface) -> bool:
        """Whether their own history has this surface."""
        return False

    def as_kept(self, surface: Surface) -> Surface:
        """Our surface, cut down to what their record keeps."""
        return surface

    def definitions(self, ours: Surface) -> Surface | None:
        """Their surface, to diff against `as_kept(ours)`. None if the record has digests only."""
        if self._packed is None:
            return None
        return Surface.from_parts(jsontext.loads(zlib.decompress(self._packed)))

    def keep(self, surface: Surface) -> None:
        """Compressed, because thousands of servers may differ."""
        self._packed = zlib.compress(jsontext.dumps(surface.known_parts()).encode(), 1)


@dataclass
class PeerRecord:
    format: str
    copies: list[Copy]
    exhaustive: bool = True
    """False for a record that speaks of some servers only: its silence about the rest means nothing."""
    note: str | None = None
    can_be_signed: bool = False
    """Its reader has checked the signature if it was given a key."""
    fill: Callable[[Sequence[Copy], bool], None] = field(default=lambda copies, explain: None)
    """Goes through the record again for the details of some copies: all of them, or only those that a verdict needs."""


def gathered(copies: Iterator[Copy], origin: object) -> list[Copy]:
    found = []
    for copy in copies:
        found.append(copy)
        if len(found) > _MAX_SERVERS:
            raise UserError(f"{origin}: the record holds more than {_MAX_SERVERS:,} servers")
    return found


def tools_only(tools: Sequence[Json]) -> Surface:
    return Surface.from_parts({"tools": tools})


def whole_digests(definitions: Sequence[Json]) -> dict[str, str]:
    """A digest of everything under each name, for formats that keep definitions."""
    texts: dict[str, list[bytes]] = {}
    for item in definitions:
        texts.setdefault(name_of(item) or "", []).append(canonical(item, escape_surrogates=True, null_overflow=True))
    return {name: sha256_hex(b"\n".join(sorted(found))) for name, found in texts.items()}


def expect(value: Json, kind: type, what: str) -> Json:
    """A reader raises ValueError for a record of the wrong shape, and `open_record` names the file."""
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be {_NOUNS[kind]}")
    return value
