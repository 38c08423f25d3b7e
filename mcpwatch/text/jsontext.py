"""JSON text in and out, with the guards that text from strangers needs."""

import contextlib
import json
import re
from itertools import accumulate

import msgspec

from mcpwatch.model import Json

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_DECODER = json.JSONDecoder(parse_constant=_CONSTANTS.__getitem__, strict=False)
_strict = msgspec.json.Decoder().decode
_STRING_OR_INFINITY = re.compile(r'"(?:[^"\\]++|\\.)*+"|Infinity')
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooComplex(ValueError):
    pass


def loads(data: bytes | str, max_depth: int = 600, max_containers: int | None = None) -> Json:
    """Raises ValueError. The last of a repeated key counts, and NaN reads as null, as JavaScript writes it."""
    raw = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    if raw.count(b"[") + raw.count(b"{") > max_depth:
        _check_shape(raw, max_depth, max_containers)
    with contextlib.suppress(ValueError):  # It is three times quicker, and refuses all that the lines below forgive.
        return _strict(raw)
    text = data if isinstance(data, str) else data.decode("utf-8", "replace")
    return _DECODER.decode(text.removeprefix("\ufeff"))


def _check_shape(raw: bytes, max_depth: int, max_containers: int | None) -> None:
    """Refuse before parsing: the parser recurses, and an empty array costs twenty times its text in memory."""
    skeleton = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    if max_containers is not None and len(skeleton) > 2 * max_containers:
        raise TooComplex(f"more than {max_containers:,} JSON arrays and objects")
    steps = b"".join(skeleton.split(b'"')[::2]).translate(_STEPS)
    if max(accumulate(memoryview(steps).cast("b")), default=0) > max_depth:
        raise TooComplex(f"JSON nested deeper than {max_depth} levels")


def dumps(value: Json, *, indent: int | None = None, sort_keys: bool = False, ascii_only: bool = True) -> str:
    """Valid JSON that `loads` reads back the same, infinities and lone surrogates included."""
    separators = None if indent else (",", ":")
    text = json.dumps(value, indent=indent, sort_keys=sort_keys, ensure_ascii=ascii_only, separators=separators)
    if "Infinity" in text:
        text = _STRING_OR_INFINITY.sub(lambda found: "1e999" if found[0] == "Infinity" else found[0], text)
    return text if ascii_only else escape_surrogates(text)


def escape_surrogates(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def same(a: Json, b: Json) -> bool:
    """JSON equality: 1 equals 1.0, but not true."""
    return bool(a == b) and _same_kinds(a, b)


def _same_kinds(a: Json, b: Json) -> bool:
    pairs = [(a, b)]
    while pairs:
        a, b = pairs.pop()
        if isinstance(a, dict):
            pairs.extend((value, b[key]) for key, value in a.items())
        elif isinstance(a, list | tuple):
            pairs.extend(zip(a, b, strict=True))
        elif isinstance(a, bool) != isinstance(b, bool):
            return False
    return True
