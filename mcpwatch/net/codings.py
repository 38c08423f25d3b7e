"""Undoing a Content-Encoding a bounded piece at a time, so that a small reply cannot fill the memory."""

import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator

from mcpwatch.model import ReadError, Reason

SLICE = 64 * 1024
_MOST_CODINGS = 5
"""As in Node."""
_GZIP = b"\x1f\x8b"
_LARGEST_ZSTD_WINDOW = 23
"""8 MiB, as a power of two (RFC 9659)."""

Decoder = Callable[[bytes], Iterator[bytes]]
"""Takes the next bytes of a body, and yields all that they decode to."""


def decoders_for(content_encoding: str) -> list[Decoder]:
    """In the order to apply them. Some servers put a character set in the header, so unknown values are ignored."""
    names = [name for name in re.split(r"[\s,]+", content_encoding.lower()) if name in _DECODERS]
    if len(names) > _MOST_CODINGS:
        raise ReadError(Reason.PROTOCOL, f"the answer is compressed more than {_MOST_CODINGS} times over")
    return [_DECODERS[name]() for name in reversed(names)]


def decoded(data: bytes, decoders: list[Decoder], spend: Callable[[int], None]) -> Generator[bytes, None, None]:
    """`spend` is told of every byte in between too, since those may decode to nothing."""
    if not decoders:
        for start in range(0, len(data), SLICE):
            spend(len(piece := data[start : start + SLICE]))
            yield piece
        return
    made = 0
    for piece in decoders[0](data):
        made += len(piece)
        yield from decoded(piece, decoders[1:], spend)
        yield b""  # A chance for the caller to let others run.
    spend(max(len(data) - made, 0))


def _damaged(error: Exception) -> ReadError:
    return ReadError(Reason.PROTOCOL, f"the compressed answer is damaged: {error}")


def _zlib() -> Decoder:
    """gzip and deflate, with or without zlib's wrapper: servers mix them up, and the first two bytes tell."""
    inflater = None
    start = b""

    def decode(data: bytes) -> Iterator[bytes]:
        nonlocal inflater, start
        while True:
            if inflater is None or inflater.eof:
                data = start + data
                # After the end, only another gzip member counts. Clients ignore any other bytes there.
                if len(data) < 2 or (inflater and not data.startswith(_GZIP)):
                    start = data[:2]
                    return
                wrapped = data.startswith(_GZIP) or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
                inflater, start = zlib.decompressobj(32 + zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS), b""
            try:
                piece = inflater.decompress(data, SLICE)
            except zlib.error as error:
                raise _damaged(error) from None
            yield piece
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not data and len(piece) < SLICE:
                return

    return decode


def _brotli() -> Decoder:
    import brotli

    decompressor = brotli.Decompressor()

    def decode(data: bytes) -> Iterator[bytes]:
        try:
            # The library refuses bytes after the end, so it gets those too, in whichever chunk they come.
            while piece := decompressor.process(data, output_buffer_limit=SLICE):
                data = b""
                yield piece
        except brotli.error as error:
            raise _damaged(error) from None

    return decode


def _zstd() -> Decoder:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW}
    frame = zstd.ZstdDecompressor(options=options)

    def decode(data: bytes) -> Iterator[bytes]:
        nonlocal frame
        while data or not frame.needs_input:
            try:
                yield frame.decompress(data, SLICE)
            except zstd.ZstdError as error:
                raise _damaged(error) from None
            data = frame.unused_data
            if frame.eof:
                frame = zstd.ZstdDecompressor(options=options)

    return decode


_DECODERS = {"gzip": _zlib, "x-gzip": _zlib, "deflate": _zlib, "br": _brotli, "zstd": _zstd}
