"""Doctor's check of the ssh-agent that a host's ssh config names or forwards."""

from contextlib import suppress

import trio

from farhand.daemon.requests.route import Route
from farhand.daemon.transports.ssh.agents import forwarded_agent, forwards_agent, identity_agent
from farhand.protocol import methods, requests
from farhand.protocol.methods import Access

_LIST_KEYS = b"\0\0\0\1\x0b"  # SSH_AGENTC_REQUEST_IDENTITIES, after its length
_ANSWER_SECONDS = 3
# ssh-add exits with 1 both for an agent without keys and for a socket that hangs up.
_ON_HOST = """
test -S "$SSH_AUTH_SOCK" || exit
command -v ssh-add >/dev/null || exit 0
ssh-add -l >/dev/null || ssh-add -l | grep -q 'no identities'
"""
_START_ONE = 'start one with `eval "$(ssh-agent)"` and `ssh-add`, or correct the ssh config'


async def check_agent(route: Route) -> tuple[str, str | None] | None:
    """What was found and, if it is a fault, its fix. None if the config asks for no agent."""
    resolved, env = route.exchange.core.pool.ssh_settings(route.host), route.login_context.env
    if resolved is None:
        return None
    forwards = forwards_agent(resolved)
    agents = {"ForwardAgent": forwarded_agent(resolved, env)} if forwards else {}
    if resolved.get("identityagent", "none") not in ("none", "SSH_AUTH_SOCK"):
        agents["IdentityAgent"] = identity_agent(resolved, env)
    for setting, path in agents.items():
        if path is None:
            return f"the ssh config sets {setting}, but this client has no agent", _START_ONE
        if not await _answers(path):
            return f"the ssh config sets {setting}, but no agent answers at {path}", _START_ONE
    if not agents:
        return None
    detail = f"{next(iter(agents.values()))} answers"
    # Only commands use a forwarded agent, and sudo does not pass it on.
    if not forwards or route.sudo or route.rules.objection(Access.COMMAND, sudo=False):
        return detail, None
    if (await route.call(methods.BASH, requests.Bash(command=_ON_HOST)))["exit_code"] == 0:
        return f"{detail}, and is forwarded", None
    return (
        f"{detail}, but commands on the host cannot reach it",
        "check the server's AllowAgentForwarding, the key's options in authorized_keys, and "
        "start-up files that set SSH_AUTH_SOCK; end any ControlMaster that has no agent; "
        f"then run `farhand disconnect {route.host.name}`",
    )


async def _answers(path: str) -> bool:
    with (
        trio.move_on_after(_ANSWER_SECONDS),
        suppress(OSError, ValueError, trio.BrokenResourceError),
    ):
        async with await trio.open_unix_socket(path) as agent:
            await agent.send_all(_LIST_KEYS)
            return bool(await agent.receive_some())
    return False
