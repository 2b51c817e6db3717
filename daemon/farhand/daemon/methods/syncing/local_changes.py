"""Learning which names have changed in a directory on this machine."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import trio

from farhand.daemon.pipes import Wakeup

_QUIET_MS = 15  # events are passed on after this long without another,
_GATHER_MS = 300  # or after this long in any case
_IDLE_MS = 100  # the first report, even an empty one, shows that the watch has begun
_MAX_NAMES = 1000  # more count as a change to everything


class Changes:
    """What has changed since the last `take`. The name "" stands for everything."""

    def __init__(self, is_outdated: Callable[[], bool] = lambda: False) -> None:
        self.is_outdated = is_outdated  # whether the path has come to lead to another directory
        self.reliable = False  # whether events are being received
        self._names: set[str] = set()
        self._news = Wakeup()

    def add(self, names: Iterable[str]) -> None:
        self._names.update(names)
        if len(self._names) > _MAX_NAMES:
            self._names = {""}
        self._news.ring()

    async def wait(self) -> None:
        while not self._names:
            await self._news.wait()

    def take(self) -> set[str]:
        names, self._names = self._names, set()
        return names


class _Watcher:
    """One thread and one set of the kernel's watches, however many hosts a directory goes to."""

    def __init__(self, root: str) -> None:
        self.listeners: set[Changes] = set()
        self.stop = threading.Event()
        self.running = False
        self._root = root.rstrip("/") + "/"
        self._token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        # Whatever stops it, such as the kernel's limit on watches, leaves the listeners to poll.
        with suppress(Exception):
            import watchfiles

            reports = watchfiles.watch(
                self._root,
                watch_filter=None,
                step=_QUIET_MS,
                debounce=_GATHER_MS,
                rust_timeout=_IDLE_MS,
                yield_on_timeout=True,
                stop_event=self.stop,
                ignore_permission_denied=True,
            )
            for number, events in enumerate(reports):
                names = {path[len(self._root) :] for _, path in events} if number else {""}
                if names:
                    self._token.run_sync_soon(self._tell, names, True)
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._tell, {""}, False)

    def _tell(self, names: set[str], running: bool) -> None:
        self.running = running
        for listener in self.listeners:
            listener.reliable = running
            listener.add(names)


_watchers: dict[tuple[str, object], _Watcher] = {}


def _identity(path: str | int) -> object:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


@contextmanager
def watch_directory(path: str, root: str) -> Iterator[Changes]:
    """`root` is where `path` leads. The first change is "", once events have begun or failed to."""
    # A build may remove the directory and make it anew, which ends the kernel's watch. While the
    # old one is held open, the new one cannot get its inode, and so is seen to be another.
    try:
        held = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        yield Changes()
        return
    key = root, _identity(held)
    changes = Changes(lambda: _identity(path) != key[1])
    if (watcher := _watchers.get(key)) is None:
        watcher = _watchers[key] = _Watcher(root)
    elif watcher.running:
        changes.reliable = True
        changes.add([""])
    watcher.listeners.add(changes)
    try:
        yield changes
    finally:
        os.close(held)
        watcher.listeners.remove(changes)
        if not watcher.listeners:
            watcher.stop.set()
            del _watchers[key]
