"""How a command is declared. Parsing, help and completion all read these declarations."""

from collections.abc import Callable, Collection, Sequence

from farhand.protocol.errors import FarhandError

_CONNECTION_ERRORS = ("unreachable", "host_key", "auth_required", "outcome_unknown")
_USAGE_ERRORS = ("invalid_request", "config", "version_mismatch")


class UsageError(Exception):
    pass


class Kind:
    """What an operand or a value names, and so what completion offers. `enum` is slow to import."""

    TEXT = "text"
    HOST = "host"  # or several, separated by commas
    FENCE = "fence"
    LOCAL_FILE = "local file"
    CWD = "cwd"  # a directory on the host that -H names
    PATH = "path"
    DIRECTORY = "directory"
    COPY_PATH = "copy path"  # without a host it is on this machine, not on the default host
    JOB = "job"
    TARGETS = (PATH, DIRECTORY, COPY_PATH, JOB)  # these may start with `HOST:`


class Option:
    """`Option("-H --host HOST", ...)`: an optional short name, the long one, and any value."""

    def __init__(self, spelling: str, help: str, kind: str = Kind.TEXT) -> None:
        words = spelling.split()
        self.spelling, self.help, self.kind = spelling, help, kind
        self.short = "" if words[0].startswith("--") else words.pop(0)[1:]
        self.name = words[0][2:]
        self.takes_value = len(words) > 1


class Operand:
    """An argument that is known by its position."""

    def __init__(
        self,
        name: str,
        kind: str = Kind.TEXT,
        *,
        choices: Collection[str] = (),
        optional: bool = False,
        repeated: bool = False,
    ) -> None:
        self.name, self.kind, self.choices = name, kind, choices
        self.optional, self.repeated = optional, repeated


class Usage:
    """One way to call a command. `run` gets the `Arguments`, then each operand that was given.

    `action` is the first word, for a command with several usages, such as `job start`.
    `options` is how the usage line shows them.
    """

    def __init__(
        self,
        run: Callable[..., int],
        *operands: Operand,
        action: str = "",
        options: str = "[OPTIONS]",
    ) -> None:
        self.run, self.operands, self.action, self.options = run, operands, action, options

    def operand_at(self, position: int) -> Operand | None:
        for index, operand in enumerate(self.operands):
            if index == position or operand.repeated:
                return operand
        return None

    def check(self, words: list[str]) -> None:
        for position, word in enumerate(words):
            if (operand := self.operand_at(position)) is None:
                raise UsageError(f"unexpected argument {word!r}")
            if operand.choices and word not in operand.choices:
                choices = ", ".join(operand.choices)
                raise UsageError(f"{operand.name} must be one of {choices}, not {word!r}")
        for operand in self.operands[len(words) :]:
            if not operand.optional:
                raise UsageError(f"{operand.name} is missing")


class Command:
    def __init__(
        self,
        *usages: Usage,
        summary: str,
        options: Sequence[Option] = (),
        details: str = "",
        examples: Sequence[str] = (),
        failure_status: int = 1,
    ) -> None:
        """`failure_status` is higher where 1 has another meaning, as it has for grep and bash."""
        self.usages = {usage.action: usage for usage in usages}
        self.summary, self.details, self.examples = summary, details, examples
        self.options = (*options, Option("-h --help", "show this help"))
        self._failure_status = failure_status
        self.usage_status = max(2, failure_status)

    def is_given_a_command(self, words: list[str]) -> bool:
        """Whether the words hold a shell command, to which a `-h` could belong, as in `df -h`."""
        for action, usage in self.usages.items():
            if any(operand.name == "COMMAND" for operand in usage.operands):
                return bool(words[1:] and words[0] == action if action else words)
        return False

    def select_usage(self, words: list[str]) -> tuple[Usage, list[str]]:
        """The usage that the words call for, and those of them that are its operands."""
        if words and words[0] and words[0] in self.usages:
            return self.usages[words[0]], words[1:]
        if "" not in self.usages:
            raise UsageError(f"say what to do: {', '.join(self.usages)}")
        return self.usages[""], words

    def status_for(self, error: FarhandError) -> int:
        if error.code == "timeout":
            return 124
        if error.code in _CONNECTION_ERRORS:
            return 255
        return self.usage_status if error.code in _USAGE_ERRORS else self._failure_status
