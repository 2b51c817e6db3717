"""The user's ssh configuration. `ssh -G` interprets it; this only finds its files and names."""

import glob
import os
import pwd
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import trio

from farhand.daemon.host_urls import split_url
from farhand.daemon.reloading import Signature, signature
from farhand.daemon.settings import host_name
from farhand.protocol.errors import FarhandError

_DIRECTIVE = re.compile(r"^[ \t]*(host|include)(?:[ \t]*=[ \t]*|[ \t]+)(.*)", re.I | re.M)
_MAX_INCLUDE_DEPTH = 16
_SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_COMMAND_CONFLICT = "Cannot execute command-line and remote command"
_REFUSAL = "RefuseConnection: "


class Refused(FarhandError):
    """The ssh config has RefuseConnection for this."""


def account_home() -> str:
    """ssh takes the home directory from the account, not from HOME."""
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return os.path.expanduser("~")


async def run_program(
    argv: Sequence[str], env: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run one of OpenSSH's programs, as the client's PATH finds it."""
    try:
        return await trio.run_process(
            argv,
            env=env,
            stdin=stdin or subprocess.DEVNULL,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=True,
            deliver_cancel=_kill_group,
        )
    except OSError as error:
        raise missing_program(argv[0], error) from error


async def _kill_group(process: trio.Process) -> None:
    """With its children, such as the command of a `Match exec`."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def missing_program(name: str, error: OSError) -> FarhandError:
    return FarhandError("config", f"cannot run {name} ({error.strerror}); install OpenSSH's client")


@dataclass(frozen=True)
class Resolved:
    """What `ssh -G` says of one name."""

    name: str
    config_path: str | None
    options: Mapping[str, tuple[str, ...]]
    remote_command: str | None = None  # that was overridden; empty if ssh would not show it

    def get(self, key: str, default: str = "") -> str:
        return self.options.get(key, (default,))[0]

    @property
    def connect_timeout(self) -> float | None:
        seconds = self.get("connecttimeout")
        return float(seconds) or None if seconds.isdigit() else None

    @property
    def proxy(self) -> str:
        proxy = self.get("proxyjump") or self.get("proxycommand")
        return "" if proxy == "none" else proxy.replace("%n", split_url(self.name)[0])

    @cached_property
    def endpoint(self) -> str:
        """The machine, whatever it is called. One address can be two behind different proxies."""
        address = f"{self.get('hostname').lower()}:{self.get('port')}"
        if not self.proxy:
            return address
        # Hashed, because a proxy command can hold a secret and this is shown.
        return f"{address} via proxy {sha256(os.fsencode(self.proxy)).hexdigest()[:8]}"


def ssh_argv(config_path: str | None) -> list[str]:
    return ["ssh", "-F", config_path] if config_path else ["ssh"]


async def resolve(
    name: str,
    config_path: str | None,
    env: Mapping[str, str],
    command: str | None,
    flags: Sequence[str] = (),
) -> Resolved:
    """The settings of `ssh NAME COMMAND`, which `Match` can make differ from those of a shell."""
    if command is None:
        return await dump(name, config_path, env, flags)
    overrides, remote_command = list(flags), None
    try:
        resolved = await dump(name, config_path, env, overrides, command)
    except FarhandError as error:
        if _COMMAND_CONFLICT not in error.message:
            raise
        overrides, remote_command = [*flags, "-oRemoteCommand=none"], ""
        resolved = await dump(name, config_path, env, overrides, command)
        with suppress(FarhandError):
            remote_command = (await dump(name, config_path, env, [])).get("remotecommand")
    if resolved.get("sessiontype", "default") != "default":
        # The login will override this too, and `Match sessiontype` sees the result.
        overrides.append("-oSessionType=default")
        resolved = await dump(name, config_path, env, overrides, command)
    return replace(resolved, remote_command=remote_command)


async def dump(
    name: str, config_path: str | None, env: Mapping[str, str], flags: Sequence[str], *command: str
) -> Resolved:
    done = await run_program(
        [*ssh_argv(config_path), "-G", "-T", *flags, "--", name, *command], env
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().replace("\r", "")
        if _REFUSAL in reason:
            raise Refused("config", f"ssh refuses {name}: {reason}")
        raise FarhandError("config", f"ssh cannot use its configuration: {reason}")
    options: dict[str, tuple[str, ...]] = {}
    for line in os.fsdecode(done.stdout).splitlines():
        key, _, value = line.partition(" ")
        options[key.lower()] = (*options.get(key.lower(), ()), value)
    return Resolved(name, config_path, options)


class ConfigFiles:
    """The files that make up one configuration, and the hosts that they name."""

    def __init__(self, path: str | None) -> None:
        self._roots = [path] if path else [f"{account_home()}/.ssh/config", _SYSTEM_CONFIG]
        self._paths: dict[str, None] = {}
        self.last_signature: Signature | None = None
        self._names: dict[str, None] = {}
        self._patterns: dict[str, None] = {}
        self._sources: dict[str, None] = {}

    def signature(self) -> Signature:
        if signature(self._paths) != self.last_signature:
            self._paths, self._names, self._patterns, self._sources = {}, {}, {}, {}
            self.last_signature = None  # so that a scan that fails is made again
            for root in self._roots:
                base = "/etc/ssh" if root == _SYSTEM_CONFIG else f"{account_home()}/.ssh"
                self._scan(root, base, 0)
            self.last_signature = signature(self._paths)
        assert self.last_signature is not None
        return self.last_signature

    def names(self) -> list[str]:
        self.signature()
        return list(self._names)

    def patterns(self) -> list[str]:
        self.signature()
        return list(self._patterns)

    def sources(self) -> list[str]:
        """Each file that ssh would read if it existed, as a pattern for `glob`."""
        self.signature()
        return list(self._sources)

    def _scan(self, path: str, base: str, depth: int) -> None:
        if path in self._paths or depth > _MAX_INCLUDE_DEPTH:
            return
        self._paths[path] = self._sources[glob.escape(path)] = None
        text = ""
        if os.path.isfile(path):
            with suppress(OSError), open(path, errors="replace", encoding="utf-8") as file:
                text = file.read()
        for keyword, rest in _DIRECTIVE.findall(text):
            for word in _words(rest):
                if keyword.lower() == "include":
                    if "\0" in word:
                        raise FarhandError(
                            "config", f"{path}: an Include has a NUL character in it"
                        )
                    self._include(os.path.join(base, _expanded(word)), base, depth)
                elif re.search(r"[*?]", word):
                    self._patterns[word] = None
                else:
                    with suppress(ValueError):
                        self._names[host_name(word)] = None

    def _include(self, pattern: str, base: str, depth: int) -> None:
        if not re.search(r"[*?[]", pattern):
            return self._scan(pattern, base, depth + 1)
        self._sources[pattern] = None
        # A new match shows as a change to its directory.
        fixed = os.path.dirname(re.split(r"[*?[]", pattern)[0])
        self._paths.update(dict.fromkeys([fixed, *glob.glob(os.path.dirname(pattern))]))
        for path in sorted(glob.glob(pattern)):
            self._scan(path, base, depth + 1)


def _expanded(include: str) -> str:
    """A token such as %h, whose value depends on the host, becomes a wildcard."""
    tokens = {"%d": account_home(), "%%": "%"}
    text = re.sub(r"%.", lambda token: tokens.get(token[0], "*"), include)
    text = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), text)
    return os.path.expanduser(text)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"(^|\s)#.*", "", text))
    except ValueError:
        return []  # ssh reports it
