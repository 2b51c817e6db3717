"""Logging in with asyncssh. Only this module and `key_exchange` import it.

trio runs as a guest of asyncio's loop, in the same thread, so callbacks here may touch trio's
objects, and trio code may call asyncssh's plain functions.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import asyncssh
import trio
from asyncssh.encryption import get_encryption_algs
from asyncssh.mac import get_mac_algs
from asyncssh.packet import SSHPacket
from asyncssh.public_key import get_certificate_algs, get_public_key_algs

from farhand.daemon.pipes import Pipe
from farhand.daemon.transports.ssh.choice import LoginSettings
from farhand.daemon.transports.ssh.key_exchange import LeftToSsh, offer_as_ssh_does
from farhand.daemon.transports.ssh.tcp import Tcp, open_tcp
from farhand.daemon.transports.transport import Incompatible, Unsuitable

T = TypeVar("T")

# The link paces itself, so the channel's own window only has to stay out of the way.
_WINDOW_BYTES = 64 << 20
_MAX_PACKET_BYTES = 1 << 17
_SHORTEST_RSA_BITS = "1024"  # for an ssh that has no RequiredRSASize
# sshd bars an address that keeps connecting without logging in. So a server that needs ssh's key
# exchange is remembered for a while, whichever name or account is used next.
_REFUSAL_SECONDS = 60
_refusals: dict[tuple[str, str], tuple[float, str]] = {}


class NeedsSshExchange(Incompatible):
    """The server's key exchange was left to ssh, before any attempt to authenticate."""


async def _bridged(function: Callable[[], Awaitable[T]]) -> T:
    """Run a coroutine of asyncssh's. Cancellation leaves it to end with its connection."""
    task = asyncio.ensure_future(function())
    done = trio.Event()
    task.add_done_callback(lambda _: (task.cancelled() or task.exception(), done.set()))
    await done.wait()
    try:
        return task.result()
    except (asyncssh.ConnectionLost, OSError, ValueError) as error:
        raise _not_connected(error) from error
    except LeftToSsh as error:
        raise NeedsSshExchange(error.reason) from error
    except asyncssh.Error as error:
        raise Incompatible(f"asyncssh could not log in: {error}") from error


def _not_connected(error: Exception) -> Unsuitable:
    return Unsuitable(f"asyncssh could not connect: {str(error) or type(error).__name__}")


class ChannelPipe(Pipe):
    channel: "asyncssh.SSHClientChannel[bytes] | None" = None

    def __init__(self, tcp: Tcp) -> None:
        super().__init__()
        self._tcp = tcp

    def send(self, data: bytes) -> None:
        if self.channel is not None:
            # An OSError means that it is closing, and the session will be told.
            with suppress(OSError), self._tcp.gathering():
                self.channel.write(data)

    def close_if_silent_for(self, seconds: float) -> None:
        if self.channel is not None:
            self.channel.get_connection().set_keepalive(interval=seconds / 4, count_max=4)

    def _release(self) -> None:
        if self.channel is not None:
            with suppress(OSError):
                self.channel.write_eof()
            self.channel.close()


