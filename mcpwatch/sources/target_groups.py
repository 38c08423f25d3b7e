"""The target groups of Prometheus's file_sd and http_sd."""

from dataclasses import replace

from mcpwatch.config import values
from mcpwatch.model import Json, Pairs, UserError
from mcpwatch.sources.items import Item, from_url, skipped
from mcpwatch.text import jsontext
from mcpwatch.text.fingerprint import fingerprint


def parse_groups(groups: Json, origin: str) -> list[Item]:
    if not isinstance(groups, list):
        raise UserError(
            f'{origin}: expected a list of groups, such as [{{"targets": ["https://host/mcp"]}}]. Write [] for none.'
        )
    items = []
    for number, group in enumerate(groups, 1):
        # A group may have no targets, but not a misspelling of them.
        fits = isinstance(group, dict) and ("targets" in group or group.keys() <= {"labels"})
        targets = (group.get("targets") or []) if fits else None
        if not isinstance(targets, list):
            error = ValueError("a group needs `targets`, a list of URLs")
            items.append(skipped(f"invalid-{fingerprint(group, length=8)}", error, f"group {number}"))
            continue
        found = [from_url(target, f"group {number}") for target in targets]
        try:
            labels = labels_of(group.get("labels") or {})
            items += [replace(item, labels=labels) for item in found]
        except ValueError as error:
            items += [skipped(item.name, error, f"group {number}") for item in found]
    return items


def labels_of(labels: Json) -> Pairs:
    """As in Prometheus, `__` labels are dropped, `a.b` becomes `a_b`, and one of our names `exported_<name>`."""
    if not isinstance(labels, dict):
        raise ValueError("`labels` must map names to values")
    pairs = {}
    for name, value in sorted(labels.items(), key=lambda pair: values.as_label_name(pair[0]) == pair[0]):
        if isinstance(value, dict | list):
            raise ValueError(f"the value of the label {name} must be text")
        if not name.startswith("__") and value not in (None, ""):
            name = values.as_label_name(name)
            name = f"exported_{name}" if name in values.RESERVED_LABELS or name.startswith("__") else name
            pairs[name] = jsontext.escape_surrogates(value) if isinstance(value, str) else jsontext.dumps(value)
    return tuple(sorted(pairs.items()))
