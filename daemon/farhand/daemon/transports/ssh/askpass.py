"""The program that ssh runs to ask a question: it has the daemon put it to a client."""

import os
import socket
import sys

from farhand.protocol import codec


def main() -> int:
    token, _, socket_path = os.environ["FARHAND_ASKPASS"].partition(" ")
    style = os.environ.get("SSH_ASKPASS_PROMPT", "")
    question = {"token": token, "text": " ".join(sys.argv[1:]), "style": style}
    decoder = codec.Decoder()
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect(socket_path)
        daemon.sendall(codec.encode(codec.REQUEST, 1, "askpass", [question]))
        while data := daemon.recv(1 << 16):
            for _, _, error, result in decoder.feed(data):
                if error or result["text"] is None:
                    return 1
                sys.stdout.buffer.write(os.fsencode(result["text"]) + b"\n")
                return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
