"""The compiled loops under `Table`: find the cells, and tell which are the same.

They work on the file's bytes, so no Python object is made for a cell.
"""

from typing import Any

import numpy as np

from sparsecftp.jit import inline, kernel

TAB, NEWLINE, SPACE, QUOTE, HASH, OPEN, CLOSE, BRACE = b'\t\n "#(){'
ONE = np.uint32(1)


@inline
def _is_blank(byte: int, separator: int) -> bool:
    return byte == SPACE or (byte == TAB and separator != TAB)


@inline
def _ends_cell(byte: int, separator: int) -> bool:
    return byte in (separator, NEWLINE) or (byte == TAB and separator == SPACE)


@inline
def _find(data: np.ndarray, at: Any, byte: int) -> Any:
    """The next `byte`, or else the end of the line."""
    while data[at] != byte and data[at] != NEWLINE:
        at += ONE
    return at


@inline
def _closing_quote(data: np.ndarray, at: Any) -> Any:
    at = _find(data, at + ONE, QUOTE)
    while data[at] == QUOTE and data[at + ONE] == QUOTE:
        at = _find(data, at + ONE + ONE, QUOTE)
    return at


@kernel
def find_cells(
    data: np.ndarray,
    separator: int,
    comments: np.ndarray,
    begin: np.ndarray,
    end: np.ndarray,
    starts: np.ndarray,
) -> Any:
    """Set the bounds of each cell and the first cell of each row, and count the rows.

    `data` ends with a newline, and comments[a, b] says whether the bytes a, b open a comment.
    Empty rows, and empty cells at the end of a row, are left out. A quote that is never
    closed gives the complement of its position.
    """
    at, rows, cells = np.uint64(0), 0, 0
    starts[0] = 0
    while at < len(data):
        count = cells
        while True:
            while _is_blank(data[at], separator):
                at += ONE
            first = data[at]
            if first == NEWLINE:
                break
            may_comment = count == starts[rows] or (first == HASH and separator == SPACE)
            if may_comment and comments[first, data[at + ONE]]:
                break
            left = at
            if first == QUOTE:
                at = _closing_quote(data, at)
                if data[at] == NEWLINE:
                    return ~np.int64(left)
            elif first == OPEN and separator == SPACE:  # a tuple, as networkx writes it
                at = _find(data, at, CLOSE)
            elif first == BRACE and count == starts[rows] + 2:  # and its dict of attributes
                at = _find(data, at, NEWLINE)
            while not _ends_cell(data[at], separator):
                at += ONE
            right = at
            while right > left and _is_blank(data[right - ONE], separator):
                right -= ONE
            if first == QUOTE and data[right - ONE] == QUOTE:
                left, right = left + ONE, right - ONE
            begin[count], end[count] = left, right
            count += 1
            if right > left:
                cells = count
            if data[at] == separator:
                at += ONE
        if cells > starts[rows]:
            rows += 1
            starts[rows] = cells
        at = _find(data, at, NEWLINE) + ONE
    return rows


@kernel
def hash_cells(data: np.ndarray, begin: np.ndarray, end: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the FNV-1a hash of each cell, with its last byte stirred into the top bits."""
    for k in range(len(out)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(begin[k], end[k]):
            value = (value ^ data[at]) * np.uint64(0x100000001B3)
        out[k] = value * np.uint64(0x9E3779B97F4A7C15)


@kernel
def first_with_hash(hashes: np.ndarray, bits: int, slots: np.ndarray, out: np.ndarray) -> bool:
    """Set out[k] to the first place of hashes[k]. False if the 2^bits empty `slots` are too few."""
    room = len(slots) // 2
    for k in range(len(hashes)):
        slot = hashes[k] >> np.uint64(64 - bits)
        while slots[slot, 1] and slots[slot, 0] != hashes[k]:
            slot = (slot + ONE) & np.uint64(len(slots) - 1)
        if not slots[slot, 1]:
            slots[slot, 0], slots[slot, 1] = hashes[k], k + 1
            room -= 1
            if room < 0:
                return False
        out[k] = slots[slot, 1] - ONE
    return True


@kernel
def all_equal(data: np.ndarray, begin: np.ndarray, end: np.ndarray, others: np.ndarray) -> bool:
    """Whether each cell k holds the same bytes as cell others[k]."""
    differ = 0
    for k in range(len(others)):
        other, length = begin[others[k]], end[k] - begin[k]
        if end[others[k]] - other != length:
            return False
        for i in range(length):
            differ |= data[begin[k] + i] ^ data[other + i]
    return differ == 0
