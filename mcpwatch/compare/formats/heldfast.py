"""heldfast's lockfile, and a checkout of its public feed."""

import functools
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mcpwatch.compare.theirs import Copy, PeerRecord, address_of, address_of_package, expect, gathered, tools_only
from mcpwatch.digests import heldfast
from mcpwatch.digests.canonical import object_or_empty, sha256_hex
from mcpwatch.model import ALL_VERSIONS, Json, Surface, UserError
from mcpwatch.records.lines import MAX_LINE, opened
from mcpwatch.text.files import parse_json
from mcpwatch.text.times import parse_moment

# It offers 2024-11-05 and then sends no version header, which servers take for 2025-03-26.
_VERSIONS = ("2024-11-05", "2025-03-26")
_HASHED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons")
_EARLIER_CATALOGUES = 50


def _objects(surface: Surface) -> Iterator[Json]:
    return (tool for tool in surface.tools if isinstance(tool, dict))


@dataclass(eq=False, kw_only=True)
class _Locked(Copy):
    entry: Json

    def digests_of(self, surface: Surface) -> dict[str, str]:
        return {heldfast.key_of(tool): heldfast.fingerprint(tool) for tool in _objects(surface)}

    def agrees(self, surface: Surface) -> bool:
        return super().agrees(surface) and self._instructions_agree(surface)

    def _instructions_agree(self, surface: Surface) -> bool:
        pinned = object_or_empty(self.entry.get("instructions")).get("fingerprint")
        if not pinned or "instructions" in surface.unknown:
            return True
        return bool(pinned == sha256_hex(str(surface.instructions or "").encode("utf-8", "replace")))

    def definitions(self, ours: Surface) -> Surface | None:
        """The lockfile keeps only descriptions. Our tool with their description is theirs if its fingerprint fits."""
        tools = []
        for tool in _objects(ours):
            pinned = self.entry["tools"].get(heldfast.key_of(tool), {})
            described = tool | {"description": pinned.get("description_preview")}
            fits = pinned and heldfast.fingerprint(tool) != pinned["fingerprint"] == heldfast.fingerprint(described)
            tools.append(described if fits else tool)
        preview = object_or_empty(self.entry.get("instructions")).get("preview")
        return replace(
            ours, tools=tuple(tools), instructions=ours.instructions if self._instructions_agree(ours) else preview
        )


def read_lockfile(document: Json) -> PeerRecord:
    if document.get("version") == 1:
        raise ValueError(
            "the fingerprints of a version 1 lockfile follow another rule. Approve again with a newer heldfast"
        )
    copies: list[Copy] = []
    for key, entry in document["servers"].items():
        expect(entry, dict, f"the server {key}")
        digests = None
        if entry.get("tools") is not None and not entry.get("conflict"):
            digests = {
                name: expect(
                    expect(tool, dict, f"the tool {name}").get("fingerprint"), str, f"the fingerprint of {name}"
                )
                for name, tool in expect(entry["tools"], dict, f"`tools` of {key}").items()
            }
        copies.append(
            _Locked(
                name=str(entry.get("name") or key),
                address=address_of(entry.get("url"), shlex.split(str(entry.get("command_line") or ""))),
                read_at=parse_moment(entry.get("approved_at") or document.get("generated")),
                digests=digests,
                versions=_VERSIONS,
                entry=entry,
            )
        )
    return PeerRecord("heldfast lockfile", copies)


@dataclass(eq=False, kw_only=True)
class _Catalogued(Copy):
    package: str
    catalogues: list[str]
    """Their versions, oldest first."""
    earlier: list[dict[str, str]] = field(default_factory=list)

    def digests_of(self, surface: Surface) -> dict[str, str]:
        return {heldfast.key_of(tool): heldfast.feed_digest(tool) for tool in _objects(surface)}

    def once_saw(self, surface: Surface) -> bool:
        return self.digests_of(surface) in self.earlier

    def as_kept(self, surface: Surface) -> Surface:
        return tools_only([{key: tool[key] for key in _HASHED if key in tool} for tool in _objects(surface)])


def read_feed(folder: Path) -> PeerRecord:
    note = "the feed is written only when a server changes, so it does not say when a server was last read"
    return PeerRecord(
        "heldfast feed", gathered(_catalogued(folder), folder), note=note, fill=functools.partial(_fill, folder)
    )


def _load(path: Path) -> Json:
    with opened(path) as file:
        return expect(parse_json(file.read(MAX_LINE), str(path)), dict, path.name)


class _Catalogue(NamedTuple):
    document: Json
    digests: dict[str, str]
    definitions: list[Json] | None
    """An older, gzipped catalogue has these in place of digests."""


def _catalogue(folder: Path, package: str, version: str) -> _Catalogue:
    steps = package.replace("/", "__"), f"{version}.json"
    if any(step in ("", "..") or re.search("[/\x00]", step) for step in steps):
        raise UserError(f"{folder / 'index.json'}: a package or version has a name that leads out of the feed")
    path = folder.joinpath("catalogues", *steps)
    whole = not path.exists() and (packed := path.with_name(f"{path.name}.gz")).exists()
    document = _load(packed if whole else path)
    tools = [
        expect(tool, dict, f"a tool of {package}")
        for tool in expect(document.get("tools"), list, f"`tools` of {package}")
    ]
    if whole:
        return _Catalogue(document, {heldfast.key_of(tool): heldfast.feed_digest(tool) for tool in tools}, tools)
    return _Catalogue(document, {str(tool.get("name")): str(tool.get("digest")) for tool in tools}, None)


def _catalogued(folder: Path) -> Iterator[Copy]:
    for package, entry in expect(_load(folder / "index.json").get("packages"), dict, "`packages`").items():
        listed = expect(expect(entry, dict, package).get("versions", []), list, f"`versions` of {package}")
        versions = [str(expect(item, dict, f"a version of {package}").get("version")) for item in listed]
        catalogue, digests, _ = _catalogue(folder, package, versions[-1]) if versions else ({}, None, None)
        protocol = catalogue.get("protocol")
        hosted = package.startswith("remote/")
        yield _Catalogued(
            name=package.removeprefix("remote/"),
            address=address_of(entry.get("url") or catalogue.get("url"))
            if hosted
            else address_of_package(package, "npm"),
            digests=digests,
            versions=(protocol,) if protocol in ALL_VERSIONS and protocol != _VERSIONS[0] else _VERSIONS,
            package_version=None if hosted or not versions else versions[-1],
            package=package,
            catalogues=versions[-_EARLIER_CATALOGUES:],
        )


def _fill(folder: Path, copies: Sequence[Copy], explain: bool) -> None:
    for copy in copies if explain else ():
        assert isinstance(copy, _Catalogued)
        *older, latest = (_catalogue(folder, copy.package, version) for version in copy.catalogues)
        copy.earlier = [each.digests for each in older]
        if latest.definitions is not None:
            copy.keep(copy.as_kept(tools_only(latest.definitions)))
            continue
        digests = list((copy.digests or {}).values())
        paths = [folder / "tools" / digest[:2] / f"{digest}.json" for digest in digests]
        if all(re.fullmatch("[0-9a-f]{64}", digest) for digest in digests) and all(path.is_file() for path in paths):
            copy.keep(copy.as_kept(tools_only([_load(path) for path in paths])))
