"""The typed methods that the blocking and the async client share, written once."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import wraps
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NotRequired,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from farhand.client.connection import greeting
from farhand.protocol import results

if TYPE_CHECKING:
    from farhand.client.asynchronous import AsyncClient
    from farhand.client.blocking import Client

P = ParamSpec("P")
R = TypeVar("R")
Path = str | os.PathLike[str]
NESTED_CALL = "replies wait while `on_data` runs, so make its calls through another client"


class Where(TypedDict, total=False):
    """What every tool takes."""

    host: str
    cwd: Path
    timeout: float
    sudo: bool


class Edit(TypedDict):
    old_text: str | bytes
    new_text: str | bytes
    replace_all: NotRequired[bool]


def plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Request(Generic[R]):
    """Parameters, and for the type checker the result that they lead to."""

    def __init__(self, where: Where, **params: object) -> None:
        self.params = {name: plain(value) for name, value in {**where, **params}.items()}


class _Tool(Generic[P, R]):
    """A method that returns `R` on a Client, and an awaitable of it on an AsyncClient."""

    def __init__(self, build: Callable[P, _Request[R]]) -> None:
        self._build = build

    @overload
    def __get__(self, client: "Client", owner: object) -> Callable[P, R]: ...

    @overload
    def __get__(self, client: "AsyncClient", owner: object) -> Callable[P, Awaitable[R]]: ...

    def __get__(self, client: Any, owner: object) -> Any:
        @wraps(self._build)
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client.call(self._build.__name__, **self._build(*args, **kwargs).params)

        return method


@_Tool
def bash(
    command: str,
    *,
    stdin: str | bytes = b"",
    env: Mapping[str, str] | None = None,
    **where: Unpack[Where],
) -> _Request[results.BashResult]:
    """Run a command. A non-zero exit is a result, not an error."""
    return _Request(where, command=command, stdin=stdin, env=env and dict(env))


@_Tool
def read(
    path: Path, *, offset: int = 1, limit: int | None = None, **where: Unpack[Where]
) -> _Request[results.ReadResult]:
    """A page of text, or an image. `read_bytes` gives a whole file exactly."""
    return _Request(where, path=path, offset=offset, limit=limit)


@_Tool
def write(
    path: Path,
    content: str | bytes,
    *,
    if_version: str | None = None,
    in_place: bool = False,
    **where: Unpack[Where],
) -> _Request[results.WriteResult]:
    """Create or replace a file."""
    return _Request(where, path=path, content=content, if_version=if_version, in_place=in_place)


@_Tool
def edit(
    path: Path,
    edits: Sequence[Edit],
    *,
    if_version: str | None = None,
    in_place: bool = False,
    **where: Unpack[Where],
) -> _Request[results.EditResult]:
    """Replace texts, all or none."""
    return _Request(where, path=path, edits=list(edits), if_version=if_version, in_place=in_place)


@_Tool
def find(
    pattern: str, path: Path = ".", *, limit: int | None = None, **where: Unpack[Where]
) -> _Request[results.FindResult]:
    """Paths that match a glob."""
    return _Request(where, pattern=pattern, path=path, limit=limit)


@_Tool
def grep(
    pattern: str,
    path: Path = ".",
    *,
    glob: str | None = None,
    ignore_case: bool = False,
    literal: bool = False,
    context: int = 0,
    limit: int | None = None,
    **where: Unpack[Where],
) -> _Request[results.GrepResult]:
    """Lines that match a regular expression."""
    flags = {"ignore_case": ignore_case, "literal": literal, "context": context}
    return _Request(where, pattern=pattern, path=path, glob=glob, limit=limit, **flags)


@_Tool
def ls(
    path: Path = ".", *, limit: int | None = None, **where: Unpack[Where]
) -> _Request[results.LsResult]:
    """A directory's entries."""
    return _Request(where, path=path, limit=limit)


@_Tool
def stat(path: Path, **where: Unpack[Where]) -> _Request[results.StatResult]:
    """A path's type, size, mode and version."""
    return _Request(where, path=path)


@_Tool
def mkdir(path: Path, **where: Unpack[Where]) -> _Request[results.PathResult]:
    """Create a directory and its parents."""
    return _Request(where, path=path)


@_Tool
def remove(
    path: Path, *, recursive: bool = False, **where: Unpack[Where]
) -> _Request[results.PathResult]:
    """Remove a file, a link or a directory."""
    return _Request(where, path=path, recursive=recursive)


@_Tool
def rename(
    path: Path, to: Path, *, overwrite: bool = False, **where: Unpack[Where]
) -> _Request[results.PathResult]:
    """Move within one filesystem."""
    return _Request(where, path=path, to=to, overwrite=overwrite)


@_Tool
def copy(
    path: Path,
    to: Path,
    *,
    to_host: str | None = None,
    recursive: bool = False,
    **where: Unpack[Where],
) -> _Request[results.CopyResult]:
    """Copy from `host` to `to_host`, at any size."""
    return _Request(where, path=path, to=to, to_host=to_host, recursive=recursive)


class Tools:
    bash, read, write, edit, find, grep, ls = bash, read, write, edit, find, grep, ls
    stat, mkdir, remove, rename, copy = stat, mkdir, remove, rename, copy


def library_greeting(
    host: str | None, cwd: Path | None, name: str | None, hello: Mapping[str, object]
) -> dict[str, Any]:
    # With a name, what the client has read is still checked after a reconnect.
    client = name or os.environ.get("FARHAND_CLIENT") or f"library-{os.urandom(6).hex()}"
    return greeting("library", client=client, settings={"host": host, "cwd": plain(cwd)}) | dict(
        hello
    )


def whole_file(path: Path, where: Where) -> dict[str, Any]:
    """The parameters of a `read` that streams all of a file."""
    return _Request[None](where, path=path, stream=True).params
