from farhand.client.cli.calls import call_daemon
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import JSON
from farhand.client.connection import Fields


def _hosts_text(result: Fields) -> str:
    return "".join(f"{host}\n" for host in result["hosts"])


COMMAND = Command(
    Usage(lambda arguments: call_daemon(arguments, "hosts", _hosts_text)),
    summary="List the hosts that the ssh config names",
    options=(JSON,),
    examples=("farhand hosts",),
)
