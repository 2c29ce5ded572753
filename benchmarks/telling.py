"""Time `taleframe` as whole processes, on 12-megapixel JPEGs made from the sample album.

Run it on an idle Linux or macOS machine: python benchmarks/telling.py [--runs N]
"""

import argparse
import io
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from processes import measure

SAMPLES = sorted((Path(__file__).parents[1] / "examples" / "launch-day").glob("*.jpg"))
SIZE = (4032, 3024)
STAMP = "2024:01:01 00:00:00"
CHOOSE = "import sys, pathlib; from taleframe.album.gather import gather; gather([pathlib.Path(sys.argv[1])])"


def phone_jpeg(sample: Path) -> bytes:
    """With sensor noise, so that the file is as large and as slow to decode as a phone's."""
    pixels = np.asarray(ImageOps.fit(Image.open(sample).convert("RGB"), SIZE), np.int16)
    pixels = pixels + np.random.default_rng(0).integers(-7, 8, (*pixels.shape[:2], 1), np.int16)
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = STAMP
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=90, exif=tags
    )
    return file.getvalue()


def make_albums(root: Path) -> None:
    """Each scene in turn, a photo a minute. The largest album takes about 10 GB."""
    scenes = [phone_jpeg(sample) for sample in SAMPLES]
    for count in (5, 300, 3000):
        (folder := root / str(count)).mkdir()
        for n in range(count):
            taken = f"{datetime(2024, 6, 1) + timedelta(minutes=n):%Y:%m:%d %H:%M:%S}"
            jpeg = scenes[n * len(scenes) // count].replace(STAMP.encode(), taken.encode(), 1)
            (folder / f"IMG_{n:04}.jpg").write_bytes(jpeg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--make", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.make:
        return make_albums(options.make)
    with tempfile.TemporaryDirectory() as root:
        # In a process of its own: Linux counts a parent's peak memory in that of its children.
        subprocess.run([sys.executable, __file__, "--make", root], check=True)
        tell = ["-m", "taleframe", "tell", f"{root}/5", "-o", f"{root}/story.html", "--precision"]
        jobs = {
            "--help": ["-m", "taleframe", "--help"],
            "choose 5 of 300": ["-c", CHOOSE, f"{root}/300"],
            "choose 5 of 3,000": ["-c", CHOOSE, f"{root}/3000"],
            "tell 5, auto precision": [*tell, "auto"],
            "tell 5, float32": [*tell, "float32"],
        }
        for name, arguments in jobs.items():
            seconds, gigabytes = zip(*(measure(arguments) for _ in range(options.runs)), strict=True)
            print(f"{name:24} {statistics.median(seconds):6.2f} s {max(gigabytes):5.2f} GB", flush=True)
    return None


if __name__ == "__main__":
    main()
