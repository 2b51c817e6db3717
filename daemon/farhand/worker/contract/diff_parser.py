"""Read a unified diff as `git apply` does. The daemon wants its names, and the worker all of it.

Text around the diffs, such as a mail's, is skipped. Where git would skip a line that was probably
meant as part of a change, the diff is refused instead.
"""

from __future__ import annotations

import re
from base64 import b85decode
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from farhand.protocol.errors import FarhandError

from . import diff_names
from .diff_syntax import BINARY_LINE_SIZES
from .limits import MAX_DIFF_FILES, MAX_FULL_DIFF_BYTES

_HUNK = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+\d{1,12}(?:,(\d{1,12}))? @@")
_COMMIT = re.compile(rb"(?:From|commit) [0-9a-f]{40}")
_BINARY_NOTICE = re.compile(rb"(?:Binary files|Files) .*differ\r?$")
_OTHER_NOTICE = re.compile(
    rb"Submodule .* [0-9a-f]{7,64}\.\.|Symbolic links .* differ\r?$|File .* while file "
)
_BINARY_PART = re.compile(rb"(literal|delta) (\d{1,12})\r?$")
_INDEX = re.compile(rb"([0-9a-f]{4,64})\.\.([0-9a-f]{4,64})(?: ([0-7]{6}))?$")
_GIT_HEADER = re.compile(
    rb"(---|\+\+\+|index|(?:old|new|new file|deleted file) mode|(?:dis)?similarity index"
    rb"|(?:rename|copy) (?:from|to)|rename (?:old|new)) (.*?)\r?$"
)
_SYNONYMS = {b"rename old": b"rename from", b"rename new": b"rename to"}
LINK = 0o120000  # the mode of a symbolic link


class Hunk(NamedTuple):
    line: int  # as its header gives it: that of its first old line, or else of the line before
    old: bytes
    new: bytes
    context_after: bool


class Binary(NamedTuple):
    is_delta: bool
    size: int  # once it is inflated
    deflated: bytes


class FileDiff:
    """`old` is None for a file that is created, and `new` for one that is deleted."""

    def __init__(self, old: str | None, new: str | None) -> None:
        self.old = old
        self.new = new
        self.is_copy = False
        self.may_create = False  # a plain diff does not tell an empty file from a missing one
        self.is_crlf = False  # whether its header's lines end so, as after pasting on Windows
        self.old_mode: int | None = None
        self.new_mode: int | None = None
        self.old_id = self.new_id = ""  # the start of git's id of each content
        self.hunks: list[Hunk] = []
        self.binary: Binary | None = None
        self.commit = 0  # counts the commits in a series


def parse_diff(diff: bytes, strip: int | None) -> list[FileDiff]:
    """Raises `invalid_request` with the line at fault, or `too_large`."""
    if len(diff) > MAX_FULL_DIFF_BYTES:
        limit = f"over the limit of {MAX_FULL_DIFF_BYTES:,}"
        raise FarhandError("too_large", f"the diff is {len(diff):,} bytes, {limit}")
    parser, found = _Parser(diff, strip), []
    try:
        for each in parser.files():
            found.append(each)
            if len(found) > MAX_DIFF_FILES:
                raise FarhandError("too_large", f"a diff may have {MAX_DIFF_FILES:,} files at most")
    except ValueError as error:
        raise FarhandError(
            "invalid_request", f"line {parser.number} of the diff: {error}; nothing was changed"
        ) from None
    if not found:
        raise FarhandError(
            "invalid_request",
            "no unified diff was found. Each file needs the lines `--- a/NAME` and `+++ b/NAME`, "
            "and each hunk a line such as `@@ -12,7 +12,8 @@`, without colours and not in UTF-16",
        )
    return found


def names_in(diffs: list[FileDiff]) -> dict[str, bool]:
    """Each name, in order, with whether it is changed: a copy's source is only read."""
    names: dict[str, bool] = {}
    for diff in diffs:
        for name, changed in ((diff.old, not diff.is_copy), (diff.new, True)):
            if name is not None:
                names[name] = changed or names.get(name, False)
    return names


