"""Refusing a command that would read a denied path or change a guarded one.

This is a best effort against mistakes. A shell can spell a path in more ways than can be seen
without running it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call
from farhand.worker.contract.files import is_within
from farhand.worker.contract.rules import CONFIG_FILES, DENY, OWN_FILES, PRIVATE_FILES
from farhand.worker.policy.command_uses import CommandUses
from farhand.worker.policy.expansion import has_wildcard, may_match, quote, unquote
from farhand.worker.policy.links import LinkResolver, Resolution
from farhand.worker.policy.programs import (
    READS,
    RECEIVES,
    RECEIVES_TREE,
    REMOVES,
    SWEEPS,
    WRITES,
    Use,
)
from farhand.worker.system.primitives import kind_of

if TYPE_CHECKING:
    from farhand.protocol.results import Kind

_MAX_RESOLVED_DEPTH = 32
_MAX_LISTED_DIRECTORIES = 20  # for the wildcards of one command
_MAX_MATCHED_LINKS = 200  # of one word
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![^\s=:<>(])~(?![^/\s;])")


def check_command(call: Call, command: str, cwd: str, env: Mapping[str, str]) -> None:
    checker = _Checker(call)
    found = CommandUses(command, cwd, {"HOME": call.machine.home, **env}, checker.is_directory)
    if not found.complete:
        _check_full_spellings(call, command)
    checker.resolve(_split_at_wildcard(use.word)[0] for use in found.uses)
    for use in found.uses:
        call.check()
        checker.check(use)


def _check_full_spellings(call: Call, command: str) -> None:
    """For text that was not understood: a denied path may not appear anywhere in it."""
    text = _HOME.sub(lambda _: call.machine.home, re.sub(r"""['"\\]""", "", command))
    for path, _, rule in call.guard.named_paths(DENY):
        if rule.name != PRIVATE_FILES and path in text and _names(text, path):
            call.guard.refuse(rule, f"the command names {path}, which")


def _names(text: str, path: str) -> bool:
    return bool(re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])", text))


def _split_at_wildcard(word: str) -> tuple[str, list[str]]:
    """The path up to the first name that has a wildcard, and the names from there on."""
    names = (os.path.normpath(word) if "/.." in word and has_wildcard(word) else word).split("/")
    count = next((i for i, name in enumerate(names) if has_wildcard(name)), len(names))
    return unquote("/".join(names[:count])) or "/", [n for n in names[count:] if n not in ("", ".")]


