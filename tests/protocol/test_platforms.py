import resource
import struct
from types import SimpleNamespace

from farhand.protocol import platforms


def test_the_descriptor_limit_rises_although_macos_refuses_what_is_wanted(monkeypatch):
    limits = [(256, 2**63 - 1)]

    def set_limit(_, pair):
        if pair[0] > 10_240:
            raise ValueError("current limit exceeds maximum limit")
        limits.append(pair)

    monkeypatch.setattr(resource, "getrlimit", lambda _: limits[-1])
    monkeypatch.setattr(resource, "setrlimit", set_limit)
    platforms.raise_descriptor_limit(16_384)
    assert limits[-1] == (8192, 2**63 - 1)


def test_a_peer_is_known_by_its_xucred_outside_linux(monkeypatch):
    answers = {(0, 1, 76): struct.pack("IIh16I", 0, 501, 1, *[20] * 16)}
    monkeypatch.setattr(platforms, "_IS_LINUX", False)
    assert platforms.peer_uid(SimpleNamespace(getsockopt=lambda *key: answers[key])) == 501
