"""Find and hash all the words of a text at once, with no Python step for each word."""

import string

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]
Positions = NDArray[np.intp]

GRAM = 4  # Bytes in a run of characters; as many as one integer holds.
PADDING = b" " * 8  # After a text, so that eight bytes can be read from the start of any word.

_JOINERS = b".-@_'"  # Part of a word only between two letters: `a.b@c` is one word, `end.` is `end`.
_LETTERS = (string.ascii_letters + string.digits + "$").encode() + bytes(range(128, 256))
# Letters in lower case, joiners as 1 to 5, the rest as 0.
_CODES = bytes(byte if byte in _LETTERS else _JOINERS.find(byte) + 1 for byte in range(256)).lower()
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)

# Odd constants with well-mixed bits. Products wrap around, and their high bits are the good ones.
_HEAD = np.uint64(0x9E3779B97F4A7C15)
_TAIL = np.uint64(0xC2B2AE3D27D4EB4F)
_MIX = np.uint64(0xD6E8FEB86659FD93)
_NARROW = np.uint32(0x9E3779B1)
_HALF = np.uint64(32)


def hash_words(text: bytes) -> tuple[Hashes, Positions, Positions]:
    """The hash, start and end of each word of a text that opens with a space and closes with `PADDING`.

    A hash covers the word's first eight bytes, its last eight and its length, whatever their case.
    """
    codes = text.translate(_CODES)
    starts, ends = _find_words(np.frombuffer(codes, np.uint8))
    eights = np.ndarray((len(codes) - 7,), "<u8", codes, strides=(1,))
    lengths = ends - starts
    hashes = eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    hashes *= _HEAD
    hashes ^= hashes >> _HALF
    long = (lengths > 8).nonzero()[0]
    hashes[long] += eights[ends[long] - 8] * _TAIL + lengths[long].astype(np.uint64)
    hashes *= _MIX
    hashes >>= _HALF
    return hashes.astype(np.uint32), starts, ends


def hash_pairs(hashes: Hashes) -> Hashes:
    """A hash of each word with the next."""
    return hashes[:-1] * _NARROW + hashes[1:]


def hash_grams(text: bytes) -> Hashes:
    """A hash of the `GRAM` bytes at each position."""
    grams: Hashes = np.ndarray((len(text) - GRAM + 1,), "<u4", text, strides=(1,)).astype(np.uint32)
    grams *= _NARROW
    return grams


def _find_words(codes: NDArray[np.uint8]) -> tuple[Positions, Positions]:
    inside = codes > len(_JOINERS)
    inside[1:-1] |= (codes[1:-1] != 0) & inside[:-2] & inside[2:]
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    edges += 1
    return edges[::2], edges[1::2]
