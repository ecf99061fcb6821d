"""Images and scans, made on the spot."""

import random
from functools import cache
from io import BytesIO

from PIL import Image, ImageDraw


def saved(image, kind="PNG", **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def opened(data):
    return Image.open(BytesIO(data))


@cache
def screenshot(number=0, size=(640, 400)):
    """A PNG whose top left pixel gives its number back to `number_of`."""
    image = Image.new("L", size, 255)
    ImageDraw.Draw(image).rectangle((0, 0, 60, 60), number)
    return saved(image, compress_level=1)


@cache
def number_of(data):
    return opened(data).convert("L").getpixel((0, 0))


def noise(size, seed=0):
    """An image that does not compress."""
    return Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def scan(pages):
    """A PDF without text. Page n is the grey 10 * n."""
    first, *rest = (Image.new("L", (300, 420), 10 * number) for number in range(1, pages + 1))
    return saved(first, "PDF", save_all=True, append_images=rest)


def page_of(data):
    image = opened(data).convert("L")
    return round(image.getpixel((image.width // 2, image.height // 2)) / 10)
