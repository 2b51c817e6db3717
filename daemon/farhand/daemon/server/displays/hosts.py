"""Hosts, workspaces and forwarded ports."""

from farhand.daemon.requests.exchange import Fields
from farhand.daemon.server.displays.text import Rendered, abridged, fitting_rows, quoted

_MAX_HOSTS = 500


def forward(result: Fields) -> Rendered:
    if result["stopped"]:
        return "", [f"Port {result['port']} is no longer forwarded"]
    notices = [f"Port {result['port']} is at {result['address']} on the user's machine"]
    return "", notices + ["Nothing listens on it yet"] * (result["listening"] is False)


def workspace(result: Fields) -> Rendered:
    rows = [abridged(quoted(f"{name}={value}"), 300) for name, value in result["env"].items()]
    notices = ["This is your working directory", f"User {result['user']} on {result['system']}"]
    return "\n".join(fitting_rows(rows)), notices


def _host_row(name: str, known: Fields) -> str:
    facts = [
        known.get("user") and f"user {known['user']}",
        known.get("cwd") and f"in {known['cwd']}",
        known.get("system") or known.get("problem") or "not connected",
    ]
    return abridged(quoted(f"{name}: {', '.join(filter(None, facts))}"), 500) if known else name


def hosts(result: Fields) -> str:
    names, details = result["hosts"], result.get("details", {})
    default = result["default"] if result["default_allowed"] else None
    if not names:
        return "[No hosts. The user can name some in the ssh config, or with `farhand mcp --hosts`]"
    ordered = list(dict.fromkeys([*details, *names]))[:_MAX_HOSTS]
    rows = fitting_rows([_host_row(name, details.get(name, {})) for name in ordered])
    notices = [f"Default: {default}" if default else "No default: always give host"]
    if more := len(names) - len(rows):
        notices.append(f"{more} more hosts are not shown, and can be used by name")
    if any(not {"system", "problem"} & known.keys() for known in details.values()):
        notices.append("Give host to connect to one and learn more")
    text = "\n".join([*rows, "", f"[{'. '.join(notices)}]"])
    return text.encode(errors="surrogateescape").decode(errors="replace")
