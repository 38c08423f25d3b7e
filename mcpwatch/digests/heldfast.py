"""heldfast's digest of a tool, as its lockfile and its feed each compute it."""

from mcpwatch.digests.canonical import Refused, canonical, object_or_empty, sha256_hex
from mcpwatch.model import Json


def fingerprint(tool: Json) -> str:
    """The lockfile's rule."""
    icons = tool.get("icons")
    return _digest(
        tool,
        tool.get("inputSchema") or tool.get("input_schema"),
        tool.get("outputSchema") or tool.get("output_schema"),
        [icon for icon in icons if isinstance(icon, dict)] if isinstance(icons, list) else None,
    )


def feed_digest(tool: Json) -> str:
    if not isinstance(tool, dict):
        raise Refused("TSD-TOOL")

    def either(first: str, second: str) -> Json:
        return tool.get(second) if tool.get(first) is None else tool[first]

    return _digest(
        tool, either("input_schema", "inputSchema"), either("output_schema", "outputSchema"), tool.get("icons")
    )


def key_of(tool: Json) -> str:
    return str(tool.get("name") or "")


def _digest(tool: Json, input_schema: Json, output_schema: Json, icons: Json) -> str:
    hashed: dict[str, Json] = {member: str(tool.get(member) or "") for member in ("name", "title", "description")}
    hashed |= {"input_schema": object_or_empty(input_schema), "annotations": object_or_empty(tool.get("annotations"))}
    if object_or_empty(output_schema):
        hashed["output_schema"] = output_schema
    if icons and isinstance(icons, list):
        hashed["icons"] = icons
    return sha256_hex(canonical(hashed, escape_surrogates=True))
