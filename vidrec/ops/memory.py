"""The host's allocator."""

import ctypes
import platform


def reuse_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting it in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
