"""A HISTOR snapshot: a folder of gzipped JSON Lines, of which only the list of servers is required."""

import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import rfc8785

from mcpwatch.compare.theirs import (
    Address,
    Copy,
    PeerRecord,
    address_of,
    address_of_package,
    expect,
    gathered,
    tools_only,
    whole_digests,
)
from mcpwatch.digests import both_digests
from mcpwatch.digests.canonical import object_or_empty
from mcpwatch.digests.histor import CONTRACT_MEMBERS, contract_digest, contract_object, respell
from mcpwatch.model import Json, Surface, UserError, name_of
from mcpwatch.records.lines import json_lines
from mcpwatch.secrets.keys import PublicKeys, key_in_did
from mcpwatch.text import jsontext
from mcpwatch.text.files import parse_json, read_text
from mcpwatch.text.times import parse_moment

TABLES = ("servers", "toolsets", "tool_extras", "changes")
_MANIFEST_TYPE = "histor.dataset/v1"
_MAX_EXTRAS_BYTES = 16_384
_MAX_EXTRAS_DEPTH = 12
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(eq=False, kw_only=True)
class _Copy(Copy):
    row: str
    contract: str | None
    extras_digest: str | None
    extras: Json = None
    """Their stored extras. Their digest of these follows rules of its own, so it proves only agreement."""
    earlier: frozenset[str] = frozenset()

    @property
    def has_digest(self) -> bool:
        return self.contract is not None

    def plainly_same(self, surface_id: str, digests: tuple[str | None, str | None]) -> bool:
        return digests[0] == self.contract and self.extras_digest in (None, digests[1])

    def agrees(self, surface: Surface) -> bool:
        return contract_digest(surface.tools) == self.contract and all(
            jsontext.same(*self._extras_of(tool)) for tool in surface.tools
        )

    def once_saw(self, surface: Surface) -> bool:
        return both_digests(surface.tools)[0] in self.earlier - {self.contract}

    def as_kept(self, surface: Surface) -> Surface:
        named = (tool for tool in surface.tools if name_of(tool))
        return tools_only([self._extras_of(tool)[0] | contract_object(tool) for tool in named])

    def definitions(self, ours: Surface) -> Surface | None:
        contracts = super().definitions(ours)
        if contracts is None and both_digests(ours.tools)[0] == self.contract:
            contracts = tools_only([contract_object(tool) for tool in ours.tools])
        if contracts is None:
            return None
        by_name = {name_of(tool): tool for tool in ours.tools}
        named = (tool for tool in contracts.tools if name_of(tool))
        theirs = tools_only([self._extras_of(by_name.get(tool["name"], tool))[1] | tool for tool in named])
        self.digests = whole_digests(theirs.tools)
        return theirs

    def _extras_of(self, tool: Json) -> tuple[Json, Json]:
        """Ours and theirs, or nothing of either where HISTOR would not have stored them whole."""
        ours = {key: value for key, value in tool.items() if key not in CONTRACT_MEMBERS}
        if self.extras is None or _depth(ours) >= _MAX_EXTRAS_DEPTH:
            return {}, {}
        theirs = object_or_empty(self.extras.get("tools")).get(tool["name"])
        if theirs is None and (
            self.extras.get("omitted") or self.extras.get("oversized") or len(jsontext.dumps(ours)) > _MAX_EXTRAS_BYTES
        ):
            return {}, {}
        return _repaired(ours), object_or_empty(theirs)


def table_in(folder: Path, name: str) -> Path | None:
    return next((path for ending in (".jsonl.gz", ".jsonl") if (path := folder / f"{name}{ending}").is_file()), None)


def read(servers: Path, keys: PublicKeys | None) -> PeerRecord:
    folder = servers.parent
    _check_manifest(servers, keys)
    missing = [name for name in TABLES[1:3] if not table_in(folder, name)]
    note = f"the snapshot has no {' or '.join(missing)}, so some differences cannot be shown" if missing else None
    return PeerRecord(
        "HISTOR snapshot",
        gathered(_copies(servers), servers),
        note=note,
        fill=functools.partial(_fill, folder),
        can_be_signed=True,
    )


def _address(endpoint: str) -> Address:
    index, _, package = endpoint.partition(":")
    return address_of_package(package, index) if package and not package.startswith("//") else address_of(endpoint)


