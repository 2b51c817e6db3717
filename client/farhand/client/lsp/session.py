"""One session with an editor, across the lives of several servers. There is no I/O here.

This state is kept beside the editor, and not in the daemon, so that it outlives the daemon too.
"""

import itertools
from contextlib import suppress
from dataclasses import dataclass

from farhand.client.lsp.documents import Document
from farhand.protocol import lsp
from farhand.protocol.lsp import Message, member

_SETTINGS = ("initialized", "workspace/didChangeConfiguration", "$/setTrace")
_FOLDERS = "workspace/didChangeWorkspaceFolders"
_GREETING_ID = "farhand-initialize"
_MAX_REMEMBERED = 10_000  # of each kind of thing that a server can make us keep
# A message of the wrong shape is still passed on, and the other side says what is wrong with it.
_MISSHAPEN = (KeyError, TypeError, AttributeError, IndexError, UnicodeError)


@dataclass
class _Request:
    message: Message
    edits: int  # how many changes to documents came before it
    sent: bool


class Session:
    """Its owner drains `to_editor` and `to_server`, and says when servers start and end."""

    def __init__(self) -> None:
        self.to_editor, self.to_server = bytearray(), bytearray()
        self.greeted = False  # whether any server has answered `initialize`
        self.live = True  # whether the server knows all that the editor has said
        self.closing = False  # whether the editor has said `shutdown` or `exit`
        self.exited = False
        self._outage: str | None = None  # why no server can be had
        self._greeting: Message = {}
        self._settings: dict[str, Message] = {}
        self._folder_changes: list[Message] = []
        self._documents: dict[str, Document] = {}
        self._encoding = "utf-16"
        self._edits = 0
        self._requests: dict[object, _Request] = {}
        # Each server numbers its requests from the start, so the editor is given other numbers.
        self._numbers = itertools.count(1)
        self._server_ids: dict[object, object] = {}
        self._registrations: dict[str, str] = {}
        self._progress: set[object] = set()

    @property
    def has_begun(self) -> bool:
        return bool(self._greeting)

    def from_editor(self, body: bytes) -> None:
        message = lsp.parse(body)
        if "method" not in message:
            if message.get("id") in self._server_ids:
                self.to_server += lsp.encode(message | {"id": self._server_ids.pop(message["id"])})
            return
        with suppress(*_MISSHAPEN):
            self._remember(message)
        if "id" in message:
            self._requests[message["id"]] = _Request(message, self._edits, sent=self.live)
        if self.live:
            self.to_server += lsp.frame(body)
        elif self._outage or self.closing:
            self._fail_requests(self._outage or "the language server is stopping")

    def _remember(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        if method == "initialize":
            self._greeting = message
        elif method in _SETTINGS:
            self._settings[method] = message
        elif method == _FOLDERS:
            self._folder_changes.append(message)
        elif method in ("shutdown", "exit"):
            self.closing, self.exited = True, method == "exit"
        elif method == "textDocument/didOpen":
            self._documents[params["textDocument"]["uri"]] = Document(params["textDocument"])
        elif method == "textDocument/didChange":
            self._edits += 1
            self._documents[params["textDocument"]["uri"]].change(params, self._encoding)
        elif method == "textDocument/didClose":
            self._edits += 1
            del self._documents[params["textDocument"]["uri"]]

    def from_server(self, body: bytes) -> None:
        message = lsp.parse(body)
        if "method" in message:
            with suppress(*_MISSHAPEN):
                self._note_leftovers(message["method"], message["params"])
            asks = "id" in message
            self.to_editor += self._renumbered(message) if asks else lsp.frame(body)
        elif not self.live and message.get("id") == _GREETING_ID:
            self._resume(message)
        elif request := self._requests.pop(message.get("id"), None):
            if request.message is self._greeting and "result" in message:
                self.greeted, self._encoding = True, _position_encoding(message["result"])
            self.to_editor += lsp.frame(body)

    def _renumbered(self, request: Message) -> bytes:
        number = next(self._numbers)
        self._server_ids[number] = request["id"]
        self._server_ids.pop(number - _MAX_REMEMBERED, None)
        return lsp.encode(request | {"id": number})

    def _note_leftovers(self, method: str, params: Message) -> None:
        """Keep track of what the editor would go on showing or using after the server's end."""
        if method == "client/registerCapability" and len(self._registrations) < _MAX_REMEMBERED:
            self._registrations |= {each["id"]: each["method"] for each in params["registrations"]}
        elif method == "client/unregisterCapability":
            for each in params["unregisterations"]:  # the protocol's own spelling
                self._registrations.pop(each["id"], None)
        elif method == "$/progress" and params["value"]["kind"] == "end":
            self._progress.discard(params["token"])
        elif method == "$/progress" and len(self._progress) < _MAX_REMEMBERED:
            self._progress.add(params["token"])

    def tell(self, text: str, level: int) -> None:
        self.to_editor += lsp.encode(lsp.notice(text, level))

    def _fail_requests(self, why: str) -> None:
        for request_id, request in self._requests.items():
            stops = request.message["method"] == "shutdown"
            answer = {"id": request_id, "result": None} if stops else lsp.failure(request_id, why)
            self.to_editor += lsp.encode(answer)
        self._requests.clear()

    def fail(self, why: str) -> None:
        """There will be no other server."""
        self.tell(why, lsp.ERROR)
        # Neovim would bury the message under a stack trace, and it notices the exit by itself.
        if member(self._greeting, "params", "clientInfo", "name") == "Neovim":
            self._requests.pop(self._greeting.get("id"), None)
        self._fail_requests(why)

    def lose_server(self, why: str) -> None:
        """Requests wait for the first attempt at a new server. After that they fail at once."""
        if self.live:
            self.tell(f"{why}; starting the language server again", lsp.WARNING)
        else:
            self._outage = why
        if self._outage or self.closing:
            self._fail_requests(why)
        self.live = False
        self.to_server.clear()
        self._server_ids.clear()
        self._clear_leftovers()

    def _clear_leftovers(self) -> None:
        for token in self._progress:
            ending = {"token": token, "value": {"kind": "end"}}
            self.to_editor += lsp.encode({"method": "$/progress", "params": ending})
        if rows := [{"id": name, "method": method} for name, method in self._registrations.items()]:
            request = {
                "method": "client/unregisterCapability",
                "params": {"unregisterations": rows},
            }
            self.to_editor += lsp.encode(request | {"id": next(self._numbers)})
        self._progress.clear()
        self._registrations.clear()

    def start_server(self) -> None:
        """Call before each attempt but the first."""
        self.to_server += lsp.encode(self._greeting | {"id": _GREETING_ID})

    def _resume(self, answer: Message) -> None:
        if "result" not in answer:
            raise lsp.Malformed(
                f"an error in answer to initialize: {member(answer, 'error', 'message')}"
            )
        self.live, self._outage = True, None
        for message in (*self._settings.values(), *self._folder_changes):
            self.to_server += lsp.encode(message)
        for document in self._documents.values():
            params = {"textDocument": document.item()}
            self.to_server += lsp.encode({"method": "textDocument/didOpen", "params": params})
        for request_id, request in list(self._requests.items()):
            if refusal := self._why_not_again(request_id, request):
                del self._requests[request_id]
                self.to_editor += lsp.encode(refusal)
            else:
                request.sent = True
                self.to_server += lsp.encode(request.message)
        self.tell("the language server is back", lsp.INFO)

    def _why_not_again(self, request_id: object, request: _Request) -> Message | None:
        if request.sent and request.message["method"] == "workspace/executeCommand":
            return lsp.failure(request_id, "the link was lost; the command may or may not have run")
        if request.edits != self._edits:  # its positions are those of an earlier text
            return lsp.failure(request_id, "the text has changed since", lsp.CONTENT_MODIFIED)
        return None


def _position_encoding(result: object) -> str:
    # The second is clangd's, from before the protocol had the first.
    named = member(result, "capabilities", "positionEncoding") or member(result, "offsetEncoding")
    return named if isinstance(named, str) else "utf-16"
