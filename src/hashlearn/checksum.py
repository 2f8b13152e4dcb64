"""The CRC-32 of the start of a file, which the model file and the kept cache both end with."""

from typing import BinaryIO

import numpy as np
from isal.isal_zlib import crc32


def checksum_of(file: BinaryIO, size: int) -> int:
    """Of its first `size` bytes. Leaves the file just after them."""
    file.seek(0)
    buffer, checksum = np.empty(1 << 19, np.uint8), 0
    while size > 0 and (count := file.readinto(buffer[:size])):  # type: ignore[attr-defined]
        checksum = crc32(buffer[:count].data, checksum)
        size -= count
    return checksum
