"""The relay itself, in a process of its own so that it shares no GIL with a benchmark.

Each direction has a thread that reads and stamps chunks, and one that delivers them when due.
Orders come as lines on stdin, and each is answered with the count of bytes delivered.
"""

import queue
import socket
import sys
import threading
import time
from contextlib import suppress

CHUNK_BYTES = 256 * 1024
# Enough for 1 GiB/s at 60 ms, yet a receiver that stops reading does stop the sender.
MAX_HELD_BYTES = 64 * 1024 * 1024
SLICE_SECONDS = 0.004  # how long one connection has a narrow line to itself


def spawn(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def shut(connection, how=socket.SHUT_RDWR):
    with suppress(OSError):
        connection.shutdown(how)


def receive(connection):
    try:
        return connection.recv(CHUNK_BYTES)
    except OSError:
        return b""


class Line:
    """One direction of the link, whose width all connections share."""

    def __init__(self):
        self.bytes_per_second = 0  # no limit
        self.free_at = 0
        self.lock = threading.Lock()

    def slices(self, data, due):
        """Give each piece of `data` at the time when it would have arrived."""
        while data:
            with self.lock:
                rate = self.bytes_per_second
                size = max(int(rate * SLICE_SECONDS), 256) if rate else len(data)
                piece, data = data[:size], data[size:]
                arrival = max(due, self.free_at)
                if rate:
                    arrival = self.free_at = arrival + len(piece) / rate
            sleep_until(arrival)
            yield piece


def sleep_until(moment):
    if (remaining := moment - time.monotonic()) > 0:
        time.sleep(remaining)


class Direction:
    def __init__(self, relay, line, source, sink):
        self.relay, self.line, self.source, self.sink = relay, line, source, sink
        self.dropping = False
        self.broken = False
        self.chunks = queue.SimpleQueue()
        self.held = 0
        self.room = threading.Condition()

    def run(self):
        delivery = spawn(self.deliver)
        while not self.broken and (data := receive(self.source)):
            self.chunks.put((time.monotonic() + self.relay.delay, data))
            with self.room:
                self.held += len(data)
                self.room.wait_for(lambda: self.held < MAX_HELD_BYTES)
        self.chunks.put((time.monotonic() + self.relay.delay, b""))
        delivery.join()

    def deliver(self):
        while True:
            due, data = self.chunks.get()
            sleep_until(due)
            if not data:
                break
            for piece in self.line.slices(data, due):
                if self.dropping or self.broken:
                    break
                self.send(piece)
            with self.room:
                self.held -= len(data)
                self.room.notify()
        if not self.dropping:
            shut(self.sink, socket.SHUT_WR)

    def send(self, data):
        allowed, last = self.relay.admit(len(data))
        try:
            self.sink.sendall(data[:allowed])
        except OSError:
            self.broken = True
        if last:
            self.relay.cut()


class Link:
    def __init__(self, relay, client):
        self.client, self.server = client, socket.socket()
        self.requests = Direction(relay, relay.up, self.client, self.server)
        self.replies = Direction(relay, relay.down, self.server, self.client)

    def run(self, port):
        with self.client, self.server:
            if self.requests.dropping:
                self.requests.run()
            elif self.server.connect_ex(("127.0.0.1", port)) == 0:
                self.carry()

    def carry(self):
        for connection in self.client, self.server:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = spawn(self.replies.run)
        self.requests.run()
        replies.join()

    def silence(self):
        self.requests.dropping = self.replies.dropping = True

    def cut(self):
        self.requests.broken = self.replies.broken = True
        shut(self.client)
        shut(self.server)


class Relay:
    def __init__(self, port, target_port, delay):
        self.port, self.target_port, self.delay = port, target_port, delay
        self.lock = threading.Lock()
        self.up, self.down = Line(), Line()
        self.links = set()
        self.listener = None
        self.silent = False
        self.delivered = 0
        self.cut_at = None

    def accept(self, listener):
        with listener, suppress(OSError):
            while True:
                link = Link(self, listener.accept()[0])
                with self.lock:
                    self.links.add(link)
                    if self.silent:
                        link.silence()
                spawn(self.serve, link)

    def serve(self, link):
        link.run(self.target_port)
        with self.lock:
            self.links.remove(link)

    def admit(self, size):
        """How much of a chunk may pass, and whether to cut after it."""
        with self.lock:
            if self.cut_at is None:
                self.delivered += size
                return size, False
            size = min(size, self.cut_at - self.delivered)
            self.delivered += size
            return size, size > 0 and self.delivered == self.cut_at

    def count(self):
        """Nothing to do: every order is answered with the count."""

    def cut(self):
        with self.lock:
            if self.cut_at == self.delivered:
                self.cut_at = None
            for link in self.links:
                link.cut()

    def cut_after(self, count):
        with self.lock:
            self.cut_at = self.delivered + int(count)
        if int(count) == 0:
            self.cut()

    def narrow(self, bits_per_second):
        self.up.bytes_per_second = self.down.bytes_per_second = float(bits_per_second) / 8

    def stall(self, seconds):
        for line in self.up, self.down:
            with line.lock:
                line.free_at = time.monotonic() + float(seconds)

    def refuse(self):
        if self.listener:
            shut(self.listener)
            self.listener = None

    def listen(self):
        if not self.listener:
            self.listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
            spawn(self.accept, self.listener)

    def silence(self):
        with self.lock:
            self.silent = True
            for link in self.links:
                link.silence()
        self.listen()

    def drop_replies(self):
        with self.lock:
            for link in self.links:
                link.replies.dropping = True

    def restore(self):
        with self.lock:
            self.silent, self.cut_at = False, None
        self.listen()


def main(port, target_port, delay):
    relay = Relay(int(port), int(target_port), float(delay))
    for line in sys.stdin:
        order, *arguments = line.split()
        getattr(relay, order)(*arguments)
        print(relay.delivered, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
