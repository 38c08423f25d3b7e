"""A registry entry that lists only software to install. What its user would supply gets a placeholder."""

import re
from collections.abc import Iterator

from mcpwatch.config import values
from mcpwatch.model import Json, Package, Target, Transport
from mcpwatch.sources.items import Item, skipped

PLACEHOLDER = "placeholder"
_BY_FORMAT = {"number": "1", "boolean": "false", "filepath": "/tmp"}
_MOST_INPUTS = 50
_LONGEST_VALUE = 2000
_OURS = re.compile(r"PATH|HOME|LD_.*")


def package_item(name: str, packages: Json) -> Item | None:
    """The first npm or PyPI package on stdio, in the version that the entry names."""
    for listed in _objects(packages):
        transport = listed.get("transport")
        if listed.get("registryType") in ("npm", "pypi") and (
            not isinstance(transport, dict) or transport.get("type") == "stdio"
        ):
            try:
                return Item(name, _target(listed))
            except ValueError as error:
                return skipped(name, error)
    return None


def _target(listed: dict[str, Json]) -> Target:
    package = Package.parse(f"{listed['registryType']}:{listed.get('identifier')}@{listed.get('version') or 'latest'}")
    env = {
        values.variable_name(str(each.get("name") or "")): _value(each)
        for each in _objects(listed.get("environmentVariables"))
        if (each.get("isRequired") or "value" in each) and not _OURS.fullmatch(str(each.get("name")))
    }
    args = tuple(_arguments(listed.get("packageArguments")))
    return Target(None, Transport.STDIO, env=tuple(env.items()), package=package, args=args)


def _arguments(listed: Json) -> Iterator[str]:
    for each in _objects(listed):
        if each.get("isRequired") or "value" in each:
            if each.get("type") == "named":
                yield values.argument(str(each.get("name"))[:_LONGEST_VALUE])
            yield _value(each)


def _value(given: dict[str, Json]) -> str:
    choices = given["choices"] if isinstance(given.get("choices"), list) else []
    stated = next(
        (each for each in (given.get("value"), given.get("default"), *choices) if each and isinstance(each, str)), None
    )
    if stated is None:
        is_url = re.search(r"UR[LI]$", str(given.get("name")))
        return f"https://{PLACEHOLDER}.invalid" if is_url else _BY_FORMAT.get(str(given.get("format")), PLACEHOLDER)
    return values.argument(re.sub(r"\{\w+\}", PLACEHOLDER, stated[:_LONGEST_VALUE]))


def _objects(value: Json) -> list[dict[str, Json]]:
    return [each for each in value[:_MOST_INPUTS] if isinstance(each, dict)] if isinstance(value, list) else []
