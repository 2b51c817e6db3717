"""The two names of a host's file: `file:///PATH` there, and `farhand://HOST/PATH` in the editor."""

import posixpath
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

_SCHEME = "farhand://"
_FILE_URI = re.compile(r"file:(?://[^/]*)?(/.*)", re.I | re.S)
_LINK = re.compile(r"/|[a-z][a-z0-9+.-]*:(?!:)", re.I)  # `target` can also name what is built
_BARE_URI = re.compile(r"(?:file:/|[a-z][a-z0-9+.-]*://).*", re.I)
_WEB_URI = re.compile(r"https?://", re.I)

# Fields are chosen by name and never by what they hold, since a document may hold a URI too.
_LOCATION_FIELDS = ("uri", "targetUri", "oldUri", "newUri", "scopeUri", "baseUri", "rootUri")
# Links that a person clicks, and the fields of a server's own extensions, may lead to the web.
_LINK_FIELD = re.compile(r"target|href|uris|.*(?:Uri|URI)s?")
_KEYED_BY_URI = ("changes", "relatedDocuments")
_UNNAMED_VALUES = ("arguments", "result", "params", "document")  # a string here may be a URI
_OPAQUE = "data"  # an editor only hands it back
# Code is matched so that it is passed over: it may be quoted from a document.
_CODE_OR_LINK = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`?|(?<=\]\()(file:/[^\s()#]*)", re.I | re.S)


class Foreign(Exception):
    """The server named something that is not a file on its host."""


def _decoded(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _encoded(path: str) -> str:
    return quote(path, errors="surrogateescape")


def _normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _unescaped_authority(authority: str) -> str:
    """VS Code loses case, so its extension spells a capital as `!a`, and an odd byte as `=XX`."""
    capitalized = re.sub(r"!([a-z])", lambda found: found[1].upper(), authority)
    return _decoded(re.sub(r"=(?=[0-9a-f]{2})", "%", capitalized))


def _moved(path: str, source: str, target: str) -> str | None:
    """`path` beneath `target` instead of `source`, or None if it is not beneath `source`."""
    source = source.rstrip("/")
    if path != source and not path.startswith(source + "/"):
        return None
    return target.rstrip("/") + path[len(source) :] or "/"


def file_uri(path: str) -> str:
    return f"file://{_encoded(path)}"


def file_path(uri: str) -> str | None:
    """The path of a `file:` URI, with no `..` left in it."""
    found = _FILE_URI.fullmatch(uri)
    return _normal(_decoded(found[1])) if found else None


class UriMap:
    """`root` is the server's directory as it was named, and `real_root` has its links resolved.

    With `local_root`, the editor works on a copy or a mount of `root` on this machine.
    """

    def __init__(
        self, host: str, *, home: str, root: str, real_root: str, local_root: str | None
    ) -> None:
        # Neovim takes any URI but a file's for a buffer's name, letter for letter.
        self.escapes = True
        self._authority = re.sub(r"\Assh://(.*:\d+[^:]*)\Z", r"\1", host)
        self._host_names = host, self._authority
        self._home, self.root, self._real_root = home, _normal(root), real_root
        self._local_root = local_root and _normal(local_root)
        self._opened: dict[str, str] = {}  # the editor's own URI for each path that it has open

    def to_server(self, uri: str) -> str:
        path = self._host_path(uri)
        return uri if path is None else file_uri(path)

    def _host_path(self, uri: str) -> str | None:
        if uri.startswith(f"file://{_SCHEME}"):  # Neovim's URI for a root that is a URL
            name = _decoded(uri.removeprefix("file://"))
        elif (local := file_path(uri)) is not None:
            return _moved(local, self._local_root, self.root) if self._local_root else None
        else:
            name = _decoded(uri) if self.escapes else uri
        authority = name.removeprefix(_SCHEME).partition("/")[0]
        if _unescaped_authority(authority) in self._host_names and name.startswith(_SCHEME):
            self._authority = authority  # the editor is answered in its own spelling
        if (path := _moved(name, _SCHEME + self._authority, "/")) is None:
            return None
        return _moved(path, "/~", self._home) or path

    def opened(self, uri: str) -> None:
        """An editor knows a document only by the very URI that it gave it."""
        on_server = self.to_server(uri)
        self._opened[file_path(on_server) or on_server] = uri

    def to_editor(self, uri: str) -> str:
        """Raises Foreign for all but the host's files, and what the editor itself has opened."""
        path = file_path(uri)
        if known := self._opened.get(path or uri):
            return known
        if path is None or "\0" in path:
            raise Foreign(uri)
        if _moved(path, self.root, "/") is None:
            path = _moved(path, self._real_root, self.root) or path
        if known := self._opened.get(path):
            return known
        if self._local_root and (local := _moved(path, self.root, self._local_root)):
            return file_uri(local)
        if not self.escapes:
            return _SCHEME + self._authority + path
        return _SCHEME + quote(self._authority, safe="@:+[]") + _encoded(path)


def rewritten(value: Any, convert: Callable[[str], str], field: str = "") -> Any:
    """A copy of the JSON `value`, found under the name `field`, with each URI converted."""
    if isinstance(value, str):
        return convert(value) if _is_uri(value, field) else value
    if isinstance(value, list):
        return [rewritten(item, convert, field) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "markdown" and isinstance(value.get("value"), str):
        return {"kind": "markdown", "value": _with_links_converted(value["value"], convert)}
    if field in _KEYED_BY_URI:
        return {convert(uri): rewritten(item, convert) for uri, item in value.items()}
    return {
        name: item if name == _OPAQUE else rewritten(item, convert, name)
        for name, item in value.items()
    }


def _with_links_converted(markdown: str, convert: Callable[[str], str]) -> str:
    def converted(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        return re.sub(r"[\s()]", lambda unsafe: quote(unsafe[0]), convert(found[1]))

    return _CODE_OR_LINK.sub(converted, markdown)


def _is_uri(text: str, field: str) -> bool:
    if field in _LOCATION_FIELDS:
        return text != ""
    if _LINK_FIELD.fullmatch(field):
        return not _WEB_URI.match(text) and _LINK.match(text) is not None
    if field in _UNNAMED_VALUES:
        return not _WEB_URI.match(text) and _BARE_URI.fullmatch(text) is not None
    return False
