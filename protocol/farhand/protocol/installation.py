"""Telling one installation of farhand from another. Every CLI run imports it, so it stays cheap."""

import os

from farhand import protocol

DIRECTORY = os.path.dirname(os.path.dirname(protocol.__file__))


def is_older(version: str, other: str) -> bool:
    """Only the leading numbers count, so `1.2.0rc1` is neither older nor newer than `1.2.0`."""
    return _numbers(version) < _numbers(other)


def _numbers(version: str) -> list[int]:
    release = version.removesuffix(version.lstrip("0123456789."))[:100]
    return [int(number) for number in release.split(".") if number]


def _stamp() -> tuple[int, int] | None:
    """An installer writes every file anew, so one file stands for all."""
    try:
        status = os.stat(protocol.__file__)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


_STAMP_AT_START = _stamp()


def was_replaced() -> bool:
    """Whether farhand has been reinstalled or removed since this process loaded it."""
    return _stamp() != _STAMP_AT_START
