"""farhand open: any editor, on a private copy that is uploaded whenever it is saved."""

import os
import shlex
import signal
import subprocess
import time
from contextlib import suppress

from farhand.client.cli import output
from farhand.client.cli.calling import (
    ON_HOST,
    chosen_host,
    common_params,
    is_many,
    open_connection,
    split_target,
)
from farhand.client.cli.command import JSON, Arguments, Command, UsageError
from farhand.client.cli.private_copy import PrivateCopy
from farhand.client.connection import Connection
from farhand.protocol.errors import FarhandError

# A save is uploaded once it has stood this long, since an editor may write in several steps.
_POLL_SECONDS = 0.15
_RETRY_SECONDS = 3
_PASSING_TROUBLE = ("unreachable", "timeout", "outcome_unknown", "fenced", "busy", "cancelled")
_HASTY_SECONDS = 2


def _start_editor(copy: PrivateCopy) -> subprocess.Popen[bytes]:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # The variable is shell code, by convention. The file's name is not.
    return subprocess.Popen(["/bin/sh", "-c", f'trap : INT QUIT; {editor} "$@"', "sh", copy.file])


def _upload_saves(
    copy: PrivateCopy, connection: Connection, editor: subprocess.Popen[bytes]
) -> None:
    """Until the editor ends."""
    previous = handled = copy.fetched_stamp
    retry_at, told = None, None
    while editor.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            editor.wait(_POLL_SECONDS)
            return
        stamp, before = copy.stamp(), previous
        previous = stamp
        due = stamp != handled or (retry_at is not None and time.monotonic() > retry_at)
        if stamp is None or stamp != before or not due:
            continue
        handled, retry_at = stamp, None
        try:
            copy.upload(connection)
            told = None
        except FarhandError as error:
            if error.code in _PASSING_TROUBLE:
                retry_at = time.monotonic() + _RETRY_SECONDS
            if told != stamp:
                told = stamp
                output.complain(f"not uploaded: {_reason(copy, error)}; {_whereabouts(copy)}")


def _reason(copy: PrivateCopy, error: FarhandError) -> str:
    return f"someone else has changed {copy.target}" if error.code == "stale" else error.message


def _whereabouts(copy: PrivateCopy) -> str:
    return f"your text is kept in {copy.file}"


def _advice(copy: PrivateCopy) -> str:
    target, file = shlex.quote(copy.target), shlex.quote(str(copy.file))
    sudo = "--sudo " * copy.sudo
    return (
        f"{_whereabouts(copy)}\n"
        f"  to compare:   farhand read {sudo}{target} | diff - {file}\n"
        f"  to overwrite: farhand write {sudo}{target} < {file}"
    )


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _run_editor(copy: PrivateCopy, unprompted: Connection) -> int:
    """The editor has the terminal, so its keys and Ctrl-C are not ours to take."""
    # A handler, because the editor would inherit SIG_IGN.
    keys = {key: signal.signal(key, lambda *_: None) for key in (signal.SIGINT, signal.SIGQUIT)}
    editor = _start_editor(copy)
    _upload_saves(copy, unprompted, editor)
    for key, handler in keys.items():
        signal.signal(key, handler)
    return editor.returncode


def _edit(copy: PrivateCopy, connection: Connection, unprompted: Connection) -> int:
    started = time.monotonic()
    status = _run_editor(copy, unprompted)
    hasty = time.monotonic() - started < _HASTY_SECONDS
    copy.upload(connection)
    if status:
        output.complain(f"the editor ended with status {status}; set VISUAL to choose another")
    elif hasty and not copy.uploads:
        output.complain("nothing changed. An editor with its own window must wait: code --wait")
    if copy.uploads:
        output.line(f"saved {output.name(copy.target)}")
    return 1 if status else 0


def _open_connections(arguments: Arguments) -> tuple[Connection, Connection]:
    """One that may prompt and one that may not. By their name, they share a sudo password."""
    unnamed = "FARHAND_CLIENT" not in os.environ
    os.environ.setdefault("FARHAND_CLIENT", f"open-{os.urandom(8).hex()}")
    connections = open_connection(arguments), open_connection(arguments, prompts=False)
    if unnamed:
        del os.environ["FARHAND_CLIENT"]  # what the editor runs must not share it
    return connections


def _run(arguments: Arguments) -> int:
    named, path = split_target(*arguments.positional("PATH"))
    host = chosen_host(arguments, named)
    if is_many(host):
        raise UsageError("a file is opened on one host")
    connection, unprompted = _open_connections(arguments)
    copy = PrivateCopy(connection, common_params(arguments) | {"host": host, "path": path})
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, _interrupt)
    try:
        status = _edit(copy, connection, unprompted)
    except FarhandError as error:
        error.message = f"not uploaded: {_reason(copy, error)}\n{_advice(copy)}"
        raise
    except BaseException:
        output.complain(_advice(copy))
        raise
    if not copy.discard():
        output.complain(f"the editor left other files in {copy.file.parent}")
    return status


OPEN = Command(
    _run,
    usage="[OPTIONS] [HOST:]PATH",
    summary="Edit a file in $VISUAL or $EDITOR",
    details="The editor gets a private copy, and every save is uploaded, unless someone else has "
    "changed the file. If an upload fails, the copy is kept and you are told where.",
    options=[option for option in ON_HOST if option is not JSON],
    examples=(
        "farhand open --sudo web1:/etc/nginx/nginx.conf",
        "VISUAL='code --wait' farhand open web1:app/config.py",
    ),
)
