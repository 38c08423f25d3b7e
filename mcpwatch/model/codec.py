"""Model values as plain JSON and back, for the database and for exports."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from mcpwatch.model.reading import Json

_T = TypeVar("_T")


def to_json(value: Any) -> Json:
    """Fields at their default are left out, so a default is part of the format."""
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if not hasattr(value, "__dataclass_fields__"):
        return value
    members = ((field, getattr(value, field.name)) for field in value.__dataclass_fields__.values())
    return {field.name: to_json(member) for field, member in members if member != field.default}


def from_json(kind: type[_T], data: Json) -> _T:
    """Raises ValueError if `data` does not fit. Unknown members are passed over."""
    try:
        return typing.cast(_T, _reader(kind)(data))  # type: ignore[arg-type]
    except (TypeError, AttributeError) as error:
        raise ValueError(f"not a {kind.__name__.lower()}: {error}") from None


@functools.cache
def _reader(kind: Any) -> Callable[[Json], Any]:
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        present = _reader(arguments[0])
        return lambda data: None if data is None else present(data)
    if arguments:
        readers = [_reader(argument) for argument in arguments if argument is not ...]
        if arguments[-1] is ...:
            return lambda data: tuple(map(readers[0], _expect(data, list)))
        return lambda data: tuple(read(item) for read, item in zip(readers, data, strict=True))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda data: kind(**{name: fields[name](item) for name, item in data.items() if name in fields})
    if issubclass(kind, Enum):
        return kind  # type: ignore[no-any-return]
    return functools.partial(_expect, kind=(int, float) if kind is float else kind)


def _expect(data: Json, kind: Any) -> Json:
    if not isinstance(data, kind):
        raise TypeError(f"unexpected {type(data).__name__}")
    return data
