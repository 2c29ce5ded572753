"""Any Pillow picture as the 8-bit sRGB that a viewer would show."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms


def eight_bit(picture: Image.Image) -> Image.Image:
    """The picture in a mode that resizes smoothly, with transparency on white."""
    if picture.mode.startswith(("I", "F")):  # `convert` would clip these to white
        values = np.asarray(picture)
        peak = np.nanmax(values)
        white = 65535 if picture.mode.startswith("I;16") or peak > 255 else 1 if peak <= 1 else 255
        grey = np.nan_to_num(values.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
        if "transparency" in picture.info:
            grey[values == picture.info["transparency"]] = 255
        return Image.fromarray(grey)
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        page = Image.new("RGB", picture.size, "white")
        page.paste(layer, mask=layer)
        return page
    return picture if picture.mode in ("RGB", "L", "CMYK") else picture.convert("RGB")


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the embedded colour profile: phones shoot in Display P3, and print files are CMYK."""
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # viewers ignore a damaged profile too
            source = io.BytesIO(profile)
            target = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, source, target, outputMode="RGB") or picture
    return picture.convert("RGB")
