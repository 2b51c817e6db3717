"""Carrying a parent's path rules into a nested host, where the same files have other paths."""

import os

from farhand.daemon.hosts.link import Link, PathRules
from farhand.worker.contract import operations
from farhand.worker.contract.files import absolute
from farhand.worker.contract.rules import PathRule


async def carried_in(rules: PathRules, link: Link, carrier: Link) -> list[PathRule]:
    """The rules of `carrier`, with their paths as `link` has them.

    Only the carrier can follow the links in those paths, and tell where its private files are.
    """
    resolved = await carrier.ask(operations.VIEW_RULES, operations.NoRequest(), rules)
    home, view = carrier.greeting["home"], link.view
    carried: list[PathRule] = []
    for rule in (*rules.rules, *resolved["rules"]):
        path = os.path.normpath(absolute(rule.path, None, home, home))
        paths = view.inside(path, parts=not rule.pattern) if view and view.is_known else [path]
        carried += [rule._replace(path=inner) for inner in paths]
    return carried
