from farhand.client.cli import output
from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import ON_HOST, PATH
from farhand.client.cli.printers import Printer
from farhand.client.connection import Fields


class _Facts(Printer):
    def result(self, result: Fields) -> None:
        facts = result | {
            "mode": f"{result['mode']:04o}",
            "mtime": output.timestamp(result["mtime"]),
        }
        self.out("".join(f"{key:12}{output.name(str(value))}\n" for key, value in facts.items()))


COMMAND = Command(
    Usage(lambda arguments, target: call_on_path(arguments, "stat", target, _Facts), PATH),
    summary="Show a path's type, size, mode and version",
    options=ON_HOST,
    examples=("farhand stat web1:/etc/hosts",),
)
