"""Find and hash all the words of a text at once, with no Python step for each word."""

import string

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Positions = NDArray[np.intp]

PADDING = b" " * 8  # Around a text, so that eight bytes can be read from either end of any word.
JOINERS = b".-@_'"  # Part of a word only between two letters: `a.b@c` is one word, `end.` is `end`.
LETTERS = (string.ascii_letters + string.digits + "$").encode() + bytes(range(128, 256))

# Odd constants with well-mixed bits. Arithmetic on hashes wraps at 64 bits.
_HEAD = np.uint64(0x9E3779B97F4A7C15)
_TAIL = np.uint64(0xC2B2AE3D27D4EB4F)
_MIX = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)

_KINDS = bytes(1 if byte in LETTERS else 2 if byte in JOINERS else 0 for byte in range(256))
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def find_words(text: bytes) -> tuple[Positions, Positions]:
    """Where each word of a padded text starts and ends."""
    kinds = np.frombuffer(text.translate(_KINDS), np.uint8)
    inside = kinds == 1
    inside[1:-1] |= (kinds[1:-1] == 2) & inside[:-2] & inside[2:]
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    return edges[::2] + 1, edges[1::2] + 1


def hash_words(text: bytes, starts: Positions, ends: Positions) -> Hashes:
    """A hash of each word's first eight bytes, last eight bytes and length."""
    eights = np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))
    lengths = ends - starts
    hashes: Hashes = eights[starts]
    hashes &= _FIRST_BYTES.take(lengths, mode="clip")
    hashes *= _HEAD
    long = (lengths > 8).nonzero()[0]
    hashes[long] = (mix(hashes[long]) + eights[ends[long] - 8]) * _TAIL + lengths[long].astype(np.uint64)
    return mix(hashes)


def mix(hashes: Hashes) -> Hashes:
    """Make the high bits, which become the row, depend on all the others. Works in place."""
    hashes ^= hashes >> _HALF
    hashes *= _MIX
    return hashes
