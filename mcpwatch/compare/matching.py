"""Which of their servers is which of ours."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from mcpwatch.compare.theirs import Copy
from mcpwatch.model import Endpoint, Record, is_package

_UNTELLING = re.compile(r"\.(py|[cm]?[jt]s)$|^(mcp-remote|mcp-proxy|supergateway)$")
_INDEXES = dict.fromkeys(("npm", "npx", "bunx", "pnpx"), "npm") | dict.fromkeys(("pypi", "uvx", "pipx"), "pypi")
_VERSIONED = re.compile(r"(@?[^@=]+)(?:@|==)(.*)")


def split_package(package: str | None) -> tuple[str | None, str | None]:
    """The name, and the version if it is one exact release."""
    found = _VERSIONED.fullmatch(package or "")
    if not found:
        return package, None
    return found[1], found[2].removeprefix("v") if re.fullmatch(r"v?[0-9]+\.[0-9]+[\w.+-]*", found[2]) else None


def pair_up(ours: Sequence[Record], theirs: Sequence[Copy]) -> tuple[list[tuple[Record, Copy | None]], list[Copy]]:
    """Each of ours with its counterpart, and those of theirs that we do not watch."""
    index: defaultdict[tuple[str, object], list[Copy]] = defaultdict(list)
    for copy in theirs:
        endpoint = copy.address.endpoint
        for endpoint_id in copy.address.endpoint_ids:
            index["endpoint_id", endpoint_id].append(copy)
        for kind, value in (("masked", endpoint.key), ("package", published_name(endpoint)), ("name", copy.name)):
            if value:
                index[kind, value].append(copy)
    endpoint_ids = {record.listing.endpoint.id for record in ours}
    masked_keys = Counter(key for key, _ in endpoint_ids)

    def free(kind: str, value: object) -> list[Copy]:
        """Those that are not exactly another server of ours."""
        return [copy for copy in index.get((kind, value), ()) if endpoint_ids.isdisjoint(copy.address.endpoint_ids)]

    def candidates(record: Record) -> list[Copy]:
        endpoint = record.listing.endpoint
        if exact := index.get(("endpoint_id", endpoint.id)):
            return exact
        # A record may have blanked a token that we know. The rest of the address then counts, if it leaves no doubt.
        blanked = free("masked", endpoint.key)
        if len(blanked) == masked_keys[endpoint.key] == 1 and not (
            endpoint.tenant and blanked[0].address.endpoint.tenant
        ):
            return blanked
        named = [copy for name in _names(record) for copy in free("name", name)]
        published = [
            copy for copy in free("package", published_name(endpoint)) if _may_be(copy.address.endpoint, endpoint)
        ]
        return published or [copy for copy in named if _may_be(copy.address.endpoint, endpoint)]

    pairs, matched = [], set()
    for record in ours:
        found, names = candidates(record), _names(record)
        matched.update(found)
        best = max(
            found,
            key=lambda copy: (copy.name in names, copy.has_digest, not copy.failing, copy.read_at or 0),
            default=None,
        )
        pairs.append((record, best))
    unwatched: dict[object, Copy] = {}
    for copy in sorted(theirs, key=lambda copy: (copy.has_digest, not copy.failing)):
        if copy not in matched:
            unwatched[copy.address.endpoint_ids or copy] = copy
    return pairs, list(unwatched.values())


def published_name(endpoint: Endpoint) -> str | None:
    """The package's name, unless it is a script or a bridge, which unrelated servers share."""
    name = split_package(endpoint.package)[0]
    if name is None or (_UNTELLING.search(name) and not is_package(endpoint.display)):
        return None
    return re.sub(r"[-_.]+", "-", name.partition("[")[0]).lower() if _index_of(endpoint) == "pypi" else name


def _index_of(endpoint: Endpoint) -> str | None:
    return _INDEXES.get(re.split("[: ]", endpoint.display)[0])


def _may_be(theirs: Endpoint, ours: Endpoint) -> bool:
    """A name alone counts only where no URL or package speaks against it."""
    if (theirs.package and ours.host) or (theirs.host and ours.package):
        return False
    if all(indexes := (_index_of(theirs), _index_of(ours))) and indexes[0] != indexes[1]:
        return False
    if is_package(theirs.display) and published_name(ours) not in (None, published_name(theirs)):
        return False
    return theirs.key == ours.key or not (theirs.key and ours.key) or "://" not in theirs.display + ours.display


def _names(record: Record) -> set[str]:
    return {record.name, record.name.removeprefix(f"{record.listing.group}/")}
