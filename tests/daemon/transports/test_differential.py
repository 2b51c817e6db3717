"""farhand and ssh are given the same configuration, and must come to the same end."""

import pytest

from tests.daemon.transports import world
from tests.daemon.transports.configurations import CASES, COMMON
from tests.support.connecting import connections, output
from tests.support.programs import program
from tests.support.wire import fails

_WHERE = 'echo "$SERVER $(id -un) $SENT ${SSH_AUTH_SOCK:+agent} ${SSH_CONNECTION#* * }"'
# What ssh needs to be told before it runs a command of ours, whatever the configuration.
_FOR_A_COMMAND = [
    *("-T", "-oRemoteCommand=none", "-oPermitLocalCommand=no", "-oSessionType=default"),
    *("-oForkAfterAuthentication=no", "-oLogLevel=INFO"),
]


@pytest.fixture(scope="module")
def values(shared_sandbox):
    values = world.build(shared_sandbox)
    file = values["d"] / "hashed"
    file.write_text("{at} {host}\n".format(**values))
    shared_sandbox.execute(program("ssh-keygen"), "-H", "-f", file, check=True)
    shared_sandbox.start_daemon()  # with no agent, and none of a case's variables
    return values | {"hashed": file.read_text()}


def lay_out(case, here, values):
    """Write the case's files; return its host and environment."""
    values = values | {"here": here, "known": here / "known"}
    config = case.config.replace("; ", "\n") + COMMON + f"  IdentityFile {case.key}"
    for name, text in ({"config": config, "known": case.known} | case.files).items():
        (here / name).write_text(text.format(**values) + "\n", errors="surrogateescape")
    env = {name: value.format(**values) for name, value in case.env.items()}
    return case.host.format(**values), env | {"FARHAND_SSH_CONFIG": here / "config"}


@pytest.mark.parametrize("name", CASES)
def test_farhand_ends_where_ssh_does(shared_sandbox, values, name):
    sandbox, case, here = shared_sandbox, CASES[name], shared_sandbox.new_directory()
    host, env = lay_out(case, here, values)
    command = [program("ssh"), "-F", here / "config", *_FOR_A_COMMAND, host, _WHERE]
    by_ssh = sandbox.execute(*command, env=env)
    lay_out(case, here, values)  # ssh may have learnt a key
    with sandbox.connect(env=sandbox.environment(env)) as wire:
        try:
            if case.outcome in ("asyncssh", "ssh"):
                assert by_ssh.returncode == 0, by_ssh.stderr
                assert output(wire, host, _WHERE) == by_ssh.stdout.decode().removesuffix("\n")
                [connection] = connections(wire, host)
                assert connection["transport"] == case.outcome, connection["reason"]
            else:
                assert by_ssh.returncode == 255
                with fails(case.outcome) as failure:
                    wire.call("ls", host=host)
                assert by_ssh.stderr.decode().splitlines()[-1].strip() in failure.message
        finally:
            wire.call("disconnect", host=host)
