"""The editor's open documents, followed so that a new server can be told of them."""

import re

from farhand.protocol.lsp import Message

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
# For each way of counting columns, the codec, its bytes to a unit, and its way with surrogates.
_UNITS = {
    "utf-8": ("utf-8", 1, "surrogateescape"),
    "utf-16": ("utf-16-le", 2, "surrogatepass"),
    "utf-32": ("utf-32-le", 4, "surrogatepass"),
}


class Document:
    """`item` is the protocol's TextDocumentItem."""

    def __init__(self, item: Message) -> None:
        self._item = item | {"text": ""}
        self._lines: list[str] = _LINE.findall(item["text"])

    def item(self) -> Message:
        return self._item | {"text": "".join(self._lines)}

    def change(self, params: Message, encoding: str) -> None:
        """`params` are those of `textDocument/didChange`."""
        self._item["version"] = params["textDocument"].get("version")
        for change in params["contentChanges"]:
            if change.get("range"):
                self._replace(change["range"], change["text"], encoding)
            else:
                self._lines = _LINE.findall(change["text"])

    def _replace(self, span: Message, text: str, encoding: str) -> None:
        first, last = span["start"]["line"], span["end"]["line"]
        head = self._split(span["start"], encoding)[0]
        tail = self._split(span["end"], encoding)[1]
        # The neighbours are split anew too, since a line may now lack its end, or share a CR LF.
        start = max(min(first, len(self._lines)) - 1, 0)
        before, after = self._lines[start:first], self._lines[last + 1 : last + 2]
        self._lines[start : last + 2] = _LINE.findall("".join([*before, head, text, tail, *after]))

    def _split(self, position: Message, encoding: str) -> tuple[str, str]:
        """A position's line, before and after it. A column past its end stands for the end."""
        line = self._lines[position["line"]] if position["line"] < len(self._lines) else ""
        codec, width, errors = _UNITS.get(encoding, _UNITS["utf-16"])
        units = line.rstrip("\r\n").encode(codec, errors)[: position["character"] * width]
        column = len(units.decode(codec, errors))
        return line[:column], line[column:]