class _Session(asyncssh.SSHClientSession[bytes]):
    def __init__(self, pipe: ChannelPipe) -> None:
        self._pipe = pipe

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype is None:
            self._pipe.receiver(data)
        else:
            self._pipe.note_errors(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is not None:
            self._pipe.note_errors(f"\n{exc}".encode(errors="replace"))
        self._pipe.close()


class Connection:
    """One login, which can carry several channels."""

    def __init__(
        self, connection: asyncssh.SSHClientConnection, tcp: Tcp, env: dict[str, str]
    ) -> None:
        self._tcp = tcp
        self._connection = connection
        self._env = env

    async def run(self, command: str) -> ChannelPipe:
        pipe = ChannelPipe(self._tcp)
        pipe.channel, _ = await _bridged(
            partial(
                self._connection.create_session,
                partial(_Session, pipe),
                command,
                env=list(self._env.items()),
                request_pty=False,
                encoding=None,
                window=_WINDOW_BYTES,
                max_pktsize=_MAX_PACKET_BYTES,
            )
        )
        return pipe

    def close(self) -> None:
        self._connection.close()


async def connect(settings: LoginSettings, tasks: trio.Nursery) -> Connection:
    """Raises Unsuitable on any failure: ssh may succeed, and if not it words the reason."""
    identities = await trio.to_thread.run_sync(_load_identities, settings.identity_files)
    if not (settings.agent or any(identities.values())):
        raise Unsuitable("no key is usable without a prompt")
    resolved, tcp = settings.resolved, None
    server = resolved.endpoint, resolved.get("kexalgorithms")
    _forget_old_refusals()
    if server in _refusals:
        raise Incompatible(_refusals[server][1])
    try:
        with trio.fail_after(resolved.connect_timeout or math.inf):
            tcp = await open_tcp(resolved.get("hostname"), int(resolved.get("port")), tasks)
            return Connection(
                await _bridged(partial(_connect, settings, identities, tcp)), tcp, settings.env
            )
    except BaseException as error:
        if tcp is not None:
            tcp.abort()
        if isinstance(error, NeedsSshExchange):
            _refusals[server] = trio.current_time() + _REFUSAL_SECONDS, str(error)
        if isinstance(error, (OSError, ValueError, trio.TooSlowError)):
            raise _not_connected(error) from error
        raise


def _forget_old_refusals() -> None:
    for server in [key for key, (expiry, _) in _refusals.items() if expiry < trio.current_time()]:
        del _refusals[server]


def _load_identities(paths: list[str]) -> dict[bytes, asyncssh.SSHKey | None]:
    """Each configured key by its public half, with its private half if that needs no passphrase."""
    identities: dict[bytes, asyncssh.SSHKey | None] = {}
    for path in paths:
        try:
            key = asyncssh.read_private_key(path)
            identities[key.public_data] = None if key.algorithm.startswith(b"sk-") else key
        except (OSError, ValueError):
            for public in (path, f"{path}.pub"):
                with suppress(OSError, ValueError):
                    identities.setdefault(asyncssh.read_public_key(public).public_data, None)
    return identities


async def _connect(
    settings: LoginSettings, identities: dict[bytes, asyncssh.SSHKey | None], tcp: Tcp
) -> asyncssh.SSHClientConnection:
    agent = asyncssh.SSHAgentClient(settings.agent) if settings.agent else None
    try:
        held: list[asyncssh.SSHKeyPair] = []
        if agent is not None:
            with suppress(OSError, ValueError):
                held = list(await agent.get_keys())
        # In ssh's order: configured keys that the agent holds, its others, then key files.
        keys: list[Any] = [key for key in held if key.public_data in identities]
        if settings.resolved.get("identitiesonly") != "yes":
            keys += [key for key in held if key.public_data not in identities]
        in_agent = {key.public_data for key in held}
        keys += [key for public, key in identities.items() if key and public not in in_agent]
        keys = [key for key in keys if _is_long_enough(key.public_data, settings)]
        if not keys:
            raise ValueError("no key is usable without a prompt")
        return await asyncssh.connect(
            settings.resolved.get("hostname"),
            int(settings.resolved.get("port")),
            username=settings.resolved.get("user"),
            config=None,
            client_keys=keys,
            agent_path=None,
            agent_forwarding=settings.forwarded_agent or False,
            preferred_auth="publickey",
            gss_host=None,
            x509_trusted_certs=None,
            compression_algs=None,
            tunnel=cast(Any, tcp),  # of a tunnel, only `create_connection` is used
            **_algorithms(settings),
        )
    finally:
        if agent is not None:
            agent.close()


def _is_long_enough(public_key: bytes, settings: LoginSettings) -> bool:
    packet = SSHPacket(public_key)
    kind = packet.get_string()
    if not kind.startswith(b"ssh-rsa"):
        return True
    if b"-cert-" in kind:
        packet.get_string()  # the nonce
    _exponent, modulus = packet.get_mpint(), packet.get_mpint()
    return modulus.bit_length() >= int(settings.resolved.get("requiredrsasize", _SHORTEST_RSA_BITS))


def _algorithms(settings: LoginSettings) -> dict[str, Any]:
    """Only what ssh would offer, so that no server is accepted that it would refuse."""

    def offered(setting: str, supported: list[bytes]) -> list[str]:
        return [
            name for name in settings.resolved.get(setting).split(",") if name.encode() in supported
        ]

    known = [asyncssh.import_public_key(key) for key in settings.host_keys]
    if not all(_is_long_enough(key.public_data, settings) for key in known):
        raise ValueError("its host key is shorter than ssh requires")
    signatures = offered("pubkeyacceptedalgorithms", get_public_key_algs() + get_certificate_algs())
    if not signatures and "pubkeyacceptedalgorithms" in settings.resolved.options:
        raise ValueError("it has none of the PubkeyAcceptedAlgorithms")
    usable = [
        (name, key)
        for name in offered("hostkeyalgorithms", get_public_key_algs())
        for key in known
        if name.encode() in key.sig_algorithms
    ]
    if not usable:
        raise ValueError("no known host key is of a kind that ssh accepts")
    # ssh asks for the best kind of key that it knows, and refuses the host if that one is wrong.
    best = [(name, key) for name, key in usable if key.algorithm == usable[0][1].algorithm]
    ciphers = offered("ciphers", get_encryption_algs())
    return {
        "known_hosts": ([key for _, key in best], [], []),
        "server_host_key_algs": list(dict.fromkeys(name for name, _ in best)),
        "kex_algs": offer_as_ssh_does(settings.resolved.get("kexalgorithms").split(",")),
        "mac_algs": offered("macs", get_mac_algs()),
        "pubkey_signature_algs": signatures or (),
        "encryption_algs": sorted(ciphers, key=lambda name: "gcm" not in name),  # half the CPU
    }
