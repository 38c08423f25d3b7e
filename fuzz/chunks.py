"""The ways in which a stream's bytes may arrive."""

import itertools
import random
import zlib


def chunkings(data: bytes) -> list[list[bytes]]:
    """Whole, a byte at a time, and cut at a few places. The input picks those, so that a finding repeats."""
    cuts = sorted(random.Random(zlib.crc32(data)).choices(range(len(data) + 1), k=3))
    return [
        [data],
        [data[index : index + 1] for index in range(len(data))],
        [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])],
    ]
