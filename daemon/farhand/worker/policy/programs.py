"""What well-known programs do to the files that their arguments name. Any other only reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

READS, WRITES = "reads", "writes"
REMOVES = "removes"  # the name itself, with all beneath it
SWEEPS = "sweeps"  # it may change anything beneath the directory
RECEIVES, RECEIVES_TREE = "receives", "receives a tree"  # the destination of a copy or a move
RUNS, INTERPRETS = "runs", "interprets"  # the word is shell text; it is code in another language
TEXT = "text"  # the word names no file

SHELLS = re.compile(r"(ba|da|z|k|a)?sh|su")
INTERPRETERS = re.compile(r"python[\d.]*|node|perl|ruby|php")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


class Use(NamedTuple):
    kind: str
    word: str
    source: str = ""  # what is received
    guessed: bool = False  # whether the working directory was not known


def _table(rows: dict[str, str]) -> dict[str, list[str]]:
    return {name: value.split() for names, value in rows.items() for name in names.split()}


# The words that go before a command, each with those of its options that take a value.
_PREFIXES = _table(
    {
        "! { if then elif else while until do time nohup exec command builtin setsid busybox": "",
        "sudo doas": "-u -g -h -p -C -D --user --group",
        "env": "-u --unset",
        "nice ionice": "-n -c",
        "timeout": "-s -k --signal --kill-after",
        "stdbuf": "-i -o -e",
        "xargs": "-I -n -P -d -L -s -E",
    }
)
# Options that take a value, by what is done with it.
_TEXT_OPTIONS = _table(
    {
        "grep egrep fgrep": "-e -m -A -B -C --regexp --include",
        "rg": "-e -g -t -T -m -A -B -C -r --regexp --glob --iglob --type",
        "sed": "-e --expression",
        "awk gawk": "-F -v",
        "git": "-m -S -G --message --grep",
        "gh": "-t -b --title --body",
        "install mkdir mkfifo": "-m -o -g --mode --owner --group",
        "truncate": "-s --size",
        "touch": "-d -t --date",
        "rsync": "-e -f --filter --include",
        "scp": "-P -o",
        "ls tree": "-I --ignore",
        "zip diff": "-x",
    }
)
_READ_OPTIONS = _table(
    {
        "grep egrep fgrep rg sed awk gawk": "-f --file",
        "touch truncate": "-r --reference",
        "chmod chown chgrp": "--reference",
        "patch scp": "-i",
        "tar": "-f -C --file --directory",
        "git": "-C",
        "cp mv ln install": "-t --target-directory",
    }
)
_WRITE_OPTIONS = _table(
    {
        "sort curl cc gcc g++ clang go rustc pandoc shuf patch": "-o --output",
        "wget": "-O -o -P --output-document --directory-prefix",
        "unzip": "-d",
    }
)
_EXCLUSIONS = ("--exclude", "--exclude-dir", "--ignore")
_TAKE_NO_FILES = re.compile(r"echo|printf|:|true|false|case|for|unset|which|type|basename|dirname")
_START_WITH_TEXT = re.compile(r"[ef]?grep|rg|sed|g?awk|jq|ch(mod|own|grp)")
_REMOVERS = re.compile(r"rm|rmdir|unlink")
_COPIERS = re.compile(r"cp|mv|ln|install|rsync|scp")
_WRITERS = re.compile(
    r"ch(mod|own|grp)|mkdir|mkfifo|tee|touch|truncate|shred|sponge|patch|dos2unix|n?vim?|nano|ed"
)
_COMPRESSORS = re.compile(r"g(un)?zip|b(un)?zip2|(un)?xz")


def without_prefixes(words: list[str]) -> tuple[list[str], list[str]]:
    """Split off what comes before the program: keywords, assignments, and the likes of `sudo`."""
    index, valued = 0, None
    while index < len(words):
        word = words[index]
        if (name := word.rpartition("/")[2]) in _PREFIXES:
            valued = _PREFIXES[name]
        elif valued is not None and re.match(r"-|[\d.]+[smhd]?\Z", word):
            index += word in valued
        elif not ASSIGNMENT.match(word):
            break
        index += 1
    return words[:index], words[index:]


class _Arguments:
    def __init__(self, program: str, words: list[str]) -> None:
        self.kinds = dict.fromkeys(_EXCLUSIONS, TEXT)  # of the options that take a value
        for kind, table in (TEXT, _TEXT_OPTIONS), (READS, _READ_OPTIONS), (WRITES, _WRITE_OPTIONS):
            self.kinds.update(dict.fromkeys(table.get(program, ()), kind))
        if INTERPRETERS.fullmatch(program):
            self.kinds.update(dict.fromkeys(("-c", "-e", "--eval"), INTERPRETS))
        self.options: list[tuple[str, str]] = []
        self.operands: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                follows = name in self.kinds and not equals
                self.options.append((name, next(rest, "") if follows else value))
            elif word.startswith("-"):
                self._add_letters(word, rest)
            else:
                self.operands.append(word)

    def _add_letters(self, word: str, rest: Iterator[str]) -> None:
        for position, letter in enumerate(word[1:20], 2):
            if f"-{letter}" in self.kinds:
                return self.options.append((f"-{letter}", word[position:] or next(rest, "")))
            self.options.append((f"-{letter}", ""))

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


def uses_of(program: str, words: list[str]) -> Iterator[Use]:
    """`words` are the program's arguments."""
    if _TAKE_NO_FILES.fullmatch(program):
        return
    if program == "find":
        yield from _find(words)
        return
    if program == "tar" and words and words[0].isalpha():
        words = [f"-{letter}" for letter in sorted(words[0], key="f".__eq__)] + words[1:]
    arguments = _Arguments(program, words)
    for name, value in arguments.options:
        if value and (kind := arguments.kinds.get(name, READS)) != TEXT:
            yield Use(kind, value)
    yield from _operand_uses(program, arguments)


