"""The option --since."""

import re
from datetime import datetime, timedelta

from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Option, UsageError

SINCE = Option("--since WHEN", "today, yesterday, 30m, 2h, 3d, or 2027-01-31T09:00")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def since(arguments: Arguments) -> float | None:
    if (text := arguments.text("since")) is None:
        return None
    now = datetime.now()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    days = {"today": midnight, "yesterday": midnight - timedelta(days=1)}
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", text):
            return now.timestamp() - timedelta(**{_UNITS[ago[2]]: int(ago[1])}).total_seconds()
        return (days.get(text) or datetime.fromisoformat(text)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"--since needs today, yesterday, 2h, 3d or a date, not {text!r}"
        ) from None
