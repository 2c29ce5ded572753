from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

SAMPLES = Path(__file__).parents[2] / "examples" / "launch-day"
RED = (220, 30, 30)
GREEN = (30, 180, 60)
BLUE = (30, 50, 220)
YELLOW = (240, 220, 40)
TAGS = ExifTags.Base


def quarters(size=(96, 64)):
    """Four colours, so that any turn or flip shows."""
    return Image.fromarray(np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8)).resize(size, Image.NEAREST)


def corners(picture):
    places = [(picture.width * x // 4, picture.height * y // 4) for y in (1, 3) for x in (1, 3)]
    return np.array([picture.getpixel(place) for place in places])


def is_upright(picture):
    near = np.abs(corners(picture) - [RED, GREEN, BLUE, YELLOW]).max() < 16
    return picture.width > picture.height and near


def scene(seed, shake=0, size=(160, 120)):
    """Another picture for each seed. `shake` gives another frame of the same burst."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8)).resize(size, Image.BICUBIC)
    grain = np.random.default_rng([seed, shake]).integers(-25, 25, (size[1], size[0], 1))
    return Image.fromarray((np.roll(coarse, shake % 4, axis=1) + grain).clip(0, 255).astype(np.uint8))


def exif(taken=None, *, offset=None, fraction=None, orientation=None):
    tags = Image.Exif()
    if orientation:
        tags[TAGS.Orientation] = orientation
    given = {TAGS.DateTimeOriginal: taken, TAGS.OffsetTimeOriginal: offset, TAGS.SubsecTimeOriginal: fraction}
    if taken:
        tags.get_ifd(ExifTags.IFD.Exif).update({tag: value for tag, value in given.items() if value})
    return tags


def save(path, picture=None, *, format=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = picture or quarters()
    if (format or path.suffix[1:]).lower() == "heic":
        tags = options.pop("exif", Image.Exif())
        picture.info["exif"] = tags.tobytes()
        heif = pillow_heif.from_bytes(picture.mode, picture.size, picture.tobytes())
        heif.save(path, quality=95, exif=tags.tobytes(), **options)
    else:
        picture.save(path, format, **options)
    return path


def album(folder, count, first_seed=0):
    return [save(folder / f"IMG_{n + 1}.jpg", scene(first_seed + n)) for n in range(count)]


def cut(path, keep):
    data = path.read_bytes()
    path.write_bytes(data[: keep if isinstance(keep, int) else int(len(data) * keep)])
    return path
