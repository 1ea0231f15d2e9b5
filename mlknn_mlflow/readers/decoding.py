"""Decode a text file of any encoding into blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.options import Reading

BLOCK_BYTES = 1 << 24
_SAMPLE_LINES = 2_000
_TO_SPACES = str.maketrans(",;", "  ")
_SPECIAL_CELL = re.compile(rb"(?<![^,;\t\n])[^,;\t\n\x80-\xff]*+[\x80-\xff][^,;\t\n]*")
# Windows and spreadsheets save these. More candidates would make short files ambiguous.
_LIKELY = [
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "gb18030", "cp949", "cp950", "utf_16", "utf_16_le", "utf_32"),
]
_NOT_TEXT = (
    "This is not text in a known encoding.\nName it with --encoding, save the file as CSV in "
    "UTF-8, or give it its right ending, such as .xlsx or .parquet."
)


class Text:
    """The text of a file in blocks. Each block ends in a newline, whatever the file used."""

    def __init__(self, file: IO[bytes], reading: Reading) -> None:
        self._file, self._reading = file, reading
        self.encoding = reading.encoding
        """The encoding is None as long as all text is ASCII."""
        self.notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[bytes]:
        rest, is_first = b"", True
        for block in self._in_utf8():
            block = block.removeprefix(codecs.BOM_UTF8) if is_first else rest + block
            if is_first and block.count(b"\0", 0, 4096) > 3:
                raise InputError(_NOT_TEXT)
            is_first, end = False, block.rfind(b"\n") + 1
            block, rest = block[:end], block[end:]
            if block:
                yield _with_plain_breaks(block)
        if is_first:
            raise InputError("The file is empty. Give a table with a header and at least one row.")
        if rest:
            yield _with_plain_breaks(rest + b"\n")

    def _in_utf8(self) -> Iterator[bytes]:
        decoder, start = None, 0
        try:
            while block := self._file.read(BLOCK_BYTES) + self._file.readline():
                if not self.encoding and (not block.isascii() or _is_wide(block)):
                    self._choose_encoding(block)
                text = block
                if self.encoding:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    text = decoder.decode(block).encode()
                yield text if block.endswith(b"\n") or text.endswith(b"\n") else text + b"\n"
                start += len(block)
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            line = self._line_at(start + getattr(error, "start", 0))
            raise InputError(
                f"Line {line} is not text in the encoding {self.encoding}.\n"
                "Retype its special characters, or name the file's encoding with --encoding."
            ) from None

    def _line_at(self, offset: int) -> int:
        self._file.seek(0)
        return self._file.read(offset).count(b"\n") + 1

    def _choose_encoding(self, block: bytes) -> None:
        if _is_utf8(block) and not _is_wide(block):
            self.encoding = "utf-8"
            return
        trained = self._reading.schema.encoding if self._reading.schema else None
        special = [line for line in block.splitlines() if not line.isascii()]
        special = list(dict.fromkeys(special))[:_SAMPLE_LINES]
        if _is_wide(block):
            self.encoding = _detect(block[: 1 << 16])
        elif sum(map(_is_utf8, special)) >= len(special) / 4:
            # One stray byte must not change how the other rows are decoded.
            self.encoding = "utf-8"
        elif trained and not codecs.lookup(trained).name.startswith("utf"):
            self.encoding = trained
        else:
            self.encoding = _detect(b" ".join(_SPECIAL_CELL.findall(b"\n".join(special))))
        words = block[: 1 << 20].decode(self.encoding, "ignore").translate(_TO_SPACES).split()
        example = next((f", as in {word[:30]!r}" for word in words if not word.isascii()), "")
        self.notes = (f"Read as {self.encoding}{example}. If that is wrong, give --encoding.",)


def _is_wide(block: bytes) -> bool:
    """Tell whether the block is UTF-16 or UTF-32, where ASCII characters come with zero bytes."""
    return block.count(b"\0", 0, 400) > 3 or block.startswith((codecs.BOM_LE, codecs.BOM_BE))


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _detect(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_LIKELY).best()
    if best is None:
        raise InputError(_NOT_TEXT)
    # In a tie the library names the first encoding by alphabet, but cp1252 is far more common.
    western = from_bytes(sample, cp_isolation=["cp1252"], threshold=0.4).best()
    is_tie = best.encoding == "cp1250" and western and western.coherence >= best.coherence
    return "cp1252" if is_tie else best.encoding


def _with_plain_breaks(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
