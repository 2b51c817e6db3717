"""Deciding whether asyncssh would do exactly what ssh does for a host."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from farhand.daemon.reloading import Signature, signature
from farhand.daemon.transports.ssh.agents import has_unexpanded_path, identity_agent
from farhand.daemon.transports.ssh.config import Resolved, account_home, resolve, run_program
from farhand.daemon.transports.transport import Unsuitable

# Settings that may differ from ssh's built-in defaults: those that asyncssh is given, and
# those that do not matter to a pipe whose host key is known and whose login needs no prompt.
_CARRIED = """
    host user hostname port hostkeyalias identityfile identitiesonly identityagent
    userknownhostsfile globalknownhostsfile sendenv setenv connecttimeout controlpath
    kexalgorithms ciphers macs pubkeyacceptedalgorithms requiredrsasize forwardagent
"""
_IRRELEVANT = """
    stricthostkeychecking hashknownhosts updatehostkeys visualhostkey fingerprinthash
    serveraliveinterval serveralivecountmax tcpkeepalive connectionattempts loglevel batchmode
    controlmaster controlpersist gssapiauthentication passwordauthentication addkeystoagent
    kbdinteractiveauthentication numberofpasswordprompts requesttty remotecommand escapechar
    localcommand permitlocalcommand localforward remoteforward dynamicforward
    exitonforwardfailure clearallforwardings ignoreunknown tag warnweakcrypto usekeychain
    syslogfacility logverbose obscurekeystroketiming enableescapecommandline gatewayports
    permitremoteopen streamlocalbindmask streamlocalbindunlink kbdinteractivedevices
"""
# These only adjust something that is left to ssh anyway: X11, a host's certificate, a security key,
# host-based authentication, or GSSAPI's key exchange.
_DORMANT = """
    forwardx11trusted forwardx11timeout xauthlocation casignaturealgorithms securitykeyprovider
    hostbasedacceptedalgorithms gssapikexalgorithms gssapitrustdns gssapirenewalforcesrekey
"""
_HARMLESS = frozenset((_CARRIED + _IRRELEVANT + _DORMANT).split())
_builtin: dict[tuple[str, Signature], Resolved] = {}


@dataclass(frozen=True)
class LoginSettings:
    resolved: Resolved
    host_keys: list[str]  # as `type base64`
    identity_files: list[str]
    agent: str | None
    forwarded_agent: str | None
    env: dict[str, str]


async def login_settings(
    resolved: Resolved, env: Mapping[str, str], forwarded_agent: str | None
) -> LoginSettings:
    """Raises Unsuitable if only ssh itself can do what the configuration says."""
    defaults = (await _builtin_settings(env)).options
    for key in sorted(resolved.options.keys() | defaults.keys()):
        if key not in _HARMLESS and resolved.options.get(key) != defaults.get(key):
            raise Unsuitable(f"its ssh config sets {key}")
    if resolved.get("checkhostip") == "yes":  # the default before OpenSSH 8.5
        raise Unsuitable("ssh checks its address too (CheckHostIP)")
    if os.path.exists(resolved.get("controlpath")):
        raise Unsuitable("it has a live ControlMaster")
    files = _identity_files(resolved)
    if has_unexpanded_path(resolved):
        raise Unsuitable("only ssh can expand its agent's path")
    agent = identity_agent(resolved, env)
    host_keys, sent = await _host_keys(resolved, env), _session_env(resolved, env)
    return LoginSettings(resolved, host_keys, files, agent, forwarded_agent, sent)


async def _builtin_settings(env: Mapping[str, str]) -> Resolved:
    """Clients may have different versions of ssh on their PATH, and ssh may be upgraded."""
    program = shutil.which("ssh", path=env.get("PATH")) or "ssh"
    key = program, signature([program])
    if key not in _builtin:
        _builtin[key] = await resolve("builtin.invalid", os.devnull, env, "true")
    return _builtin[key]


def _path(text: str) -> str:
    path = account_home() + text[1:] if text.startswith("~/") else text
    if "%" in path or "$" in path or not path.startswith("/"):
        raise Unsuitable(f"only ssh can expand {text}")
    return path


def _identity_files(resolved: Resolved) -> list[str]:
    paths = [_path(text) for text in resolved.options.get("identityfile", ())]
    for path in paths:
        if os.path.exists(f"{path}-cert.pub"):
            raise Unsuitable("its key has a certificate")
        if os.path.exists(path) and not path.endswith(".pub") and os.stat(path).st_mode & 0o077:
            raise Unsuitable(f"{path} is readable by others")
    return paths


def _session_env(resolved: Resolved, env: Mapping[str, str]) -> dict[str, str]:
    patterns = resolved.options.get("sendenv", ())
    sent = {k: v for k, v in env.items() if any(fnmatchcase(k, pattern) for pattern in patterns)}
    return sent | dict(pair.partition("=")[::2] for pair in resolved.options.get("setenv", ()))


async def _host_keys(resolved: Resolved, env: Mapping[str, str]) -> list[str]:
    """ssh-keygen does the matching, so hashes, patterns and bad lines mean what they do to ssh."""
    name, port = resolved.get("hostname"), resolved.get("port")
    name = resolved.get("hostkeyalias") or (name if port == "22" else f"[{name}]:{port}")
    files = f"{resolved.get('userknownhostsfile')} {resolved.get('globalknownhostsfile')}"
    keys: list[str] = []
    for text in files.split():
        if text != "none" and os.path.isfile(path := _path(text)):
            lookup = await run_program(["ssh-keygen", "-F", name, "-f", path], env)
            keys += _plain_keys(lookup.stdout.decode(errors="replace"))
    if not keys:
        raise Unsuitable("its host key was not in known_hosts")
    return keys


def _plain_keys(known_hosts: str) -> Iterator[str]:
    for words in map(str.split, known_hosts.split("\n")):
        if len(words) < 3 or words[0].startswith("#"):
            continue
        if words[0].startswith("@"):
            raise Unsuitable(f"known_hosts has {words[0]} for it")
        yield f"{words[1]} {words[2]}"
