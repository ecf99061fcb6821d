"""Small real files, made on the spot."""

import io
import random

from openpyxl import Workbook
from PIL import Image


def picture(seed=0, size=(64, 48)):
    return Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def image(kind="PNG", seed=0, size=(64, 48)):
    picture(seed, size).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def scan(pages=1):
    """A PDF of images, with no text."""
    first, *rest = (picture(page) for page in range(pages))
    first.save(buffer := io.BytesIO(), "PDF", save_all=True, append_images=rest)
    return buffer.getvalue()


def workbook(*rows):
    book = Workbook()
    for row in rows or [("item", "price"), ("kettle", 40)]:
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
