"""pi, whose tools the extension replaces."""

from farhand.client.launch.plan import Agent, Plan
from farhand.client.setup import plugins


def _prepare(plan: Plan) -> None:
    plan.require_flags("--extension", "--no-builtin-tools")
    loader = plan.write(plan.scratch / "farhand.js", plugins.pi_loader(plan.client))
    plan.write(plan.directory / "AGENTS.md", plan.note)
    plan.env |= {"FARHAND_PI_RUN": "1", "PI_SSH_HOSTS": ""}
    plan.arguments += ["--no-builtin-tools", "--extension", loader]
    plan.arguments += [f"--ssh-host={plan.host}", f"--ssh-cwd={plan.path}"]


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "CLAUDE.md"),
    refused=("--ssh-host", "--ssh-hosts", "--ssh-cwd", "-nc", "--no-context-files"),
    kind="pi",
)
