"""Another mcpwatch's export. Everything is compared: whole tools, instructions and prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcpwatch.compare.theirs import Address, Copy, PeerRecord, gathered, whole_digests
from mcpwatch.digests import surface_id
from mcpwatch.model import FAILING_AFTER, OPTIONAL_PARTS, Surface
from mcpwatch.records import Exported, read_export
from mcpwatch.secrets.keys import PublicKeys
from mcpwatch.text.jsontext import same


@dataclass(eq=False, kw_only=True)
class _Copy(Copy):
    surface: str | None
    earlier: tuple[str, ...]

    @property
    def has_digest(self) -> bool:
        return self.surface is not None

    def plainly_same(self, surface_id: str, digests: tuple[str | None, str | None]) -> bool:
        return surface_id == self.surface

    def agrees(self, surface: Surface) -> bool:
        theirs = self.definitions(surface)
        if theirs is None or not super().agrees(surface):
            return False
        return all(
            whole_digests(theirs.value(part)) == whole_digests(surface.value(part))
            if part.is_list
            else same(theirs.value(part), surface.value(part))
            for part in OPTIONAL_PARTS
            if part.name not in theirs.unknown + surface.unknown
            # The other instance may not watch an added part.
            if not part.added or (theirs.entries(part) and surface.entries(part))
        )

    def once_saw(self, surface: Surface) -> bool:
        return surface_id(surface) in self.earlier


def read(path: Path, keys: PublicKeys | None) -> PeerRecord:
    def fill(copies: Sequence[Copy], explain: bool) -> None:
        wanted = {copy.name: copy for copy in copies}
        for exported in read_export(path, keys):
            if (copy := wanted.get(exported.name)) and exported.current:
                surface = exported.surfaces[exported.current.surface]
                copy.keep(surface)
                copy.digests = whole_digests(surface.tools)

    return PeerRecord(
        "mcpwatch export",
        gathered((_copy(each) for each in read_export(path, keys) if each.watched), path),
        fill=fill,
        can_be_signed=True,
    )


def _copy(exported: Exported) -> Copy:
    capture = exported.current.capture if exported.current else None
    return _Copy(
        name=exported.name,
        address=Address(exported.endpoint),
        failing=exported.failures >= FAILING_AFTER,
        read_at=exported.last_success,
        versions=(capture.protocol_version,) if capture else (),
        capture=capture,
        package_version=capture.package_version if capture else None,
        surface=exported.current.surface if exported.current else None,
        earlier=exported.earlier,
    )
