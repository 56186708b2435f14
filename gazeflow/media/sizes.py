"""Sizes in pixels, as people type them."""

import re


def typed_size(text: str) -> tuple[int, int] | None:
    """The width and height in a text such as 1920x1080."""
    found = re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX×*,]\s*([1-9]\d{0,4})\s*", text)
    return (int(found[1]), int(found[2])) if found else None