class _Checker:
    def __init__(self, call: Call) -> None:
        self._guard = call.guard
        self._system = call.system
        self._listings: dict[str, list[tuple[str, Kind]]] = {}
        self._resolver = LinkResolver(call.system)
        self._resolutions: dict[str, Resolution] = {}

    def resolve(self, paths: Iterable[str]) -> None:
        """Many at once cost no more round trips over sh than one."""
        new = [path for path in dict.fromkeys(paths) if path not in self._resolutions]
        for path in new:
            self._guard.require_answering(path)
        shallow = [path for path in new if path.count("/") <= _MAX_RESOLVED_DEPTH]
        self._resolutions.update((path, Resolution(path)) for path in new)
        self._resolutions.update(zip(shallow, self._resolver.resolve(shallow)))

    def _resolved(self, path: str) -> Resolution:
        self.resolve([path])
        return self._resolutions[path]

    def _kind(self, path: str) -> str | None:
        found = self._resolver.seen.get(self._resolved(path).real)
        return kind_of(found.mode) if found else None

    def is_directory(self, path: str) -> bool:
        return self._kind(path) == "directory"

    def check(self, use: Use) -> None:
        # With no rule of the user's, listings would slow every command for next to no gain.
        follows_links = self._guard.has_users_rules and not use.guessed
        for path in self._candidates(use.word, follows_links=follows_links):
            if use.kind in (RECEIVES, RECEIVES_TREE):
                self._check_destination(path, use.source, whole=use.kind == RECEIVES_TREE)
            else:
                self._check_path(path, use.kind)

    def _guarded_beneath(self, directory: str) -> Iterator[list[str]]:
        """The names that lead from a directory to each path that a rule names or passes."""
        real = self._resolved(directory).real.rstrip("/")
        for path in self._guard.all_named_paths():
            if path != real and is_within(path, real):
                yield path[len(real) + 1 :].split("/")

    def _candidates(self, word: str, *, follows_links: bool) -> Iterator[str]:
        """Wildcards are matched against the rules' paths, and against links that may lead there."""
        directory, patterns = _split_at_wildcard(word)
        if not patterns:
            yield directory
            return
        # Taken as a name, `*.log` would pass for a saved output that the client was told of.
        rest = ["*" if has_wildcard(pattern) else unquote(pattern) for pattern in patterns]
        yield os.path.join(self._resolved(directory).real, rest[0])
        for names in self._guarded_beneath(directory):
            if all(map(may_match, patterns, names)):
                matched = os.path.join(directory, *names[: len(patterns)])
                if not self._guard.answers(matched) or self._kind(matched):
                    yield os.path.join(matched, *rest[len(names) :])
        if follows_links:
            links = list(islice(self._matched_links(directory, patterns), _MAX_MATCHED_LINKS))
            self.resolve(link for link, _ in links)
            for link, remaining in links:
                beyond = os.path.join(quote(link), *remaining)
                yield from self._candidates(beyond, follows_links=True)

    def _matched_links(
        self, directory: str, patterns: list[str]
    ) -> Iterator[tuple[str, list[str]]]:
        """Each link that the wildcards come to, with the patterns that are left beyond it."""
        for name, kind in self._listing(directory):
            if kind in ("symlink", "directory") and may_match(patterns[0], name):
                path = os.path.join(directory, name)
                if kind == "symlink":
                    yield path, patterns[1:]
                elif patterns[1:] and self._guard.answers(path):
                    yield from self._matched_links(path, patterns[1:])

    def _listing(self, directory: str) -> list[tuple[str, Kind]]:
        if directory not in self._listings and len(self._listings) < _MAX_LISTED_DIRECTORIES:
            self._listings[directory] = []
            with suppress(OSError):
                self._listings[directory] = self._system.entries(directory)
        return self._listings.get(directory, [])

    def _check_destination(self, destination: str, source: str, *, whole: bool) -> None:
        """A copy into a directory changes only the names that it brings."""
        parent, name = os.path.split(source.rstrip("/"))
        if not (destination.endswith("/") or self.is_directory(destination)):
            parent, name = source, "."
        self._check_path(os.path.join(destination, unquote(name)), WRITES)
        for names in self._guarded_beneath(destination):
            if (whole or len(names) == 1) and (name == "." or may_match(name, names[0])):
                brought = os.path.join(parent, *map(quote, names))
                if not has_wildcard(brought) and self._kind(unquote(brought)):
                    self._check_path(os.path.join(destination, *names), WRITES)

    def _check_path(self, path: str, kind: str) -> None:
        guard, resolved = self._guard, self._resolved(path)
        if kind == REMOVES and resolved.final_link and not path.endswith("/"):
            guard.check(path, resolved.final_link, write=True)
            guard.check_tree(resolved.final_link)
            return
        # Most words are not files at all, and no seal lists those.
        guard.check_resolved(resolved, write=kind != READS, unlisted=self._kind(path) is None)
        if kind == REMOVES:
            guard.check_tree(resolved.real)
        elif kind == SWEEPS:
            # These few files must not rule out every `chown -R` or `find -delete` in the home.
            guard.check_tree(resolved.real, except_for=(OWN_FILES, CONFIG_FILES, PRIVATE_FILES))
        if self._kind(path) == "file":
            guard.sealed_content(resolved.path, resolved.real)
