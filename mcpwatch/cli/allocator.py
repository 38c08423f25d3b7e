"""Settings of the C allocator that suit a process which runs for months."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 1024 * 1024


def give_back_large_blocks() -> None:
    """By default, one huge reply teaches glibc to keep freed blocks of that size, and to do so for each thread."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _MIB)
        mallopt(_M_TRIM_THRESHOLD, 2 * _MIB)
        mallopt(_M_ARENA_MAX, 1)
