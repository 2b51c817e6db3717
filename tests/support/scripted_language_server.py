"""A language server that says what a test tells it to. Its orders and reports are JSON in a string,
so that nothing between the two changes them.

heard   answers with every message so far
say     sends `json`, where an id of "answer" stands for that of this request
print   writes `text` to `stream` as it is, and exits if there is a `status`
"""

import json
import os
import sys


def send(message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    sys.stdout.buffer.flush()


def serve(message, heard):
    method, params, id = message.get("method"), message.get("params"), message.get("id")
    if method == "initialize":
        facts = {"cwd": os.getcwd(), "words": sys.argv[1:], "greeting": os.environ.get("GREETING")}
        send({"id": id, "result": {"capabilities": {"textDocumentSync": 2}, "facts": facts}})
    elif method == "heard":
        send({"id": id, "result": json.dumps(heard)})
    elif method == "say":
        said = json.loads(params["json"])
        send(said | {"id": id} if said.get("id") == "answer" else said)
    elif method == "print":
        print(params["text"], file=getattr(sys, params["stream"]), flush=True)
        if "status" in params:
            sys.exit(params["status"])
    elif method == "shutdown":
        send({"id": id, "result": None})
    elif method == "exit":
        sys.exit()


def main():
    heard = []
    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.partition(b":")[2])))
        serve(message, heard)
        if message.get("method") not in ("heard", "say"):
            heard.append(message)


if __name__ == "__main__":
    main()
