"""Which of their servers is which of ours."""

import re
from collections.abc import Sequence

from mcpwatch.compare.theirs import Copy
from mcpwatch.model import Record

_VERSIONED = re.compile(r"(@?[^@=]+)(?:@|==)(.*)")


def split_package(package: str | None) -> tuple[str | None, str | None]:
    """The name, and the version if it is one exact release."""
    found = _VERSIONED.fullmatch(package or "")
    if not found:
        return package, None
    return found[1], found[2].removeprefix("v") if re.fullmatch(r"v?[0-9]+\.[0-9]+[\w.+-]*", found[2]) else None


def pair_up(ours: Sequence[Record], theirs: Sequence[Copy]) -> tuple[list[tuple[Record, Copy | None]], list[Copy]]:
    """Each of ours with its counterpart, and those of theirs that we do not watch."""
    by_key: dict[str, list[Copy]] = {}
    by_masked_key: dict[str, list[Copy]] = {}
    by_package: dict[str | None, list[Copy]] = {}
    by_name: dict[str, list[Copy]] = {}
    for copy in theirs:
        endpoint = copy.address.endpoint
        by_key.setdefault(copy.address.public_key or endpoint.key, []).append(copy)
        by_masked_key.setdefault(endpoint.key, []).append(copy)
        by_package.setdefault(split_package(endpoint.package)[0], []).append(copy)
        by_name.setdefault(copy.name, []).append(copy)
    keys = {record.listing.endpoint.key for record in ours} - {""}

    def candidates(record: Record) -> list[Copy]:
        endpoint, names = record.listing.endpoint, _names(record)
        if endpoint.key and endpoint.key in by_key:
            return by_key[endpoint.key]
        # Masking can give many URLs one key, so that key counts only when it leaves no doubt.
        masked = by_masked_key.get(endpoint.key, []) if endpoint.key else []
        named = [copy for name in names for copy in by_name.get(name, ())]
        if masked and all(copy.address.public_key == masked[0].address.public_key for copy in masked):
            return masked
        launched = by_package.get(split_package(endpoint.package)[0], []) if endpoint.package else []
        return [copy for copy in launched if copy.address.endpoint.key not in keys] or [
            copy
            for copy in named
            # A name counts where one side gives no address, and where both start a process.
            if copy.address.endpoint.key == endpoint.key
            or not (copy.address.endpoint.key and endpoint.key)
            or not ("://" in copy.address.endpoint.display + endpoint.display or copy.address.endpoint.key in keys)
        ]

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
            unwatched[copy.address.public_key or copy] = copy
    return pairs, list(unwatched.values())


def _names(record: Record) -> set[str]:
    return {record.name, record.name.removeprefix(f"{record.listing.group}/")}
