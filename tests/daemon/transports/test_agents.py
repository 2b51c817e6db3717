"""A connection that clients share forwards a live agent, and doctor says when there is none."""

from tests.support import doctor
from tests.support.agent import Agent
from tests.support.connecting import both_transports, output, transports
from tests.support.programs import program
from tests.support.sshd import make_key
from tests.support.waiting import wait_until
from tests.support.wire import fails

_KEYS = "ssh-add -L 2>/dev/null | cut -d' ' -f1,2"


def new_agent(sandbox):
    """An agent, its one key, and the variables of a client that has it."""
    directory = sandbox.new_directory()
    key = make_key(directory / "key")
    agent = sandbox.own(Agent(directory / "agent", [directory / "key"]))
    return agent, key, {"SSH_AUTH_SOCK": agent.socket}


@both_transports
def test_the_live_agent_is_forwarded_without_another_login(sandbox, transport):
    host = sandbox.add_host("box", options=["ForwardAgent yes"], transport=transport)
    bare = sandbox.connect()
    assert output(bare, "box", _KEYS) == ""

    first, first_key, env = new_agent(sandbox)
    early = sandbox.connect(env=sandbox.environment(env))
    assert output(early, "box", _KEYS) == first_key
    assert output(bare, "box", _KEYS) == first_key

    _, second_key, env = new_agent(sandbox)
    assert output(sandbox.connect(env=sandbox.environment(env)), "box", _KEYS) == second_key
    assert output(early, "box", _KEYS) == first_key
    first.close()
    assert output(early, "box", _KEYS) == second_key
    assert (transports(bare, "box"), host.sshd.logins()) == ([transport], 1)

    assert list(sandbox.socket.parent.glob("agent.*"))
    bare.call("disconnect", host="box")
    wait_until(lambda: not list(sandbox.socket.parent.glob("agent.*")))
    assert output(bare, "box", _KEYS) == ""


@both_transports
def test_a_login_does_not_borrow_another_clients_agent(sandbox, transport):
    host = sandbox.add_host("box", options=["ForwardAgent yes"], transport=transport)
    agent = sandbox.own(Agent(sandbox.root / "agent", [host.sshd.client_key]))
    host.sshd.client_key.unlink()  # its public half remains
    owner = sandbox.connect(env=sandbox.environment({"SSH_AUTH_SOCK": agent.socket}))
    assert owner.call("login", host="box")["transport"] == transport
    owner.call("disconnect", host="box")
    with fails("auth_required"):
        sandbox.connect().call("ls", host="box")
    wait_until(lambda: not list(sandbox.socket.parent.glob("agent.*")))


@both_transports
def test_a_key_that_is_limited_to_one_hop_stays_hidden_from_the_host(sandbox, transport):
    sandbox.add_host("box", options=["ForwardAgent yes"], transport=transport)
    _, open_key, env = new_agent(sandbox)
    limited, known = sandbox.root / "limited", sandbox.root / "elsewhere"
    make_key(limited)
    known.write_text(f"elsewhere {open_key}\n")
    sandbox.execute(
        program("ssh-add"), "-H", known, "-h", "elsewhere", limited, env=env, check=True
    )
    assert output(sandbox.connect(env=sandbox.environment(env)), "box", _KEYS) == open_key


@both_transports
def test_a_named_agent_is_forwarded_in_place_of_the_clients(sandbox, transport):
    sandbox.add_host("box", options=["ForwardAgent $OTHER"], transport=transport)
    (_, _, env), (other, key, _) = new_agent(sandbox), new_agent(sandbox)
    wire = sandbox.connect(env=sandbox.environment(env | {"OTHER": other.socket}))
    assert output(wire, "box", _KEYS) == key


def test_doctor_reports_an_agent_that_is_missing_dead_or_not_forwarded(sandbox):
    host = sandbox.add_host("box", options=["ForwardAgent yes"])
    sandbox.add_host("shut", options=["ForwardAgent yes"], sshd_options=["AllowAgentForwarding no"])
    sandbox.add_host("named", sshd=host.sshd, options=[f"IdentityAgent {sandbox.root}/gone"])
    sandbox.add_host("plain", sshd=host.sshd)
    agent, _, env = new_agent(sandbox)

    def check(name, env=None):
        return doctor.parse(sandbox.run("doctor", "--json", name, env=env)).get("agent")

    def fault(name, env=None):
        found = check(name, env)
        assert not found["ok"]
        return found["detail"]

    assert check("plain") is None
    assert "has no agent" in fault("box")
    assert check("box", env)["ok"]
    sandbox.execute(program("ssh-add"), "-D", env=env, check=True)
    assert check("box", env)["ok"]
    assert "cannot reach it" in fault("shut", env)
    assert "IdentityAgent, but no agent answers" in fault("named", env)
    agent.close()
    assert "no agent answers" in fault("box", env)


def test_an_entered_host_gets_the_agent_of_a_later_client(sandbox):
    sandbox.add_host("box", options=["ForwardAgent yes"])
    (sandbox.config_dir / "config.toml").write_text('[hosts.app]\nvia = "box"\nenter = ["env"]\n')
    assert output(sandbox.connect(), "app", _KEYS) == ""
    _, key, env = new_agent(sandbox)
    assert output(sandbox.connect(env=sandbox.environment(env)), "app", _KEYS) == key
