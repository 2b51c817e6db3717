"""The project method."""

import msgspec

from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.route import open_route
from farhand.protocol import methods, requests, results


async def project(exchange: Exchange, request: requests.Project) -> results.ProjectResult:
    route = await open_route(exchange, request)
    # A repository's config can make `git status` run any program, so it counts as a command.
    if route.rules.objection(methods.Access.COMMAND, sudo=request.sudo) and not route.rules.shadow:
        request = msgspec.structs.replace(request, git=False)
    return await route.call(methods.PROJECT, request)
