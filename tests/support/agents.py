from io import BytesIO

from PIL import Image

from tests.support.waiting import wait_until


def picture(size, form, mode="RGB", **options):
    buffer = BytesIO()
    Image.new(mode, size, "red").save(buffer, form, **options)
    return buffer.getvalue()


def pid_in(path):
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())
