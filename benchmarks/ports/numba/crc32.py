"""The eight steps of a byte come from a table."""

import numpy as np
from numba import njit


@njit
def run(message, polynomial=0xEDB88320):
    table = np.empty(256, np.int64)
    for byte in range(256):
        crc = byte
        for _ in range(8):
            crc = (crc >> 1) ^ (polynomial & -(crc & 1))
        table[byte] = crc
    crc = 0xFFFFFFFF
    for byte in message:
        crc = (crc >> 8) ^ table[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF
