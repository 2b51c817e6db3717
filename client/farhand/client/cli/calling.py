"""Making a command's call, on one host or many, and handing what comes back to its view."""

from __future__ import annotations

import os

from farhand.client.cli import output
from farhand.client.cli.command import JSON, Option, UsageError
from farhand.client.connection import Connection, greeting
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from farhand.client.cli.command import Arguments
    from farhand.client.connection import Fields

HOST = Option("-H --host HOST", "the host; or several, as in web1,web2 or 'web*'")
CWD = Option("-C --cwd DIR", "the directory that relative paths start from")
TIMEOUT = Option("--timeout SECONDS", "give up after this long")
CONNECT_TIMEOUT = Option("--connect-timeout SECONDS", "allow this long for connecting (default 10)")
SUDO = Option("--sudo", "act as root")
ON_HOST = (HOST, CWD, SUDO, TIMEOUT, CONNECT_TIMEOUT, JSON)


def split_target(text: str) -> tuple[str | None, str]:
    """`[HOST:]PATH` as scp reads it: a colon before any slash ends a host, outside brackets."""
    if not text:
        raise UsageError("the path is empty")
    head = text.partition("/")[0]
    bracketed = (head.startswith("[") or "@[" in head) and "]:" in head
    colon = head.index("]:") + 1 if bracketed else head.find(":")
    if colon <= 0 or text.startswith("file://"):
        return None, text
    return text[:colon], text[colon + 1 :] or "."


def chosen_host(arguments: Arguments, named: str | None = None) -> str | None:
    flagged = ",".join(arguments.texts("host")) if arguments.flag("host") else None
    if None not in (flagged, named) and flagged != named:
        raise UsageError(
            f"two hosts are named, {flagged} and {named}; write ./{named}:... for a path"
        )
    return named if flagged is None else flagged


def is_many(host: str | None) -> bool:
    return host is not None and any(mark in host for mark in ",*?")


def _ask(prompt: Fields) -> str | None:
    from farhand.client.cli.asking import ask

    return ask(prompt)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def open_connection(
    arguments: Arguments, *, prompts: bool = True, start: bool = True
) -> Connection:
    settings = {"connect_timeout": arguments.text("connect-timeout")}
    hello = greeting("cli", prompts=prompts and _has_terminal(), settings=settings)
    return Connection(hello, on_prompt=_ask, start=start)


def common_params(arguments: Arguments) -> Fields:
    return {
        "cwd": arguments.text("cwd"),
        "sudo": arguments.flag("sudo"),
        "timeout": arguments.seconds("timeout"),
    }


class View:
    """Shows one host's answer. Subclasses print through `out`, so that it can be labelled."""

    def __init__(self) -> None:
        self.out: Callable[[bytes | str], None] = output.write
        self.err: Callable[[bytes | str], None] = lambda data: output.write(data, output.STDERR)

    def data(self, part: Fields) -> None:
        """A part of the stream."""

    def result(self, result: Fields) -> None:
        """The reply."""

    def status(self, result: Fields) -> int:
        return 0

    def warn(self, message: str) -> None:
        self.err(f"farhand: {output.tamed(message)}\n")


class JsonView(View):
    """Puts a stream back together, and prints it with the result as one JSON object."""

    def __init__(self, plain: View) -> None:
        super().__init__()
        self._plain = plain
        self._bytes: dict[str, bytearray] = {}
        self._rows: dict[str, list[object]] = {}

    def data(self, part: Fields) -> None:
        for key, value in part.items():
            if isinstance(value, bytes):
                self._bytes.setdefault("text" if key == "data" else key, bytearray()).extend(value)
            elif isinstance(value, list):
                self._rows.setdefault(key, []).extend(value)

    def gathered(self) -> Fields:
        texts = {key: value.decode(errors="surrogateescape") for key, value in self._bytes.items()}
        return {**texts, **self._rows}

    def result(self, result: Fields) -> None:
        output.json_line({**result, **self.gathered()})

    def status(self, result: Fields) -> int:
        return self._plain.status(result)


def call(
    arguments: Arguments,
    method: str,
    host: str | None,
    params: Fields,
    make_view: Callable[[], View] = View,
    *,
    input_fd: int | None = None,
) -> int:
    """`host` is the one named with the path, if any. Returns the exit status."""
    host = chosen_host(arguments, host)
    params = common_params(arguments) | params
    connection = open_connection(arguments)
    if is_many(host):
        from farhand.client.cli.many import call_each

        return call_each(connection, str(host), method, params, make_view, arguments.flag("json"))
    view = JsonView(make_view()) if arguments.flag("json") else make_view()
    params["to_host" if method == "copy" else "host"] = host
    try:
        result = connection.call(method, params, view.data, input_fd)
    except FarhandError as error:
        if isinstance(view, JsonView):
            error.details |= view.gathered()
        raise
    view.result(result)
    return view.status(result)


def show(
    arguments: Arguments, method: str, params: Fields, text: Callable[[Fields], str]
) -> Fields:
    """Call a method of the daemon's own, and print its result."""
    result = open_connection(arguments).call(method, params)
    if arguments.flag("json"):
        output.json_line(result)
    else:
        output.write(text(result))
    return result
