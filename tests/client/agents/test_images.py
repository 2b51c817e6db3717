import random
import struct
import zlib
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import ExifTags, Image

from farhand.client.mcp.images import MAX_BASE64_BYTES, image_content
from tests.support.agents import picture


def shown(data):
    _, block = image_content(data, "")
    image = Image.open(BytesIO(b64decode(block.data)))
    assert image.get_format_mimetype() == block.mime_type
    assert len(block.data) <= MAX_BASE64_BYTES and max(image.size) <= 2000
    return image


def saved(image, form):
    image.save(buffer := BytesIO(), form)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_an_image_that_fits_is_untouched(form):
    data = picture((2000, 10), form)
    assert b64decode(image_content(data, "")[1].data) == data


@pytest.mark.parametrize(
    ("form", "mode"),
    [("GIF", "P"), ("BMP", "1"), ("PNG", "LA"), ("JPEG", "CMYK"), ("WEBP", "RGBA")],
)
def test_any_mode_is_scaled(form, mode):
    assert shown(picture((1, 4000), form, mode)).size == (1, 2000)


def test_sixteen_bit_grey_keeps_its_level():
    grey = Image.new("I;16", (2001, 4), 0x8000)
    assert shown(saved(grey, "PNG")).getpixel((0, 0)) == (128, 128, 128)


def test_a_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert shown(picture((40, 20), "JPEG", exif=exif)).size == (20, 40)


def test_noise_is_squeezed_under_the_limit():
    levels = random.Random(1).randbytes(2000 * 2000 * 3)
    assert shown(saved(Image.frombytes("RGB", (2000, 2000), levels), "BMP")).format == "JPEG"


def test_a_huge_claim_is_refused_before_decoding():
    data = picture((1, 1), "PNG")
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    [note] = image_content(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], ""
    )
    assert "50000x50000 is over the limit" in note.text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP", "GIF", "BMP"])
def test_damage_gives_a_note_or_an_image_that_decodes(form):
    chance, whole = random.Random(form), picture((30, 30), form)
    assert "Cannot be shown" in image_content(whole[: len(whole) // 2], "")[0].text
    for _ in range(40):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        note, *blocks = image_content(bytes(data), "")
        assert bool(blocks) != ("Cannot be shown" in note.text)
        for block in blocks:
            Image.open(BytesIO(b64decode(block.data))).load()
