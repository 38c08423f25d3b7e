"""A fingerprint map of the Vercel AI SDK: tool names and digests, with no word about the server."""

import re

from mcpwatch.compare.theirs import Copy, PeerRecord
from mcpwatch.digests import Format, Refused, digests_in
from mcpwatch.model import Json, Surface


class _Copy(Copy):
    def digests_of(self, surface: Surface) -> dict[str, str]:
        digests = digests_in(Format.VERCEL, surface.tools)
        if digests.refused:
            raise Refused(digests.refused)
        return digests.tools


def fits(document: Json) -> bool:
    return bool(document) and all(
        isinstance(value, str) and re.fullmatch(r"[\w-]{43}", value) for value in document.values()
    )


def read(document: Json) -> PeerRecord:
    return PeerRecord("Vercel fingerprint map", [_Copy(name="", digests=document)], exhaustive=False)
