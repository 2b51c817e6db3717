"""The part of setting up that is the same for every agent."""

import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farhand.client.connection import Fields
from farhand.client.launch import claude, codex, gemini, opencode, pi
from farhand.client.launch.note import opening_note
from farhand.client.launch.plan import Plan
from farhand.client.setup import installation
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory, socket_path, xdg_directory

AGENTS = {
    "claude": claude.AGENT,
    "codex": codex.AGENT,
    "opencode": opencode.AGENT,
    "gemini": gemini.AGENT,
    "pi": pi.AGENT,
}
_STARTED = "started"  # a file that the server's script leaves


def find_program(agent: str) -> str:
    if not (program := shutil.which(agent)):
        raise FarhandError("config", f"there is no {agent} on PATH; install it and log in to it")
    return os.path.abspath(program)


@contextmanager
def prepared(
    agent: str, program: str, client: str, project: Fields, words: list[str]
) -> Iterator[Plan]:
    """`project` is the result of the method of that name."""
    host, path = project["host"], project["path"]
    root = Path(xdg_directory("XDG_STATE_HOME", ".local/state"), "farhand/agents")
    directory = root / agent / _directory_name(host, path)
    for each in root.parent, root, directory:
        make_private_directory(str(each))
    with tempfile.TemporaryDirectory(prefix="run-", dir=root) as scratch:
        script = Path(scratch, "serve.sh")
        plan = Plan(
            agent=agent,
            program=program,
            host=host,
            path=path,
            client=client,
            note=opening_note(project),
            server=["/bin/sh", str(script)],
            directory=directory,
            scratch=Path(scratch),
            env=_environment(directory),
            words=words,
        )
        plan.write(script, _server_script(plan))
        AGENTS[agent].prepare(plan)
        yield plan


def _directory_name(host: str, path: str) -> str:
    digest = hashlib.sha256(ascii((host, path)).encode()).hexdigest()[:12]
    label = re.sub(r"[^A-Za-z0-9]+", "-", f"{host[:30]}-{os.path.basename(path)[:30]}")
    return f"{label.strip('-')}-{digest}"


def _environment(directory: Path) -> dict[str, str]:
    env = dict(os.environ, PWD=str(directory), FARHAND_SOCKET=socket_path())
    if (config := env.get("FARHAND_SSH_CONFIG", "none")) not in ("", "none"):
        env["FARHAND_SSH_CONFIG"] = os.path.abspath(config)
    # Some people keep their home in git, which the agent would take for the project.
    env["GIT_CEILING_DIRECTORIES"] = str(directory.parent)
    return env


def _server_script(plan: Plan) -> str:
    """In an agent's config, a `$` or `{` in the project's path would be expanded."""
    options = [f"--host={plan.host}", f"--cwd={plan.path}", f"--name={plan.client}"]
    command = shlex.join([*installation.command(), "mcp", *options])
    return f": > {shlex.quote(str(plan.scratch / _STARTED))}\nexec {command}\n"


def server_was_ignored(plan: Plan) -> bool:
    return AGENTS[plan.agent].kind == "mcp" and not (plan.scratch / _STARTED).exists()
