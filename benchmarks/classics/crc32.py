"""The CRC-32 of a message, bit by bit."""

import numpy as np

KIND = "scalar"


def inputs(rng, scale):
    return (rng.integers(0, 256, int(60_000 * scale), dtype=np.uint8),)


def run(message, polynomial=0xEDB88320):
    crc = 0xFFFFFFFF
    for byte in message:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ polynomial
            else:
                crc >>= 1
    return crc ^ 0xFFFFFFFF
