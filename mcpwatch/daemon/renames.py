"""Recognising a renamed server: which new name takes over the record of which name that left."""

from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher

from mcpwatch.model import Endpoint, Record, Server

_MOST_CANDIDATES = 20
_MOST_COMPARED_BY_NAME = 200
"""On one endpoint. More are a generated list, whose names say little and are slow to compare."""


def match_renames(newcomers: Sequence[Server], departed: Sequence[Record]) -> dict[str, Record]:
    """The record for each newcomer that has one, by the newcomer's name. `departed` is oldest first."""
    found: dict[str, Record] = {}
    taken: set[str] = set()
    for servers, records in _grouped(newcomers, departed, lambda endpoint: endpoint.id):
        # Several can share a URL and differ in their credentials.
        waiting, carefully = records[::-1], len(servers) <= _MOST_COMPARED_BY_NAME
        for start in range(0, len(servers), _MOST_CANDIDATES):
            pairs = [
                (server, record)
                for server in servers[start : start + _MOST_CANDIDATES]
                for record in waiting[:_MOST_CANDIDATES]
            ]
            for server, record in sorted(pairs, key=lambda pair: _likeness(*pair, by_name=carefully), reverse=True):
                if server.name not in found and record.name not in taken:
                    found[server.name] = record
                    taken.add(record.name)
            waiting[:_MOST_CANDIDATES] = [each for each in waiting[:_MOST_CANDIDATES] if each.name not in taken]
    # A URL that differs only in a random-looking part has a rotated token, or is another account's.
    # We assume a rotated token only if exactly one URL replaces exactly one other in the same edit.
    leaving = [record for record in departed if record.name not in taken and record.listing.departed_at is None]
    for servers, records in _grouped(
        [each for each in newcomers if each.name not in found], leaving, lambda endpoint: endpoint.key
    ):
        if len(servers) == len(records) == 1:
            found[servers[0].name] = records[0]
    return found


def _grouped(
    servers: Sequence[Server], records: Sequence[Record], by: Callable[[Endpoint], Hashable]
) -> list[tuple[list[Server], list[Record]]]:
    groups: dict[Hashable, tuple[list[Server], list[Record]]] = {}
    for record in records:
        groups.setdefault(by(record.listing.endpoint), ([], []))[1].append(record)
    for server in servers:
        if server.endpoint.key and (group := groups.get(by(server.endpoint))):
            group[0].append(server)
    return list(groups.values())


def _likeness(server: Server, record: Record, *, by_name: bool) -> tuple[bool, bool, float]:
    capture = record.health.capture
    same_credentials = capture is not None and capture.credentials == server.credentials
    return (
        record.listing.launch == server.launch,
        same_credentials,
        SequenceMatcher(None, server.name, record.name).ratio() if by_name else 0,
    )