def _copies(path: Path) -> Iterator[Copy]:
    for number, row in json_lines(path):
        if not isinstance(row.get("endpoint"), str) or "toolSetDigest" not in row:
            raise UserError(f"{path}:{number}: a HISTOR server needs `endpoint` and `toolSetDigest`")
        if not row.get("delisted"):
            yield _Copy(
                name=str(row.get("name") or ""),
                address=_address(row["endpoint"]),
                package_version=str(row.get("packageVersion") or "") or None,
                failing=row.get("lastStatus", "ok") != "ok",
                read_at=parse_moment(row.get("lastObserved")),
                row=str(row.get("id")),
                contract=_digest(row["toolSetDigest"]),
                extras_digest=_digest(row.get("toolExtrasDigest")),
            )


def _digest(value: Json) -> str | None:
    return respell(value) if value and isinstance(value, str) else None


def _fill(folder: Path, copies: Sequence[Copy], explain: bool) -> None:
    def rows(table: str, column: str, attribute: str) -> Iterator[tuple[_Copy, Json, str]]:
        wanted: dict[str | None, list[_Copy]] = {}
        for copy in copies:
            if isinstance(copy, _Copy) and getattr(copy, attribute):
                wanted.setdefault(getattr(copy, attribute), []).append(copy)
        if wanted and (path := table_in(folder, table)):
            for number, row in json_lines(path):
                key = _digest(row.get(column)) if column == "digest" else str(row.get(column))
                yield from ((copy, row, f"{path}:{number}") for copy in wanted.get(key, ()))

    for copy, row, where in rows("tool_extras", "digest", "extras_digest"):
        copy.extras = _embedded(row, "extrasJson", dict, where)
    if explain:
        for copy, row, where in rows("toolsets", "digest", "contract"):
            copy.keep(tools_only(_embedded(row, "toolsJson", list, where)))
        for copy, row, _ in rows("changes", "serverId", "row"):
            copy.earlier |= {
                digest for key in ("fromToolSetDigest", "toToolSetDigest") if (digest := _digest(row.get(key)))
            }


def _embedded(row: Json, column: str, kind: type, where: str) -> Json:
    try:
        return expect(jsontext.loads(expect(row.get(column), str, "it")), kind, "it")
    except ValueError as error:
        raise UserError(f"{where}: {column} is damaged: {error}") from None


def _check_manifest(servers: Path, keys: PublicKeys | None) -> None:
    """A file that lost its last lines can still be valid; only the manifest shows that."""
    manifest = servers.with_name("manifest.json")
    document = object_or_empty(parse_json(read_text(manifest), str(manifest))) if manifest.is_file() else {}
    if keys:
        _verify(document, keys)
    for path in filter(None, (servers, *(table_in(servers.parent, name) for name in TABLES[1:]))):
        if stated := object_or_empty(object_or_empty(document.get("files")).get(path.name)).get("sha256"):
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != str(stated).removeprefix("sha256:"):
                    raise UserError(f"{path}: the file does not match its checksum in manifest.json; is it cut off?")
        elif keys:
            raise UserError(
                f"{path}: the signed manifest does not list this file. Keep the files gzipped, as published"
            )


def _verify(manifest: dict[str, Json], keys: PublicKeys) -> None:
    signature = object_or_empty(manifest.get("signature"))
    if not signature:
        raise ValueError("it has no signed manifest.json")
    if manifest.get("type") != _MANIFEST_TYPE:  # The same key signs other documents.
        raise ValueError(f"manifest.json is not of the type {_MANIFEST_TYPE}")
    named = key_in_did(str(signature.get("verificationMethod")))
    signed = rfc8785.dumps({key: value for key, value in manifest.items() if key != "signature"})
    if named not in keys.raw or not keys._replace(raw=[named]).signed(signed, signature.get("value")):
        raise ValueError(f"the signature of manifest.json does not match the key in {keys.file}")


def _depth(value: Json) -> int:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inside is None else 1 + max(map(_depth, inside), default=0)


def _repaired(value: Json) -> Json:
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_repaired(item) for item in value]
    return _UNSTORABLE.sub("\ufffd", value) if isinstance(value, str) else value
