"""Fitting an image to what models accept."""

from base64 import b64encode
from io import BytesIO

from mcp import types
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_SIDE_PIXELS = 2000
MAX_BASE64_BYTES = 4_718_592
MAX_SOURCE_PIXELS = 64_000_000  # a tiny file can declare a size that takes gigabytes
_SENT_AS_THEY_ARE = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_DECODERS = (*_SENT_AS_THEY_ARE, "GIF", "BMP")  # Pillow's other decoders never see a host's bytes

Image.MAX_IMAGE_PIXELS = None  # `_fitted` has a lower limit, with a clearer message


def image_content(data: bytes, notice: str) -> list[types.ContentBlock]:
    """The notice and the image, or the notice and why there is no image."""
    try:
        with Image.open(BytesIO(data), formats=_DECODERS) as image:
            fitted, mime_type, remark = _fitted(image, data)
    except Exception as error:  # Pillow's decoders raise many kinds
        reason = "it is damaged" if isinstance(error, UnidentifiedImageError) else error
        return [types.TextContent(type="text", text=f"{notice}\n[Cannot be shown: {reason}]")]
    return [
        types.TextContent(type="text", text=notice + remark),
        types.ImageContent(type="image", data=b64encode(fitted).decode(), mime_type=mime_type),
    ]


def _fits(data: bytes) -> bool:
    return (len(data) + 2) // 3 * 4 <= MAX_BASE64_BYTES


def _fitted(image: Image.Image, data: bytes) -> tuple[bytes, str, str]:
    width, height = image.size
    if width * height > MAX_SOURCE_PIXELS:
        raise ValueError(f"{width}x{height} is over the limit of {MAX_SOURCE_PIXELS:,} pixels")
    image.load()  # a damaged image would make the provider refuse the whole conversation
    plain = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    plain = plain and not getattr(image, "is_animated", False)
    small = max(width, height) <= MAX_SIDE_PIXELS and _fits(data)
    if plain and small and image.format in _SENT_AS_THEY_ARE:
        return data, _SENT_AS_THEY_ARE[image.format], ""

    lossless = image.format not in ("JPEG", "MPO")
    ImageOps.exif_transpose(image, in_place=True)
    width, height = image.size
    shown = _in_colour(image)
    if (scale := MAX_SIDE_PIXELS / max(width, height)) < 1:
        # Pillow's `thumbnail` can round the short side of a thin image down to nothing.
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        shown = shown.resize(size, reducing_gap=2)
    fitted, mime_type = _encoded(shown, lossless=lossless)
    if shown.size == (width, height):
        return fitted, mime_type, ""
    return fitted, mime_type, f"\n[Scaled from {width}x{height} to {shown.width}x{shown.height}]"


def _in_colour(image: Image.Image) -> Image.Image:
    if image.mode == "I;16":  # converting it would clip, not scale
        image = image.point(lambda level: level / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _encoded(image: Image.Image, *, lossless: bool) -> tuple[bytes, str]:
    if lossless and _fits(data := _saved(image, "PNG")):
        return data, "image/png"
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image if image.mode == "RGBA" else None)
    return _saved(opaque, "JPEG", quality=75), "image/jpeg"  # at which even pure noise fits


def _saved(image: Image.Image, form: str, **options: int) -> bytes:
    buffer = BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()
