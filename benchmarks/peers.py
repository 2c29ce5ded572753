"""Taleframe beside what a user would otherwise put together, as whole processes, in alternation.

python benchmarks/peers.py tell [--float32]         five 12-megapixel photos, from a cold process
python benchmarks/peers.py tell --llama PROGRAM     also with this llama-mtmd-cli; needs `pip install gguf`
python benchmarks/peers.py decode                   thirty such photos, made ready for the encoder
python benchmarks/peers.py generate --data VIST     the prefix model, with beam and contrastive search

Run it on an idle Linux or macOS machine, after the models have been downloaded.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import measure
from stock import NAME, PROMPT, TOKENS

HERE = Path(__file__).parent
TALEFRAME = ["-m", "taleframe"]
DOWNLOAD = f"import huggingface_hub as hub; hub.snapshot_download({NAME!r}, allow_patterns='*.json')"
DECODE = """
import sys, pathlib
from PIL import Image, ImageOps
{}
for photo in 6 * sorted(pathlib.Path(sys.argv[1]).iterdir()):
    {}.resize((512, 512), Image.Resampling.LANCZOS)
"""


def album(folder):
    """In a process of its own: Linux counts a parent's peak memory in that of its children."""
    subprocess.run([sys.executable, HERE / "albums.py", folder, "5"], check=True)
    return str(folder / "5")


def tell(options, folder):
    ours = [*TALEFRAME, "tell", photos := album(folder), "--model", "vlm"]
    measure(ours)  # the first prepares the int8 model
    measure(["-c", DOWNLOAD])  # the peers read more of its files
    jobs = {"taleframe": ours, "stock transformers": [str(HERE / "stock.py"), photos]}
    if options.llm:
        jobs["taleframe, llm"] = [*TALEFRAME, "tell", photos, "--model", "llm"]
        measure(jobs["taleframe, llm"])
    if options.float32:
        jobs["taleframe, float32"] = [*ours, "--precision", "float32"]
    if options.llama:
        measure([HERE / "to_gguf.py", folder])
        jobs["llama.cpp"] = [
            *(options.llama, "--model", folder / "language.gguf", "--mmproj", folder / "vision.gguf"),
            *("--image", ",".join(map(str, sorted(Path(photos).iterdir()))), "--prompt", PROMPT),
            *("--predict", str(TOKENS), "--ignore-eos", "--temp", "0", "--ctx-size", "1024", "--no-warmup"),
            *("--threads", str(os.cpu_count())),
        ]
    yield jobs


def decode(_, folder):
    ours = DECODE.format("from taleframe.album.decode import decode", "decode(photo, 512)")
    theirs = DECODE.format("", "ImageOps.exif_transpose(Image.open(photo)).convert('RGB')")
    yield {"taleframe": ["-c", ours, photos := album(folder)], "Pillow at full size": ["-c", theirs, photos]}


def generate(options, folder):
    common = ["generate", "--model", "prefix", "--data", str(options.data), "--limit", str(options.limit)]
    measure([*TALEFRAME, *common, "-o", str(folder / "first.jsonl")])  # it fills the feature store
    for decoder in ("beam", "contrastive"):
        files = [folder / f"{decoder}-{number}.jsonl" for number in range(3)]
        ours, whole, theirs = files
        asked = [*common, "--decoder", decoder, "-o"]
        yield {
            f"taleframe, {decoder}": [*TALEFRAME, *asked, str(ours)],
            "in one batch": [*TALEFRAME, *asked, str(whole), "--batch-size", str(options.limit)],
            "one at a time, no cache": [str(HERE / "uncached.py"), *asked, str(theirs), "--batch-size", "1"],
        }
        print("The same stories." if len({*map(Path.read_text, files)}) == 1 else "The stories differ.")


def race(jobs, runs):
    """Each time is also given as a multiple of the first job's."""
    rounds = [[measure(arguments) for arguments in jobs.values()] for _ in range(runs)]
    first = statistics.median(own[0][0] for own in rounds)
    for name, own in zip(jobs, zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(s for s, _ in own)
        gigabytes = max(g for _, g in own)
        print(f"{name:26} {seconds:7.2f} s {seconds / first:5.1f} x {gigabytes:5.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=["tell", "decode", "generate"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="also time Taleframe's reference")
    parser.add_argument("--llm", action="store_true", help="also time the default storyteller")
    parser.add_argument("--llama", type=os.path.abspath)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--limit", type=int, default=34)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for jobs in globals()[options.work](options, Path(scratch)):
            race(jobs, options.runs)
