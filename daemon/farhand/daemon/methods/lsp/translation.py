"""What each side is told of the other's messages.

The server is not trusted. An editor opens, edits and watches whatever a server names, and Neovim
even runs a command for a `term://` URI, so only the host's own files may be named.
"""

from contextlib import suppress
from typing import Any

from farhand.daemon.methods.lsp.uris import Foreign, UriMap, file_path, rewritten
from farhand.protocol import lsp
from farhand.protocol.lsp import Message, member

_WATCHED_FILES = "didChangeWatchedFiles"
_QUOTED_CHARACTERS = 200


def _refusal(uri: object) -> str:
    return f"the server named {str(uri)[:_QUOTED_CHARACTERS]!r}, which is not a file on its host"


class Translator:
    def __init__(self, uris: UriMap) -> None:
        self._uris = uris
        self.has_project = False  # as opposed to single files, by the editor's `initialize`

    def from_editor(self, body: bytes) -> tuple[bytes, str | None]:
        """The framed message for the server, and its method."""
        message = lsp.parse(body)
        method, params = message.get("method"), message.get("params")
        if method == "initialize" and isinstance(params, dict):
            self._adapt_greeting(params)
        uri = member(params, "textDocument", "uri")
        if method == "textDocument/didOpen" and isinstance(uri, str):
            self._uris.opened(uri)
        try:
            return lsp.encode(rewritten(message, self._uris.to_server)), method
        except (RecursionError, UnicodeError) as error:
            raise lsp.Malformed(f"a message that cannot be passed on: {error}") from error

    def _adapt_greeting(self, params: Message) -> None:
        self._uris.escapes = member(params, "clientInfo", "name") != "Neovim"
        # A server exits when it finds no such process on its own machine.
        params["processId"] = None
        root = params.get("rootUri")
        self.has_project = bool(root or params.get("workspaceFolders"))
        params["rootPath"] = (
            file_path(self._uris.to_server(root)) if isinstance(root, str) else None
        )
        # The editor would watch this machine's files. file_changes.py stands in for it.
        if isinstance(workspace := member(params, "capabilities", "workspace"), dict):
            workspace.pop(_WATCHED_FILES, None)

    def from_server(self, body: bytes) -> tuple[bytes, bytes]:
        """Framed messages for the editor, and for the server if a request of its is refused."""
        message = lsp.parse(body)
        try:
            return b"".join(map(lsp.encode, self._for_editor(message))), b""
        except Foreign as foreign:
            why = _refusal(foreign)
        except (RecursionError, UnicodeError) as error:
            raise lsp.Malformed(f"a message that cannot be passed on: {error}") from error
        refusal = lsp.encode(lsp.failure(message.get("id"), why))
        if "method" not in message:
            return refusal, b""
        return lsp.encode(lsp.notice(why, lsp.WARNING)), refusal if "id" in message else b""

    def _for_editor(self, message: Message) -> list[Message]:
        method, params = message.get("method"), message.get("params")
        if method == "window/showDocument" and isinstance(params, dict):
            params.pop("external", None)  # which would start another program on this machine
        if method == "client/registerCapability":
            with suppress(TypeError, KeyError):
                message["params"]["registrations"] = [
                    each
                    for each in message["params"]["registrations"]
                    if member(each, "method") != f"workspace/{_WATCHED_FILES}"
                ]
        if method is None and isinstance(message.get("result"), list):
            return self._without_foreign_items(message)
        return [rewritten(message, self._uris.to_editor)]

    def _without_foreign_items(self, response: Message) -> list[Message]:
        """One reference inside an archive should not cost the user all of the others."""
        kept: list[Any] = []
        notices: list[Message] = []
        for item in response["result"]:
            try:
                kept.append(rewritten(item, self._uris.to_editor, "result"))
            except Foreign as foreign:
                notices = [lsp.notice(f"{_refusal(foreign)}; it was left out", lsp.WARNING)]
        return [*notices, {"id": response.get("id"), "result": kept}]
