"""How a command is declared, and its arguments read."""

from __future__ import annotations

import getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from farhand.protocol.errors import FarhandError

_CONNECTION_TROUBLE = ("unreachable", "host_key", "auth_required", "outcome_unknown")
_MISTAKES = ("invalid_request", "config", "version_mismatch")


class UsageError(Exception):
    pass


class Option:
    """`Option("-H --host HOST", ...)`: an optional short name, the long one, and any value."""

    def __init__(self, spelling: str, help: str) -> None:
        words = spelling.split()
        self.spelling = spelling
        self.help = help
        self.short = "" if words[0].startswith("--") else words.pop(0)[1:]
        self.name = words[0][2:]
        self.value = words[1] if len(words) > 1 else ""


HELP = Option("-h --help", "show this help")
JSON = Option("--json", "print the result, or the error, as JSON")


class Command:
    def __init__(
        self,
        run: Callable[[Arguments], int],
        *,
        usage: str,
        summary: str,
        options: Sequence[Option] = (),
        details: str = "",
        examples: Sequence[str] = (),
        failure_status: int = 1,
    ) -> None:
        """`failure_status` is raised where lower ones have a meaning, as for grep and bash."""
        self.run = run
        self.usage = usage
        self.summary = summary
        self.options = (*options, HELP)
        self.details = details
        self.examples = examples
        self._failure_status = failure_status
        self.usage_status = max(2, failure_status)

    def status_for(self, error: FarhandError) -> int:
        if error.code == "timeout":
            return 124
        if error.code in _CONNECTION_TROUBLE:
            return 255
        return self.usage_status if error.code in _MISTAKES else self._failure_status


class Arguments:
    def __init__(self, command: Command, argv: list[str]) -> None:
        options = command.options
        shorts = "".join(o.short + ":" * bool(o.value) for o in options if o.short)
        longs = [o.name + "=" * bool(o.value) for o in options]
        try:
            pairs, self.words = getopt.gnu_getopt(argv, shorts, longs)
        except getopt.GetoptError as error:
            raise UsageError(error.msg) from error
        self.argv = argv
        names = {f"-{option.short}": option.name for option in options}
        self._values: dict[str, list[str]] = {}
        for spelled, value in pairs:
            self._values.setdefault(names.get(spelled, spelled[2:]), []).append(value)

    def flag(self, name: str) -> bool:
        return name in self._values

    def texts(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str | None:
        values = self.texts(name)
        if len(set(values)) > 1:
            raise UsageError(f"--{name} can be given only once")
        return values[0] if values else None

    def integer(self, name: str) -> int | None:
        text = self.text(name)
        if text is not None and not (text.removeprefix("-").isdecimal() and len(text) < 18):
            raise UsageError(f"--{name} needs a whole number, not {text!r}")
        return None if text is None else int(text)

    def seconds(self, name: str) -> float | None:
        text = self.text(name)
        if text is not None and not (text.replace(".", "", 1).isdecimal() and float(text)):
            raise UsageError(f"--{name} needs a number of seconds above 0, not {text!r}")
        return None if text is None else float(text)

    def positional(self, *names: str, defaults: Sequence[str] = ()) -> list[str]:
        """Exactly these words; the last ones may be left to `defaults`."""
        missing = len(names) - len(self.words)
        if missing < 0:
            raise UsageError(f"unexpected argument {self.words[len(names)]!r}")
        if missing > len(defaults):
            raise UsageError(f"{names[len(self.words)]} is missing")
        return [*self.words, *defaults[len(defaults) - missing :]]
