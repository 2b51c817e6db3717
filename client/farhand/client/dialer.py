"""Opening a client's connections, to a daemon that is up to date if one can be had."""

import _socket
from collections.abc import Callable, Mapping

from farhand.client.daemon_socket import connect
from farhand.client.plain_call import Fields, plain_call
from farhand.protocol import VERSION, installation, rendezvous
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from farhand.client.replacement import Obstacle

OnNotice = Callable[[str], object]
_ATTEMPTS = 4


def is_outdated(greeting: Fields) -> bool:
    """Whether the daemon is older than this client, or this installation has changed under it."""
    reinstalled = greeting.get("replaced") == installation.DIRECTORY
    return reinstalled or installation.is_older(greeting["version"], VERSION)


class Dialer:
    """With no `on_notice` the user cannot be told what was lost, so no daemon is replaced."""

    def __init__(
        self, hello: Fields, path: str | None, *, start: bool, on_notice: OnNotice | None
    ) -> None:
        self._hello = hello
        self._path = path
        self._start = start
        self._on_notice = on_notice
        self._obstacle: Obstacle | None = None

    def open(self) -> _socket.socket:
        """A socket on which the daemon has accepted `hello`."""
        for _ in range(_ATTEMPTS):
            daemon = connect(self._path, start=self._start)
            try:
                if self._greet(daemon):
                    return daemon
            except ConnectionError:
                pass  # it was stopping, and has been sent no call
            except BaseException:
                daemon.close()
                raise
            daemon.close()
        raise FarhandError("unreachable", "the daemon hung up without an answer; try again")

    def _greet(self, daemon: _socket.socket) -> bool:
        """False if this daemon has made way for another."""
        self._obstacle = None
        try:
            greeting = plain_call(daemon, "hello", self._hello)
        except FarhandError as error:
            # An older daemon may not know all of this client's parameters.
            if error.code != "invalid_request" or not is_outdated(plain_call(daemon, "hello", {})):
                raise
            if self.replace_daemon():
                return False
            raise self.explained(error) from None
        return not (is_outdated(greeting) and self.replace_daemon())

    @property
    def awaits_idle_daemon(self) -> bool:
        """Whether `replace_daemon` is worth another try before the next call."""
        return self._obstacle is not None and self._obstacle.passing

    def replace_daemon(self) -> bool:
        """Whether the outdated daemon has gone."""
        if self._on_notice is None:
            return False
        from farhand.client import replacement

        earlier, self._obstacle = self._obstacle, None
        try:
            notice = replacement.replace(self._path or rendezvous.socket_path(), is_outdated)
        except replacement.Obstacle as obstacle:
            self._obstacle = obstacle
            notice = None if earlier else ". ".join(filter(None, (obstacle.reason, obstacle.calls)))
        if notice:
            self._on_notice(notice)
        return self._obstacle is None

    def adapted(self, method: str, params: Mapping[str, object]) -> Mapping[str, object]:
        """The parameters to send to the daemon that was last opened."""
        if self._obstacle is None:
            return params
        from farhand.client.replacement import without_defaults

        return without_defaults(method, params)

    def explained(self, error: FarhandError) -> FarhandError:
        """Say so if a call was refused because the daemon is too old for it."""
        unknown = "unknown field" in error.message or "unknown method" in error.message
        if self._obstacle is None or error.code != "invalid_request" or not unknown:
            return error
        message = f"this call needs a newer daemon, and was not made: {self._obstacle.reason}"
        return FarhandError("version_mismatch", f"{message} ({error})")
