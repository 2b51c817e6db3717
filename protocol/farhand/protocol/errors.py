"""The one exception that crosses the wire. Also sent to hosts, so it runs on Python 3.8."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CODES = (
    "ambiguous_match",
    "auth_required",
    "busy",
    "cancelled",
    "config",
    "denied",
    "exists",
    "fenced",
    "host_key",
    "internal",
    "invalid_content",
    "invalid_request",
    "io_error",
    "no_match",
    "no_space",
    "not_found",
    "outcome_unknown",
    "permission_denied",
    "stale",
    "timeout",
    "too_large",
    "unreachable",
    "version_mismatch",
    "wrong_type",
)
# These two values of a result's `not_kept` hold for every change, so clients do not repeat them.
HISTORY_OFF = "the settings turn history off"
NEEDS_PYTHON = "history needs Python on the host"


class FarhandError(Exception):
    """A failed call: a stable `code` for programs, a `message` for people, and any `details`."""

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message

    def to_wire(self) -> dict[str, Any]:
        return {**self.details, "code": self.code, "message": self.message}

    @classmethod
    def from_wire(cls, fields: dict[str, Any]) -> FarhandError:
        error = cls(str(fields.get("code")), str(fields.get("message")))
        error.details = {k: v for k, v in fields.items() if k not in ("code", "message")}
        return error
