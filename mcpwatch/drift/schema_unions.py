"""Pairing the alternatives of two `anyOf` or `oneOf` lists, whatever their order."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from mcpwatch.drift.grader import ABSENT
from mcpwatch.drift.schema_form import ALL_TYPES, NOTES, At, Document, Node, listed, named_types, spelling, types

_KEYWORDS_OF = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"},
    "object": {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"},
}
_TYPED_KEYWORDS = set().union(*_KEYWORDS_OF.values())


@dataclass(eq=False)
class Branch:
    at: At
    node: Node
    whole: bool = True
    """False for one that was split off a schema without alternatives."""

    def compared(self, document: Document) -> Node:
        return (document.node(self.at) or {}) if self.whole else self.node

    def accepts_all_of(self, other: "Branch") -> bool:
        return (
            self.node.keys() <= NOTES | {"type"}
            and self.at.value is not False
            and types(other.node) <= types(self.node)
        )


def branches(document: Document, union: At) -> list[Branch]:
    return [Branch(item, document.node(item, marking=False) or {}) for item in union.items()]


def split_off(plain: Node, beside_union: Node, path: str) -> list[Branch]:
    """Take out of a schema without alternatives what the other side says inside its own, as one branch per type."""
    own = {key: plain.pop(key) for key in list(plain) if key not in NOTES and key not in beside_union}
    if not own:
        return []
    names = listed(own, "type")
    if not names or len(names) < 2 or named_types(own) is None:
        return [Branch(At({key: member.value for key, member in own.items()}, path), own, whole=False)]
    parts = []
    for name in dict.fromkeys(names):
        relevant = _KEYWORDS_OF.get("number" if name == "integer" else name, set())
        node = {
            key: member
            for key, member in own.items()
            if key in relevant or (key not in _TYPED_KEYWORDS and name != "null")
        }
        node["type"] = At(name, own["type"].path)
        parts.append(
            Branch(At({key: member.value for key, member in node.items()}, own["type"].path), node, whole=False)
        )
    # Whatever fits none of the types must still be compared.
    plain.update({key: member for key, member in own.items() if not any(key in part.node for part in parts)})
    return parts


def _tag(branch: Branch) -> Hashable:
    """What tells the members of a tagged union apart: the type, and any constants."""
    holder = branch.node.get("properties", At(ABSENT, "")).value
    properties = holder if isinstance(holder, dict) else {}
    constants = {
        name: schema.get("const", schema.get("enum"))
        for name, schema in properties.items()
        if isinstance(schema, dict)
        and ("const" in schema or (isinstance(schema.get("enum"), list) and len(schema["enum"]) == 1))
    }
    return types(branch.node), spelling([constants, listed(branch.node, "enum")])


def _fields(branch: Branch) -> Hashable:
    holder = branch.node.get("properties", At(ABSENT, "")).value
    return _tag(branch), frozenset(holder) if isinstance(holder, dict) else None


def disjoint(alternatives: list[Branch]) -> bool:
    """Whether no value can match two of them, so that anyOf and oneOf say the same."""
    kinds = [kind for branch in alternatives for kind in types(branch.node)]
    return len(kinds) == len(set(kinds))


def match_branches(
    old: list[Branch], new: list[Branch]
) -> tuple[list[tuple[Branch, Branch]], list[Branch], list[Branch]]:
    """The pairs, the alternatives lost and those gained. Closer likenesses pair first."""
    likenesses: tuple[Callable[[Branch], Hashable], ...] = (
        lambda branch: spelling(branch.at.value),
        lambda branch: spelling({key: member.value for key, member in branch.node.items()}),
        _fields,
        _tag,
        lambda branch: types(branch.node),
        lambda branch: frozenset("number" if kind == "integer" else kind for kind in types(branch.node)) or ALL_TYPES,
    )
    pairs = []
    for likeness in likenesses:
        waiting: defaultdict[Hashable, deque[Branch]] = defaultdict(deque)
        for branch in new:
            waiting[likeness(branch)].append(branch)
        pairs += [(branch, found.popleft()) for branch in old if (found := waiting[likeness(branch)])]
        paired = {branch for pair in pairs for branch in pair}
        old, new = ([branch for branch in side if branch not in paired] for side in (old, new))
    return pairs, old, new
