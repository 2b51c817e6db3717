"""An editor for `farhand lsp`, written from the Language Server Protocol alone."""

import itertools
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

SCRIPTED_SERVER = [sys.executable, str(Path(__file__).with_name("scripted_language_server.py"))]


def position(line, character):
    return {"line": line, "character": character}


def at(uri, line, character, **more):
    return {"textDocument": {"uri": uri}, "position": position(line, character), **more}


class Editor:
    """Talks to `process` on its stdin and stdout. `seen` has every message that has been read."""

    def __init__(self, process):
        self.process, self.seen = process, []
        self._ids = itertools.count(1)
        self._arrivals = queue.SimpleQueue()
        self._unclaimed = []
        threading.Thread(target=self._read, daemon=True).start()

    @classmethod
    def start(cls, sandbox, place, *command, options=()):
        return cls(sandbox.popen("lsp", place, *options, "--", *command, stdin=subprocess.PIPE))

    def _read(self):
        stream = self.process.stdout
        try:
            while header := stream.readline():
                while stream.readline().strip():
                    pass
                self._arrivals.put(json.loads(stream.read(int(header.partition(b":")[2]))))
        except ValueError:  # the sandbox has closed the pipe
            pass
        self._arrivals.put(None)

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def notify(self, method, params=None):
        self.send(method=method, params=params or {})

    def ask(self, method, params=None):
        self.send(id=(id := next(self._ids)), method=method, params=params or {})
        return id

    def wait(self, is_wanted, seconds=60):
        """The first message that no earlier wait has returned, and that `is_wanted`."""
        while not (found := [message for message in self._unclaimed if is_wanted(message)]):
            message = self._arrivals.get(timeout=seconds)
            assert message is not None, f"it has ended: {self.process.stderr.read()} {self.seen}"
            self.seen.append(message)
            self._unclaimed.append(message)
        self._unclaimed.remove(found[0])
        return found[0]

    def answer_to(self, id):
        return self.wait(lambda message: message.get("id") == id and "method" not in message)

    def request(self, method, params=None):
        answer = self.answer_to(self.ask(method, params))
        assert "error" not in answer, answer
        return answer["result"]

    def next_of(self, method):
        return self.wait(lambda message: message.get("method") == method)

    def notice(self, text):
        shown = "window/showMessage"
        self.wait(lambda m: m.get("method") == shown and text in m["params"]["message"])

    def initialize(self, root, **more):
        params = {"processId": 2**22 + 1, "rootUri": root, "capabilities": {}} | more
        result = self.request("initialize", params)
        self.notify("initialized")
        return result

    def open(self, uri, text, language="python"):
        item = {"uri": uri, "languageId": language, "version": 1, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": item})

    def change(self, uri, version, start, end, text):
        change = {"range": {"start": position(*start), "end": position(*end)}, "text": text}
        document = {"uri": uri, "version": version}
        self.notify(
            "textDocument/didChange", {"textDocument": document, "contentChanges": [change]}
        )

    def stop(self):
        """Returns the exit status."""
        self.send(id=(id := next(self._ids)), method="shutdown")
        self.answer_to(id)
        self.send(method="exit")
        return self.process.wait(30)
