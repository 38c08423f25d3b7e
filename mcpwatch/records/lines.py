"""JSON Lines, plain or gzipped, read one line at a time: a record can be larger than memory."""

import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from mcpwatch.model import Json, UserError
from mcpwatch.text import jsontext

MAX_LINE = 128 * 1024 * 1024
_MAX_TOTAL = 32 * 1024**3


@contextlib.contextmanager
def opened(path: Path) -> Iterator[io.TextIOWrapper]:
    """Only LF ends a line: U+2028 may stand raw inside a string."""
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), newline="\n") as text:
                yield text
    except EOFError:
        raise UserError(f"{path}: the compressed file ends too early; is it cut off?") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path}: the compressed file is damaged: {error}") from None
    except UnicodeError:
        raise UserError(f"{path}: this is not UTF-8 or UTF-16 text") from None
    except OSError as error:
        raise UserError(f"{path}: cannot read the file: {error.strerror}") from None


def json_lines(path: Path, passed: Callable[[str], object] | None = None) -> Iterator[tuple[int, Json]]:
    """Each object, with the number of its line. `passed` gets the text of each line once that has been dealt with."""
    total = number = 0
    with opened(path) as file:
        while line := file.readline(MAX_LINE + 1):
            number, total = number + 1, total + len(line)
            if len(line) > MAX_LINE:
                raise UserError(f"{path}:{number}: the line is longer than {MAX_LINE >> 20} MiB")
            if total > _MAX_TOTAL:
                raise UserError(f"{path}: the file holds more than {_MAX_TOTAL >> 30} GiB")
            if line.strip("\ufeff\x1a \t\r\n"):
                yield number, _object_in(line, f"{path}:{number}")
            if passed:
                passed(line)


def _object_in(line: str, where: str) -> Json:
    try:
        value = jsontext.loads(line, max_containers=4_000_000)
    except ValueError as error:
        whole = line.endswith("\n") or isinstance(error, jsontext.TooComplex)
        cause = getattr(error, "msg", error) if whole else "it ends too early; is the file cut off?"
        raise UserError(f"{where}: not valid JSON: {cause}") from None
    if not isinstance(value, dict):
        raise UserError(f"{where}: expected one JSON object on each line")
    return value
