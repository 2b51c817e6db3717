"""farhand and ssh are given the same configuration, and must come to the same end."""

import re

import pytest

from farhand.daemon.settings import host_name
from tests.daemon.transports import world
from tests.daemon.transports.configurations import CASES, COMMON, STOCK
from tests.daemon.transports.world import path_with_ssh
from tests.support.connecting import connections, output
from tests.support.programs import program
from tests.support.wire import fails

_WHERE = 'echo "$SERVER $(id -un) $SENT ${SSH_AUTH_SOCK:+agent} ${SSH_CONNECTION#* * }"'
# What ssh needs to be told before it runs a command of ours, whatever the configuration.
_FOR_A_COMMAND = [
    *("-T", "-oRemoteCommand=none", "-oPermitLocalCommand=no", "-oSessionType=default"),
    *("-oForkAfterAuthentication=no", "-oLogLevel=INFO"),
]


# The current ssh takes every case, against the current server. So does the distribution's ssh
# against its own, if it can read the case. The two mixed pairs take the systems' stock settings.
_PAIRS = [
    *(("ssh", "sshd", name) for name, case in CASES.items() if not case.current),
    *(("ssh-current", "sshd", name) for name in STOCK),
    *(("ssh", "sshd-current", name) for name in STOCK),
    *(("ssh-current", "sshd-current", name) for name in CASES),
]


@pytest.fixture(scope="module")
def worlds(shared_sandbox):
    shared_sandbox.start_daemon()  # with no agent, and none of a case's variables
    return {server: build_world(shared_sandbox, server) for server in ("sshd", "sshd-current")}


def build_world(shared_sandbox, server):
    values = world.build(shared_sandbox, server)
    file = values["d"] / "hashed"
    file.write_text("{at} {host}\n".format(**values))
    shared_sandbox.execute(program("ssh-keygen"), "-H", "-f", file, check=True)
    return values | {"hashed": file.read_text()}


def lay_out(case, here, values):
    """Write the case's files; return its host and environment."""
    values = values | {"here": here, "known": here / "known"}
    config = case.config.replace("; ", "\n") + COMMON + f"  IdentityFile {case.key}"
    for name, text in ({"config": config, "known": case.known} | case.files).items():
        (here / name).write_text(text.format(**values) + "\n", errors="surrogateescape")
    env = {name: value.format(**values) for name, value in case.env.items()}
    return case.host.format(**values), env | {"FARHAND_SSH_CONFIG": here / "config"}


def _reason(errors):
    """ssh's last line, passing over those that say only that its jump host's ssh has ended."""
    echoes = "UNKNOWN port 65535", "kex_exchange_identification", "stdio forwarding failed"
    lines = errors.splitlines()
    if "UNKNOWN port 65535" in lines[-1]:
        lines = [line for line in lines if not any(echo in line for echo in echoes)]
    # A channel's number depends on what else the login carries.
    return re.sub(r"^channel \d+: ", "", lines[-1].strip())


@pytest.mark.parametrize(("client", "server", "name"), _PAIRS)
def test_farhand_ends_where_ssh_does(shared_sandbox, worlds, client, server, name):
    values = worlds[server]
    sandbox, case, here = shared_sandbox, CASES[name], shared_sandbox.new_directory()
    host, env = lay_out(case, here, values)
    env["PATH"] = path_with_ssh(sandbox, client)
    command = [program(client), "-F", here / "config", *_FOR_A_COMMAND, host, _WHERE]
    by_ssh = sandbox.execute(*command, env=env)
    lay_out(case, here, values)  # ssh may have learnt a key
    with sandbox.connect(env=sandbox.environment(env)) as wire:
        try:
            if case.outcome in ("asyncssh", "ssh"):
                assert by_ssh.returncode == 0, by_ssh.stderr
                assert output(wire, host, _WHERE) == by_ssh.stdout.decode().removesuffix("\n")
                [connection] = connections(wire, host_name(host))
                assert connection["transport"] == case.outcome, connection["reason"]
            else:
                assert by_ssh.returncode == 255
                with fails(case.outcome) as failure:
                    wire.call("ls", host=host)
                assert _reason(by_ssh.stderr.decode()) in failure.message
        finally:
            wire.call("disconnect", host=host)
