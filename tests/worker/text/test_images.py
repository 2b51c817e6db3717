"""Images are told from text by their first bytes."""

import io
import random
import struct

import pytest
from PIL import Image

from farhand.worker.text.images import SNIFF_BYTES, image_type

FORMATS = ["jpeg", "png", "gif", "webp", "bmp"]


def picture(kind, **options):
    file = io.BytesIO()
    Image.new("RGB", (9, 9), "red").save(file, kind, **options)
    return file.getvalue()


def bmp(size=100, pixels_at=54, header=40, planes=1, depth=24):
    dimensions = bytes(4 if header == 12 else 8)
    start = struct.pack("<2sI4xII", b"BM", size, pixels_at, header)
    return start + dimensions + struct.pack("<HH", planes, depth)


@pytest.mark.parametrize("kind", FORMATS)
def test_real_images(kind):
    assert image_type(picture(kind)) == f"image/{kind}"


@pytest.mark.parametrize("head", [bmp(), bmp(size=0), bmp(header=12), bmp(200, 138, 124)])
def test_bmp_variants(head):
    assert image_type(head) == "image/bmp"
    assert image_type(head[:-1]) is None


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"BMW makes cars, and this is a note about them.",
        b"GIF88a",
        b"RIFF\0\0\0\0WAVE",
        b"\xff\xd8\xff\xf7",
        b"\x89PNG\r\n\x1a\n and then text",
        bmp(size=54),
        bmp(pixels_at=53),
        bmp(header=39),
        bmp(200, 139, 125),
        bmp(planes=2),
        bmp(depth=2),
    ],
)
def test_lookalikes_are_text(head):
    assert image_type(head) is None


def test_png_is_animated_only_if_it_says_so_early():
    animated = picture("png", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    assert image_type(animated) is None
    padding = struct.pack(">I4s", SNIFF_BYTES, b"tEXt") + bytes(SNIFF_BYTES + 4)
    assert image_type(animated[:33] + padding + animated[33:]) == "image/png"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_header_is_its_own_type_or_text(kind):
    rng, whole, answers = random.Random(1), picture(kind), set()
    for _ in range(3000):
        head = bytearray(whole[: rng.randint(1, 80)])
        for _ in range(rng.randint(0, 3)):
            head[rng.randrange(len(head))] = rng.choice([0, 255, rng.randrange(256)])
        answers.add(image_type(bytes(head)))
    assert answers == {None, f"image/{kind}"}
