"""Questions from OpenSSH's programs, which reach the daemon through `askpass`."""

import os
import secrets
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from farhand.protocol.errors import FarhandError

# Takes the question and ssh's SSH_ASKPASS_PROMPT. None declines.
Answerer = Callable[[str, str], Awaitable[str | None]]


class Prompts:
    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._program = f"{os.path.dirname(__file__)}/askpass.sh"
        self._answerers: dict[str, Answerer] = {}

    @contextmanager
    def relayed(self, env: Mapping[str, str], answerer: Answerer) -> Iterator[dict[str, str]]:
        """An environment in which ssh's questions go to `answerer`, until the block ends."""
        token = secrets.token_hex(16)
        self._answerers[token] = answerer
        try:
            yield {
                "DISPLAY": "none",  # before OpenSSH 8.4, nothing else makes it use the program
                **env,
                "SSH_ASKPASS": self._program,
                "SSH_ASKPASS_REQUIRE": "force",
                "FARHAND_PYTHON": sys.executable,
                "FARHAND_ASKPASS": f"{token} {self._socket_path}",
            }
        finally:
            del self._answerers[token]

    @property
    def socket_directory(self) -> str:
        return os.path.dirname(self._socket_path)

    async def answer(self, token: str, text: str, style: str) -> str | None:
        if token not in self._answerers:
            raise FarhandError("invalid_request", "no login is waiting for that question")
        return await self._answerers[token](text, style)


def is_host_key_question(text: str) -> bool:
    # ssh puts "(user@host)" before a question that the server worded.
    return not text.startswith("(") and ("(yes/no" in text or "Please type 'yes'" in text)


def is_secret(text: str, style: str) -> bool:
    return style != "confirm" and not is_host_key_question(text)


def needed_a_person(text: str, style: str, answer: str | None) -> bool:
    """Whether a secret was typed or a security key touched, as it would be at each login."""
    return style == "none" or (answer is not None and is_secret(text, style))
