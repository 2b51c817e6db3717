"""What could come next on a command line, read off each command's usage and options."""

import re
from typing import Any

from farhand.client.cli.calling import is_many, split_target
from farhand.client.cli.command import Command, Option
from farhand.client.cli.main import MODULES, load
from farhand.client.connection import Connection, greeting
from farhand.protocol.errors import FarhandError

Candidates = dict[str, str]  # whole words, each with a description or ""
_HOST_SECONDS = 2.5
# Places in a usage line where a path with no host is on this machine, not on the default host.
_LOCAL_BY_DEFAULT = ("SOURCE", "DESTINATION")


def candidates(words: list[str], typed: str) -> Candidates:
    """`words` are the finished ones after the program's name, and `typed` is the last."""
    if words in ([], ["help"]):
        found = {name: load(name).summary for name in MODULES if name.startswith(typed)}
    elif words[0] in MODULES:
        found = _Line(load(words[0]), words[1:]).candidates(typed)
    else:
        found = {}
    # A name with a control character could act on the terminal, or pass for two replies.
    return {t: about for t, about in found.items() if t.startswith(typed) and t.isprintable()}


def _slots(usage: str) -> list[str]:
    """A usage line's positional words, such as `start`, `ls|rm` or `[HOST:]PATH`."""
    usage = re.sub(r"\[OPTIONS\]|\[-[^]]*\]|(?<!\S)-\S+( [A-Z]+)?| \.\.\.", "", usage)
    return usage.split()


def _choices(slot: str) -> list[str]:
    return slot.strip("[]").split("|") if slot.islower() else []


def _next_slot(usage: str, positionals: list[str]) -> str:
    """Empty if the words so far do not fit this usage line."""
    slots = _slots(usage)
    for word in positionals:
        if not slots or (_choices(slots[0]) and word not in _choices(slots[0])):
            return ""
        if not slots[0].endswith("..."):
            del slots[0]
    return slots[0] if slots else ""


class _Line:
    """A command's arguments so far, read leniently."""

    def __init__(self, command: Command, words: list[str]) -> None:
        self._command = command
        self._options = {f"--{option.name}": option for option in command.options}
        self._options |= {f"-{option.short}": option for option in command.options if option.short}
        self._values: dict[str, str] = {}
        self._positionals: list[str] = []
        self._awaited: Option | None = None  # the option whose value comes next
        self._options_ended = False
        self._connection = Connection(greeting("cli", prompts=False))
        for word in words:
            self._take(word)

    def _take(self, word: str) -> None:
        if self._awaited is not None:
            self._values[self._awaited.name], self._awaited = word, None
        elif self._options_ended or not word.startswith("-") or word == "-":
            self._positionals.append(word)
        elif word == "--":
            self._options_ended = True
        elif word.startswith("--"):
            spelled, equals, value = word.partition("=")
            self._take_option(spelled, value if equals else None)
        else:
            for end, letter in enumerate(word[1:], 2):
                if self._take_option(f"-{letter}", word[end:] or None):
                    break

    def _take_option(self, spelled: str, value: str | None) -> bool:
        """Whether it is one that takes a value."""
        option = self._options.get(spelled)
        if option is None or not option.value:
            return False
        self._awaited = option
        if value is not None:
            self._take(value)
        return True

    def candidates(self, typed: str) -> Candidates:
        if self._awaited is not None:
            return dict.fromkeys(self._for_value(self._awaited, typed), "")
        if typed.startswith("-") and not self._options_ended:
            spelled, equals, value = typed.partition("=")
            if equals and spelled in self._options:
                values = self._for_value(self._options[spelled], value)
                return {f"{spelled}={text}": "" for text in values}
            return {f"--{option.name}": option.help for option in self._command.options}
        slots = {_next_slot(usage, self._positionals) for usage in self._command.usage.split("\n")}
        return {text: "" for slot in sorted(slots) for text in self._for_slot(slot, typed)}

    def _for_value(self, option: Option, typed: str) -> list[str]:
        if option.value in ("HOST", "HOSTS"):
            earlier = typed[: typed.rfind(",") + 1]
            return [earlier + host for host in self._hosts(typed[len(earlier) :])]
        if option.value == "DIR":
            return self._paths(self._values.get("host"), typed, directories=True)
        return self._paths("local", typed) if option.value == "FILE" else []

    def _for_slot(self, slot: str, typed: str) -> list[str]:
        kind = re.sub(r"\[HOST:\]|[][.]", "", slot)
        if kind == "HOST":
            return self._hosts(typed)
        if kind == "FENCE":
            return [str(fence["fence"]) for fence in self._rows("fences", "fences")]
        if "[HOST:]" not in slot:
            return _choices(slot)
        named = split_target(typed)[0] if typed else None
        head = f"{named}:" if named else ""
        host = named or ("local" if kind in _LOCAL_BY_DEFAULT else self._values.get("host"))
        if kind == "JOB":
            names = [job["job"] for job in self._on_host(host, "job_list", "jobs")]
        else:
            names = self._paths(host, typed[len(head) :], directories=kind == "DIR")
        if named:
            return [head + name for name in names]
        # These would be taken for an option, a home directory or a host; after ./ they are not.
        names = [name for name in names if not re.match(r"-|~(?!/)|[^/]*:", name)]
        hosts = [] if "/" in typed or "host" in self._values else self._hosts(typed)
        return names + [f"{host}:" for host in hosts]

    def _hosts(self, typed: str) -> list[str]:
        user = typed[: typed.rfind("@") + 1]
        return [user + host for host in self._rows("hosts", "hosts")]

    def _paths(self, host: str | None, typed: str, *, directories: bool = False) -> list[str]:
        parent = typed[: typed.rfind("/") + 1]
        start, cwd = typed[len(parent) :], self._values.get("cwd")
        paths = []
        for entry in self._on_host(host, "ls", "entries", path=parent or ".", cwd=cwd, stream=True):
            name, is_directory = entry["name"], "directory" in _types(entry)
            shown = name.startswith(start) and (start or not name.startswith("."))
            if shown and (is_directory or not directories):
                paths.append(parent + name + "/" * is_directory)
        return paths

    def _on_host(self, host: str | None, method: str, field: str, **params: object) -> list[Any]:
        if is_many(host):
            return []
        return self._rows(method, field, host=host, timeout=_HOST_SECONDS, **params)

    def _rows(self, method: str, field: str, **params: object) -> list[Any]:
        rows: list[Any] = []
        try:
            result = self._connection.call(method, params, lambda part: rows.extend(part[field]))
        except FarhandError:
            return []  # running the command will say what is wrong
        return [*rows, *result.get(field, ())]


def _types(entry: dict[str, Any]) -> tuple[str, str | None]:
    return entry["type"], entry.get("target_type")
