"""Splits a file of lines into chunks."""

from ._errors import Fatal

MAX_LINE_BYTES = 64 << 20
# An interpreter must get through a chunk within the deadline, however short the lines are.
MAX_CHUNK_LINES = 2000


class Splitter:
    def __init__(self, chunk_bytes: int) -> None:
        self._chunk_bytes, self._lines_before, self._line_bytes = chunk_bytes, 0, 0

    def split(self, data: bytes, last: bool) -> list[list[int]]:
        """Each chunk's bytes, lines, and the number of its first line."""
        *lengths, rest = (len(line) + 1 for line in data.split(b"\n"))
        if lengths:
            lengths[0] += self._line_bytes
            self._line_bytes = 0
        self._line_bytes += rest - 1
        if self._line_bytes > MAX_LINE_BYTES:
            raise Fatal(f"line {self._lines_before + 1} is over 64 MiB; lines must end in LF or CRLF")
        if last and self._line_bytes:
            lengths.append(self._line_bytes)
        chunks: list[list[int]] = []
        for length in lengths:
            self._lines_before += 1
            if not chunks or chunks[-1][0] >= self._chunk_bytes or chunks[-1][1] == MAX_CHUNK_LINES:
                chunks.append([0, 0, self._lines_before])
            chunks[-1][0] += length
            chunks[-1][1] += 1
        return chunks


def of_chunk(data: bytes, count: int, first_line: int) -> list[bytes]:
    """Without their LF or CRLF, or the file's byte-order mark."""
    text = data.removeprefix(b"\xef\xbb\xbf") if first_line == 1 else data
    return [line.removesuffix(b"\r") for line in text.split(b"\n")[:count]]
