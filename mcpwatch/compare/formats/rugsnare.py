"""rugsnare's pins."""

from dataclasses import dataclass, replace

from mcpwatch.compare.theirs import Address, Copy, PeerRecord, address_of, expect, tools_only
from mcpwatch.digests import rugsnare
from mcpwatch.digests.canonical import object_or_empty
from mcpwatch.digests.rugsnare import Rule
from mcpwatch.model import Json, Surface
from mcpwatch.text import jsontext
from mcpwatch.text.times import parse_moment

_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


@dataclass(eq=False, kw_only=True)
class _Copy(Copy):
    """rugsnare judges a tool by its hash, its output hash and its annotations, so the digest here joins the three."""

    rules: tuple[Rule, ...]
    pins: dict[str, Json]

    def digests_of(self, surface: Surface) -> dict[str, str]:
        digests = {}
        for tool in surface.tools:
            name = str(rugsnare.contract(tool)["name"])
            pin = self.pins.get(name, {})
            candidates = [
                self.joined(
                    pin, rugsnare.tool_hash(tool, rule), rugsnare.output_hash(tool, rule), object_or_empty(tool)
                )
                for rule in self.rules
            ]
            theirs = (self.digests or {}).get(name)
            digests[name] = next((digest for digest in candidates if digest == theirs), candidates[0])
        return digests

    def joined(self, pin: Json, tool_hash: str, output_hash: Json, annotated: Json) -> str:
        given = object_or_empty(annotated.get("annotations"))
        defaults: Json = _HINTS if self.rules == (Rule.V1_4,) else _HINTS | {"title": None}
        hints = [default if given.get(key) is None else given[key] for key, default in defaults.items()]
        return jsontext.dumps(
            [tool_hash, output_hash if "outputHash" in pin else None, hints if "annotations" in pin else None]
        )

    def as_kept(self, surface: Surface) -> Surface:
        return tools_only([_kept(tool) for tool in surface.tools])

    def definitions(self, ours: Surface) -> Surface | None:
        whole = all("inputSchema" in pin for pin in self.pins.values())
        return tools_only([_kept(pin | {"name": name}) for name, pin in self.pins.items()]) if whole else None


def _kept(tool: Json) -> Json:
    return rugsnare.contract(tool) | {"annotations": object_or_empty(object_or_empty(tool).get("annotations"))}


def read(document: Json) -> PeerRecord:
    policy = document.get("policyVersion")
    rule = rugsnare.rule_named(None if policy is None else str(policy))
    # The newest rule came without a known release number, so a file of 1.5 or later may hold either.
    rules = (rule,) if rule is Rule.V1_4 else (Rule.NEWEST, Rule.V1_5_0)
    copies: list[Copy] = []
    for name, entry in document["servers"].items():
        launch = object_or_empty(expect(entry, dict, f"the server {name}").get("cmd"))
        identity = object_or_empty(entry.get("identity"))
        arguments = launch["args"] if isinstance(launch.get("args"), list) else []
        pins = expect(entry.get("tools") or {}, dict, f"`tools` of {name}")
        address = address_of(launch.get("url") or identity.get("url"), [launch.get("command"), *arguments])
        if isinstance(package := identity.get("package"), str) and package and not address.endpoint.host:
            address = Address(replace(address.endpoint, display=address.endpoint.display or package, package=package))
        copy = _Copy(
            name=name,
            address=address,
            read_at=max(
                filter(None, (parse_moment(object_or_empty(item).get("pinnedAt")) for item in (entry, *pins.values()))),
                default=None,
            ),
            versions=("2025-06-18",),
            package_version=str(identity.get("resolvedVersion") or "") or None,
            rules=rules,
            pins=pins,
        )
        if "tools" in entry:
            copy.digests = {
                key: copy.joined(
                    pin,
                    expect(expect(pin, dict, f"the tool {key}").get("hash"), str, f"the hash of {key}"),
                    pin.get("outputHash"),
                    pin,
                )
                for key, pin in pins.items()
            }
        copies.append(copy)
    return PeerRecord("rugsnare pins", copies)
