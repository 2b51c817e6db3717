"""The bytes that xterm sends for a key that is given by its name."""

from __future__ import annotations

from farhand.protocol.errors import FarhandError

_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6}
_NUMBERED.update({f"f{n}": code for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)})
_KEYS = {
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "esc": "\x1b",
    "space": " ",
    "backspace": "\x7f",
    "s-tab": "\x1b[Z",
    "c-space": "\0",
    **{f"f{n}": f"\x1bO{letter}" for n, letter in enumerate("PQRS", 1)},
    **{name: f"\x1b[{code}~" for name, code in _NUMBERED.items()},
    **{f"c-{chr(code + 64).lower()}": chr(code) for code in range(32)},
}


def key(name: str, *, application_keys: bool) -> str:
    """`application_keys` is a mode in which a program expects other codes for the arrows."""
    spelling = name.lower().replace("ctrl-", "c-").replace("ctrl+", "c-")
    if len(name) == 1:
        return name
    if spelling in _CURSOR_KEYS:
        return ("\x1bO" if application_keys else "\x1b[") + _CURSOR_KEYS[spelling]
    if spelling in _KEYS:
        return _KEYS[spelling]
    if spelling.startswith("m-") and name[2:]:
        return "\x1b" + key(name[2:], application_keys=application_keys)
    raise FarhandError(
        "invalid_request",
        f"{name!r} is not a key, so nothing was typed; use one character, C-c, M-x, Enter, Escape, "
        "Tab, S-Tab, Space, Backspace, Delete, Insert, Up, Down, Left, Right, Home, End, PageUp, "
        "PageDown or F1 to F12",
    )
