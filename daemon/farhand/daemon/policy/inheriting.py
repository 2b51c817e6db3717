"""Carrying a parent's path rules into a nested host, where the same files have other paths."""

import os
from collections.abc import Iterable, Iterator

from farhand.daemon.hosts.link import Link
from farhand.worker.contract.files import absolute
from farhand.worker.contract.rules import CONFIG_FILES, OWN_FILES, PRIVATE_FILES, PathRule


def carried_in(rules: Iterable[PathRule], link: Link, carrier: Link) -> Iterator[PathRule]:
    """The rules of `carrier`, with their paths as `link` has them."""
    home, view = carrier.greeting["home"], link.view
    for rule in rules:
        path = os.path.normpath(absolute(rule.path, None, home, home))
        if view is None or not view.is_known:
            yield rule._replace(path=path)
            continue
        paths = [path]
        if carrier.view is None and rule.name in (OWN_FILES, CONFIG_FILES, PRIVATE_FILES):
            paths.append(os.path.realpath(path))  # these are on this machine
        for outer in paths:
            for inner in view.inside(outer, parts=not rule.pattern):
                yield rule._replace(path=inner)
