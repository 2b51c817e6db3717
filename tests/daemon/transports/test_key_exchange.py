"""The server's own log shows that farhand agrees on the key exchange that ssh does."""

import re

import pytest

from tests.daemon.transports.world import path_with_ssh
from tests.support.connecting import connections
from tests.support.programs import program

_SNTRUP = "sntrup761x25519-sha512@openssh.com"
_GROUP_EXCHANGE = "diffie-hellman-group-exchange-sha256"


@pytest.mark.parametrize(
    ("client", "served", "transport"),
    [
        ("ssh-current", f"curve25519-sha256,{_SNTRUP},mlkem768x25519-sha256", "asyncssh"),
        ("ssh-current", f"curve25519-sha256,{_SNTRUP}", "ssh"),
        ("ssh-current", "ecdh-sha2-nistp256,curve25519-sha256", "asyncssh"),
        ("ssh", f"curve25519-sha256,{_SNTRUP}", "ssh"),
        ("ssh", _GROUP_EXCHANGE, "ssh"),
    ],
)
def test_the_exchange_is_that_of_ssh_and_costs_no_failed_login(sandbox, client, served, transport):
    options = [f"KexAlgorithms {served}", "LogLevel DEBUG1"]
    sshd = sandbox.add_host("box", sshd_options=options, sshd_program="sshd-current").sshd
    sandbox.add_host("alias", sshd=sshd)
    sandbox.execute(program(client), "-F", sandbox.ssh_config, "box", "true", check=True)
    wire = sandbox.connect(env=sandbox.environment({"PATH": path_with_ssh(sandbox, client)}))
    for name in "box", "alias":
        wire.call("login", host=name)
        [connection] = connections(wire, name)
        assert connection["transport"] == transport
        assert ("key exchange" in connection["reason"]) == (transport == "ssh")
    log = sshd.log_text()
    assert len(set(re.findall(r"kex: algorithm: (\S+)", log))) == 1
    assert len(re.findall(r"userauth-request .* method none", log)) == sshd.logins() == 3
    # Only the first name pays for finding out.
    assert log.count("Connection from") == 3 + (transport == "ssh")
