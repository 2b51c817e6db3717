"""ssh configurations, each with what should come of it: a transport, or an error's code."""

from dataclasses import dataclass, field, replace

# It follows each configuration, whose own values therefore win.
COMMON = """
Host *
  HostName 127.0.0.1
  Port {port}
  UserKnownHostsFile {known}
  GlobalKnownHostsFile /dev/null
"""
KNOWN = "[127.0.0.1]:*,[::1]:* {host}"


@dataclass
class Case:
    """In `config`, `; ` ends a line. `key` is the last IdentityFile; `files` lie in `{here}`.

    A case with `current` needs the current ssh.
    """

    outcome: str
    config: str = ""
    key: str = "{d}/key"
    known: str = KNOWN
    host: str = "box"
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    current: bool = False


_AGENT = {"SSH_AUTH_SOCK": "{d}/agent"}
_CROWD = {"SSH_AUTH_SOCK": "{d}/crowded_agent"}
_OTHER = "Port {other_port}"
_STOCK = "Port {stock_port}"  # the server that has every key exchange
_SNTRUP = "sntrup761x25519-sha512@openssh.com"
_JUMP = "Host box; Port {other_port}; ProxyJump "

NAMES = {
    "plain": Case("asyncssh"),
    "user at host": Case("asyncssh", "User nobody", host="{user}@box"),
    "URL": Case("asyncssh", "User nobody", host="ssh://{user}@box:{other_port}"),
    "URL by ssh": Case("ssh", "Compression yes", host="ssh://box:{other_port}/"),
    "URL without a port": Case("asyncssh", f"Host box; {_OTHER}", host="ssh://{user}@box"),
    "wrong user": Case("auth_required", host="no-such-user@box"),
    "IPv6 HostName": Case("asyncssh", "HostName ::1"),
    "IPv6 address": Case("asyncssh", "HostName %h", host="{user}@::1"),
    "Include": Case("asyncssh", "Include {here}/*.conf", files={"a.conf": _OTHER}),
    "Host is case-sensitive": Case("asyncssh", f"Host BOX; {_OTHER}"),
    "negated Host": Case("asyncssh", f"Host * !box; {_OTHER}"),
    "Match host": Case("asyncssh", f"Match host=box; {_OTHER}"),
    "Match exec": Case("asyncssh", f'Match exec "test $PICK = 1"; {_OTHER}', env={"PICK": "1"}),
    "Match final": Case("asyncssh", "Match final; SetEnv SENT=finally"),
    "unknown keyword": Case("config", "UseKeychain yes"),
    "IgnoreUnknown": Case("asyncssh", "IgnoreUnknown UseKeychain; UseKeychain yes"),
    "closed port": Case("unreachable", "Port {closed_port}"),
    "closed port, quietly": Case("unreachable", "Port {closed_port}; LogLevel QUIET"),
}
PROXIES = {
    "ProxyJump": Case("ssh", _JUMP + "jump"),
    "ProxyJump chain": Case("ssh", _JUMP + "first,ssh://{user}@second:{port}"),
    "jump to an unknown key": Case("host_key", _JUMP + "j; Host j; HostKeyAlias j", known=(
        KNOWN + "\nj {wrong}"
    )),
    "jump with its own block": Case("ssh", _JUMP + "j; Host j; HostKeyAlias j", known=(
        "[127.0.0.1]:{other_port} {host}\nj {host}"
    )),
    "jump by address": Case("ssh", _JUMP + "{user}@[::1]:{port}"),
    "jump by token": Case("ssh", _JUMP + "%r@jump"),
    "jump as a wrong user": Case("auth_required", _JUMP + "no-such-user@jump"),
    "jump with no common key exchange": Case(
        "unreachable", _JUMP + "j; Host j; KexAlgorithms diffie-hellman-group1-sha1"
    ),
    "jump set up for a terminal": Case(
        "ssh", _JUMP + "j; Host j; RequestTTY force; LocalForward {closed_port} localhost:1"
    ),
    "closed port behind a jump": Case("unreachable", "Host box; Port {closed_port}; ProxyJump j"),
    "ProxyCommand": Case("ssh", "ProxyCommand {nc} %h $(echo {other_port})"),
    "noisy ProxyCommand": Case("ssh", "ProxyCommand sh -c 'echo hi >&2 && exec {nc} %h %p'"),
    "failing ProxyCommand": Case("unreachable", "ProxyCommand sh -c 'echo no VPN >&2'"),
    "ProxyCommand none first": Case("asyncssh", "ProxyCommand none; ProxyJump nowhere"),
}  # fmt: skip
KEYS = {
    "RSA key": Case("asyncssh", key="{d}/rsa"),
    "ECDSA key": Case("asyncssh", key="{d}/ecdsa"),
    "wrong key": Case("auth_required", key="{d}/wrong"),
    "missing key first": Case("asyncssh", "IdentityFile {d}/missing"),
    "key with a space": Case("asyncssh", key='"{d}/with space"'),
    "key by variable": Case("ssh", key="${{KEYS}}/key", env={"KEYS": "{d}"}),
    "key that others can read": Case("auth_required", key="{d}/exposed"),
    "encrypted key": Case("auth_required", key="{d}/encrypted"),
    "encrypted key first": Case("asyncssh", "IdentityFile {d}/encrypted", key="{d}/rsa"),
    "encrypted key in the agent": Case("asyncssh", key="{d}/encrypted", env=_AGENT),
    "agent": Case("asyncssh", key="{d}/missing", env=_AGENT),
    "dead agent": Case("asyncssh", env={"SSH_AUTH_SOCK": "{d}/missing"}),
    "eighth in the agent": Case("asyncssh", key="{d}/public_only.pub", env=_CROWD),
    "IdentitiesOnly": Case("asyncssh", "IdentitiesOnly yes", "{d}/public_only.pub", env=_CROWD),
    "too many keys": Case("auth_required", key="{d}/missing", env=_CROWD),
    "agent kept out": Case("auth_required", "IdentitiesOnly yes", "{d}/wrong", env=_AGENT),
    "IdentityAgent": Case("asyncssh", "IdentityAgent {d}/agent", "{d}/missing"),
    "IdentityAgent $VAR": Case(
        "asyncssh", "IdentityAgent $A", "{d}/missing", env={"A": "{d}/agent"}
    ),
    "IdentityAgent none": Case("auth_required", "IdentityAgent none", "{d}/missing", env=_AGENT),
    "certificate beside the key": Case("ssh", key="{d}/certified"),
    "certificate for an agent's key": Case(
        "ssh",
        "CertificateFile {d}/certified-cert.pub; IdentityAgent {d}/certified_agent",
        "{d}/missing",
    ),
    "key type ruled out": Case("auth_required", "PubkeyAcceptedKeyTypes rsa-sha2-512"),
    "agent's key type ruled out": Case(
        "auth_required", "PubkeyAcceptedKeyTypes rsa-sha2-512", "{d}/missing", env=_AGENT
    ),
    "only a certificate allowed": Case(
        "auth_required", "PubkeyAcceptedKeyTypes ssh-ed25519-cert-v01@openssh.com"
    ),
    "RSA key long enough": Case("asyncssh", "RequiredRSASize 3072", "{d}/rsa"),
    "RSA key too short": Case("auth_required", "RequiredRSASize 4096", "{d}/rsa"),
    "PubkeyAuthentication no": Case("auth_required", "PubkeyAuthentication no"),
}
_STRICT = "StrictHostKeyChecking yes"
_ACCEPT_NEW = "StrictHostKeyChecking accept-new"
HOST_KEYS = {
    "unknown": Case("host_key", _STRICT, known=""),
    "changed": Case("host_key", known="{at} {wrong}"),
    "changed, accept-new": Case("host_key", _ACCEPT_NEW, known="{at} {wrong}"),
    "changed, unchecked": Case("ssh", "StrictHostKeyChecking no", known="{at} {wrong}"),
    "changed, but a lesser kind fits": Case("host_key", known="{at} {wrong}\n{at} {host_ecdsa}"),
    "one of two": Case("asyncssh", known="{at} {wrong}\n{at} {host}"),
    "ECDSA only": Case("asyncssh", "UpdateHostKeys no", known="{at} {host_ecdsa}"),
    "accept-new": Case("ssh", _ACCEPT_NEW, known=""),
    "hashed": Case("asyncssh", known="{hashed}"),
    "without the port": Case("ssh", known="127.0.0.1 {host}"),
    "negated": Case("host_key", _STRICT, known="*,!*127* {host}"),
    "commented out": Case("host_key", _STRICT, known="#x,{at} {host}"),
    "among bad lines": Case("asyncssh", known="nonsense\n\udcff x y\n{at} {host}"),
    "no file": Case("host_key", f"UserKnownHostsFile none; {_STRICT}"),
    "second file": Case("asyncssh", "UserKnownHostsFile {d}/missing {known}"),
    "global file": Case("asyncssh", "UserKnownHostsFile none; GlobalKnownHostsFile {known}"),
    "file with a space": Case("ssh", 'UserKnownHostsFile "{here}/a b"', files={"a b": KNOWN}),
    "HostKeyAlias": Case("asyncssh", "HostKeyAlias pinned", known="pinned {host}"),
    "alias pinned to another": Case("host_key", "HostKeyAlias a", known=KNOWN + "\na {wrong}"),
    "name pinned to another": Case(
        "host_key", "HostName localhost", known=KNOWN + "\n[localhost]:{port} {wrong}"
    ),
    "kind ruled out": Case("host_key", f"HostKeyAlgorithms ecdsa-sha2-nistp256; {_STRICT}"),
    "CheckHostIP": Case("ssh", "CheckHostIP yes"),
    "authority": Case("ssh", known="@cert-authority * {ca}"),
    "wrong authority": Case("host_key", _STRICT, known="@cert-authority * {wrong}"),
    "revoked": Case("host_key", known=KNOWN + "\n@revoked * {host}"),
    "revoked in another file": Case(
        "host_key", "GlobalKnownHostsFile {here}/all", files={"all": "@revoked * {host}"}
    ),
    "RevokedHostKeys": Case("host_key", "RevokedHostKeys {d}/host.pub"),
    "KnownHostsCommand": Case("ssh", "KnownHostsCommand /bin/echo %H {host}", known=""),
    "unchecked on loopback": Case("ssh", "NoHostAuthenticationForLocalhost yes", known=""),
}  # fmt: skip
SESSIONS = {
    "RemoteCommand": Case("asyncssh", "RemoteCommand tmux attach; RequestTTY force"),
    "RemoteCommand by ssh": Case("ssh", "RemoteCommand tmux; RequestTTY force; Compression yes"),
    "LocalCommand": Case("ssh", "PermitLocalCommand yes; LocalCommand echo x; Compression yes"),
    "no session": Case("ssh", "SessionType none; StdinNull yes; ForkAfterAuthentication yes"),
    "SetEnv": Case("asyncssh", 'SetEnv SENT="two words"'),
    "SendEnv": Case("asyncssh", "SendEnv SE*", env={"SENT": "along"}),
    "ForwardAgent": Case("asyncssh", "ForwardAgent yes", env=_AGENT),
    "ForwardAgent by ssh": Case("ssh", "ForwardAgent yes; Compression yes", env=_AGENT),
    "ForwardAgent, IdentityAgent none": Case(
        "asyncssh", "ForwardAgent yes; IdentityAgent none", env=_AGENT
    ),
    "forwarded agent does not log in": Case(
        "auth_required", "ForwardAgent {d}/agent; Compression yes", "{d}/missing"
    ),
    "ControlMaster, none live": Case("asyncssh", "ControlMaster auto; ControlPath {here}/master"),
    "Debian's defaults": Case("asyncssh", "HashKnownHosts yes; GSSAPIAuthentication yes"),
    "post-quantum": Case("ssh", f"{_STOCK}; KexAlgorithms {_SNTRUP}"),
    "post-quantum first": Case("ssh", f"{_STOCK}; KexAlgorithms ^{_SNTRUP}"),
    "post-quantum last": Case("asyncssh", f"{_STOCK}; KexAlgorithms curve25519-sha256,{_SNTRUP}"),
    "post-quantum not served": Case("asyncssh", f"KexAlgorithms ^{_SNTRUP}"),
    "hardened": Case("asyncssh", "KexAlgorithms -diffie*; Ciphers aes256-ctr; MACs -*sha1*"),
    "no common key exchange": Case("unreachable", "KexAlgorithms diffie-hellman-group1-sha1"),
    "no common MAC": Case("unreachable", "Ciphers aes256-ctr; MACs hmac-md5"),
    "no common cipher": Case("unreachable", "Ciphers aes128-cbc"),
    "verbose": Case("ssh", "LogLevel DEBUG3; Compression yes"),
    "timeouts": Case("asyncssh", "ConnectTimeout 5; ServerAliveInterval 30; BatchMode yes"),
}
_EXEC = "Match sessiontype exec; "
_MATCHES = {
    "refused outright": Case("config", "RefuseConnection retired"),
    "commands refused": Case("config", _EXEC + 'RefuseConnection "shells only"'),
    "shells refused": Case("asyncssh", "Match sessiontype shell; RefuseConnection no"),
    "any command refused": Case("config", 'Match command "?*"; RefuseConnection no'),
    "another command refused": Case("asyncssh", 'Match command "rsync*"; RefuseConnection no'),
    "port for commands": Case("asyncssh", _EXEC + _OTHER),
    "port for shells": Case("asyncssh", f'Match command ""; {_OTHER}'),
    "proxy for commands": Case("ssh", _EXEC + "ProxyCommand {nc} %h {other_port}"),
    "port for commands, RemoteCommand": Case("asyncssh", f"RemoteCommand tmux; {_EXEC}{_OTHER}"),
    "port for commands, no session": Case("asyncssh", f"SessionType none; {_EXEC}{_OTHER}"),
    "container for shells": Case(
        "asyncssh", "Match sessiontype shell; RemoteCommand docker exec -it app sh"
    ),
    "Tag": Case("asyncssh", f"Tag work; Match tagged work; {_OTHER}"),
    "WarnWeakCrypto": Case("asyncssh", "WarnWeakCrypto no; ObscureKeystrokeTiming no"),
}
_FEDORA_KEYS = "ecdsa-sha2-nistp256,ssh-ed25519,rsa-sha2-256,rsa-sha2-512"
# The settings that each system ships. Long lists of algorithms are cut short.
STOCK = {
    "Ubuntu": Case(
        "asyncssh", "SendEnv LANG LC_* COLORTERM; HashKnownHosts yes; GSSAPIAuthentication yes"
    ),
    "Fedora": Case(
        "asyncssh",
        "IgnoreUnknown GSSAPIKexAlgorithms; "  # which only distributions add
        "Match final all; GSSAPIAuthentication yes; ForwardX11Trusted yes; SendEnv LANG LC_*; "
        "Ciphers aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes256-ctr; "
        "MACs hmac-sha2-256-etm@openssh.com,hmac-sha1-etm@openssh.com,umac-128-etm@openssh.com; "
        "GSSAPIKexAlgorithms gss-curve25519-sha256-; "
        "KexAlgorithms curve25519-sha256,ecdh-sha2-nistp256,diffie-hellman-group-exchange-sha256; "
        f"PubkeyAcceptedAlgorithms {_FEDORA_KEYS}; HostbasedAcceptedAlgorithms {_FEDORA_KEYS}; "
        f"CASignatureAlgorithms {_FEDORA_KEYS}; RequiredRSASize 2048",
        key="{d}/rsa",
    ),
    "macOS": Case(
        "asyncssh",
        "SendEnv LANG LC_*; Ciphers ^aes128-gcm@openssh.com; KexAlgorithms ^ecdh-sha2-nistp256; "
        "MACs ^hmac-sha2-256-etm@openssh.com; XAuthLocation /opt/X11/bin/xauth; "
        "IgnoreUnknown UseKeychain; UseKeychain yes; AddKeysToAgent yes",
    ),
    "GSSAPI with delegation": Case(
        "ssh", "GSSAPIAuthentication yes; GSSAPIDelegateCredentials yes"
    ),
}
CASES = {
    **NAMES | PROXIES | KEYS | SESSIONS | STOCK,
    **{f"host key: {name}": case for name, case in HOST_KEYS.items()},
    **{name: replace(case, current=True) for name, case in _MATCHES.items()},
}