class _Parser:
    def __init__(self, diff: bytes, strip: int | None) -> None:
        self._lines = BytesIO(diff)
        self._strip = strip
        self.number = 1
        self._line = self._lines.readline()  # empty at the end
        if self._line.startswith(BOM_UTF8):
            self._line = self._line[len(BOM_UTF8) :]
        self._is_crlf = False  # of the file that is being read

    def _advance(self) -> bytes:
        line, self._line = self._line, self._lines.readline()
        self.number += bool(self._line)
        return line

    def _at_plain_header(self) -> bool:
        if not self._line.startswith(b"--- "):
            return False
        at = self._lines.tell()
        second = self._lines.readline()
        self._lines.seek(at)
        return second.startswith(b"+++ ")

    def files(self) -> Iterator[FileDiff]:
        commit = 0
        while line := self._line:
            if line.startswith(b"diff --git ") or self._at_plain_header():
                self._is_crlf = line.endswith(b"\r\n")
                diff = self._git_file() if line.startswith(b"diff") else self._plain_file()
                diff.commit, diff.is_crlf = commit, self._is_crlf
                yield diff
                continue
            if line.startswith((b"diff --cc ", b"diff --combined ")):
                raise ValueError("the combined diff of a merge cannot be applied")
            if line.startswith(b"@@ -"):
                raise ValueError("this hunk follows neither a file's header nor another hunk")
            if _OTHER_NOTICE.match(line):
                raise ValueError("this tells of a change that the diff does not hold")
            self._refuse_binary_notice()
            commit += bool(_COMMIT.match(line))
            self._advance()

    def _refuse_binary_notice(self) -> None:
        if _BINARY_NOTICE.match(self._line):
            raise ValueError("a binary file's content is left out; use `git diff --binary`")

    def _plain_file(self) -> FileDiff:
        first = self._advance()[4:]
        diff = FileDiff(*diff_names.of_plain_diff(first, self._line[4:], self._strip))
        self._advance()
        self._hunks(diff)
        if not diff.hunks:
            raise ValueError("expected a hunk's header, such as `@@ -12,7 +12,8 @@`")
        diff.may_create = not any(hunk.old for hunk in diff.hunks)
        return diff

    def _git_file(self) -> FileDiff:
        start, title = self.number, self._advance()[len(b"diff --git ") :].rstrip(b"\r\n")
        fields: dict[bytes, bytes] = {}
        while b"+++" not in fields and (match := _GIT_HEADER.match(self._line)):
            fields[_SYNONYMS.get(match[1], match[1])] = match[2]
            self._advance()
        end, self.number = self.number, start  # where a fault in the header is reported
        diff = _described(title, fields, self._strip)
        self.number = end
        self._refuse_binary_notice()
        if self._line.rstrip(b"\r\n") == b"GIT binary patch":
            self._advance()
            diff.binary = self._binary()
        else:
            self._hunks(diff)
        changes_mode = diff.new_mode not in (None, diff.old_mode)
        if not (diff.hunks or diff.binary) and (
            b"+++" in fields or (diff.old == diff.new and not changes_mode)
        ):
            raise ValueError("expected a hunk's header, such as `@@ -12,7 +12,8 @@`")
        return diff

    def _hunks(self, diff: FileDiff) -> None:
        while self._line.startswith(b"@@"):
            diff.hunks.append(self._hunk())
        if diff.hunks:
            self._refuse_more_lines()
        if diff.old is None and any(hunk.old for hunk in diff.hunks):
            raise ValueError(f"{diff.new} is new, so its hunk can only add lines")
        if diff.new is None and any(hunk.new for hunk in diff.hunks):
            raise ValueError(f"{diff.old} is deleted, so its hunk can only remove lines")

    def _hunk(self) -> Hunk:
        header = _HUNK.match(self._line)
        if header is None:
            raise ValueError("a hunk's header must have the form `@@ -12,7 +12,8 @@`")
        old_left, new_left = (int(count or 1) for count in header.group(2, 3))
        old, new, changes, context_after = bytearray(), bytearray(), False, False
        old_ended = new_ended = False
        self._advance()
        while old_left or new_left:
            # Mailers and editors strip the space from an empty line of context.
            line = b" " + self._line if self._line in (b"\n", b"\r\n") else self._line
            in_old, in_new = line[:1] in (b" ", b"-"), line[:1] in (b" ", b"+")
            old_left, new_left = old_left - in_old, new_left - in_new
            if not (in_old or in_new) or min(old_left, new_left) < 0:
                raise ValueError("the hunk does not have as many lines as its header counts")
            if (in_old and old_ended) or (in_new and new_ended):
                raise ValueError("this follows the line that was marked as the file's last")
            ending = b"\r\n" if self._is_crlf else b"\n"
            if not line.endswith(b"\n"):
                if not in_old:  # An old line is compared with the file, which shows if it is whole.
                    raise ValueError("the diff may be cut short, as its last line has no newline")
                line += ending
            self._advance()
            if self._line.startswith(b"\\"):
                self._advance()
                line = line[: -len(ending) if line.endswith(ending) else -1]
                old_ended, new_ended = old_ended or in_old, new_ended or in_new
            if in_old:
                old += line[1:]
            if in_new:
                new += line[1:]
            context_after = in_old and in_new
            changes = changes or not context_after
        if not changes:
            raise ValueError("the hunk that ends here neither adds nor removes a line")
        return Hunk(int(header[1]), bytes(old), bytes(new), context_after and not old_ended)

    def _refuse_more_lines(self) -> None:
        """git would take the lines beyond a miscounted hunk for a comment, and drop them."""
        while self._line.isspace():
            self._advance()
        if self._line.startswith(b"@@"):
            raise ValueError("a blank line that no header counts is between two hunks")
        is_signature = self._line.rstrip(b"\r\n") in (b"-- ", b"--")
        if self._line[:1] in (b" ", b"+", b"-") and not (is_signature or self._at_plain_header()):
            raise ValueError("the hunk has more lines than its header counts")

    def _binary(self) -> Binary:
        """The part that follows, which would reverse it, is skipped like any other text."""
        part, deflated = _BINARY_PART.match(self._line), bytearray()
        if part is None:
            raise ValueError("a binary patch must start with `literal` or `delta`, and a size")
        self._advance()
        while line := self._line.rstrip(b"\r\n"):
            size, data = BINARY_LINE_SIZES.find(line[0]) + 1, b85decode(line[1:])
            if not size or not 0 <= len(data) - size < 4:
                raise ValueError("the binary patch is damaged")
            deflated += data[:size]
            self._advance()
        return Binary(part[1] == b"delta", int(part[2]), bytes(deflated))


def _described(title: bytes, fields: dict[bytes, bytes], strip: int | None) -> FileDiff:
    diff = FileDiff(*diff_names.of_git_diff(title, fields, strip))
    diff.is_copy = b"copy from" in fields
    index = _INDEX.match(fields.get(b"index", b""))
    if index is not None:
        diff.old_id, diff.new_id = index[1].decode(), index[2].decode()
    diff.old_mode = _mode(
        fields.get(b"old mode") or fields.get(b"deleted file mode") or (index and index[3])
    )
    diff.new_mode = _mode(fields.get(b"new mode") or fields.get(b"new file mode"))
    if diff.old_mode and diff.new_mode and (diff.old_mode == LINK) != (diff.new_mode == LINK):
        raise ValueError("a change of mode cannot turn a file into a link, or a link into a file")
    return diff


def _mode(text: bytes | None) -> int | None:
    if text is None:
        return None
    if text == b"160000":
        raise ValueError("a submodule cannot be patched")
    if not re.fullmatch(rb"100[0-7]{3}|120000", text):
        raise ValueError("a mode must be 100644, 100755 or 120000")
    return int(text, 8)
