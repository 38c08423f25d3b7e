"""Canonical JSON and the digest formats. No I/O."""

from mcpwatch.digests.canonical import Refused
from mcpwatch.digests.formats import Digests, Format, digests_in
from mcpwatch.digests.histor import both_digests
from mcpwatch.digests.identity import definition_id, surface_id