def _operand_uses(program: str, arguments: _Arguments) -> Iterator[Use]:
    operands, given = arguments.operands, arguments.values
    if _START_WITH_TEXT.fullmatch(program):
        if program.startswith("ch"):  # a mode such as -w has been taken for an option
            elsewhere = given("--reference", "-w", "-x", "-r")
        else:
            elsewhere = given("-e", "-f", "--regexp", "--expression", "--file", "--files")
        operands = operands if elsewhere else operands[1:]
    if program == "eval" or (SHELLS.fullmatch(program) and given("-c")):
        yield Use(RUNS, " ".join(operands))
    elif _COPIERS.fullmatch(program) and not (program == "install" and given("-d")):
        yield from _copy(program, arguments)
    elif program == "git":
        yield from _git(arguments)
    else:
        kind = _kind_of_operands(program, arguments)
        yield from (Use(kind, word) for word in operands)
        yield from (Use(WRITES, word) for word in _outputs(program, arguments))


def _kind_of_operands(program: str, arguments: _Arguments) -> str:
    given = arguments.values
    if _REMOVERS.fullmatch(program):
        return REMOVES
    if _WRITERS.fullmatch(program) or program == "install":
        return SWEEPS if program.startswith("ch") and given("-R", "--recursive") else WRITES
    if program in ("sed", "perl", "ruby") and given("-i", "--in-place"):
        return WRITES
    if _COMPRESSORS.fullmatch(program) and not given("-c", "-l", "-t", "--stdout"):
        return WRITES
    return READS


def _outputs(program: str, arguments: _Arguments) -> list[str]:
    operands, given = arguments.operands, arguments.values
    if program == "dd":
        return [word[len("of=") :] for word in operands if word.startswith("of=")]
    if program == "tar" and given("-x", "--extract"):
        return [] if given("-O") else given("-C", "--directory") or ["."]
    if program == "tar" and given("-c", "-r", "-u", "--create"):
        return [name for name in given("-f", "--file") if name != "-"]
    return operands[:1] if program == "zip" else []


def _copy(program: str, arguments: _Arguments) -> Iterator[Use]:
    sources, given = list(arguments.operands), arguments.values
    named = [value for value in given("-t", "--target-directory") if value]
    destination = f"{named[-1]}/" if named else "."
    if not named and len(sources) > 1:
        destination = sources.pop()
    whole = program == "mv" or given("-r", "-R", "-a", "--recursive", "--archive")
    for source in sources:
        yield Use(REMOVES if program == "mv" else READS, source)
        if (program == "rsync" and source.endswith("/")) or given("-T", "--no-target-directory"):
            source += "/."
        if program in ("rsync", "scp") and re.match(r"[^/]*:", destination):
            continue  # it is on another host
        yield Use(RECEIVES_TREE if whole else RECEIVES, destination, source)
        if program == "rsync" and given("--delete") and not given("--exclude", "-n", "--dry-run"):
            yield Use(SWEEPS, f"{destination}/{source.rpartition('/')[2]}")


def _git(arguments: _Arguments) -> Iterator[Use]:
    action, *operands = arguments.operands or [""]
    index_only = arguments.values("--cached", "--staged", "-n", "--dry-run")
    if action == "check-ignore" or (action == "rm" and index_only):
        return
    changes = action in ("rm", "mv", "restore", "checkout", "clean") and not index_only
    directory = "".join(f"{value}/" for value in arguments.values("-C"))
    for word in operands:
        yield Use(WRITES if changes else READS, word if word.startswith("/") else directory + word)


def _find(words: list[str]) -> Iterator[Use]:
    words = [word for word in words if word not in ("-H", "-L", "-P")]
    count = next(
        (i for i, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words)
    )
    starts, expression = words[:count] or ["."], words[count:]
    changes = "-delete" in expression
    actions = [i for i, word in enumerate(expression) if word in ("-exec", "-execdir", "-ok")]
    for index in actions[:4]:
        rest = expression[index + 1 :]
        end = next((i for i, word in enumerate(rest) if word in (";", "+")), len(rest))
        program, *arguments = without_prefixes(rest[:end])[1] or [""]
        if (program := program.rpartition("/")[2]) != "find":
            for use in uses_of(program, arguments):
                if "{}" not in use.word:
                    yield use
                elif use.kind in (WRITES, REMOVES, SWEEPS):
                    changes = True
    narrowed = {"-prune", "-path", "-maxdepth"}.intersection(expression)
    kind = READS if not changes else WRITES if narrowed else SWEEPS
    yield from (Use(kind, start) for start in starts)
