"""Time and memory at VIST's size, as whole processes, on a made-up data set with random features.

python benchmarks/scale.py FOLDER [SHARE...]

FOLDER keeps the data sets and their feature stores, which take minutes to make and 5 GB at full size. The
smallest share shows what the models themselves take.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from processes import measure

TRAINING = {
    "prefix-paper": {"model.language": "openai-community/gpt2", "train.accumulate": 5},
    "tarn-paper": {"reinforce.epochs": 0},
    "vlm": {"train.batch_size": 2},
}


def make(folder, share):
    from made_up import write_vist

    write_vist(folder / "vist", float(share))
    (folder / "annotations").mkdir()
    for name in ("sis", "dii"):
        (folder / "annotations" / name).symlink_to(folder / "vist" / name)


def open_store(folder):
    from made_up import RandomFeatures

    from taleframe.encoders.store import FeatureStore

    with FeatureStore(RandomFeatures(), folder / "features.sqlite") as store:
        features, _ = store.fill(folder.glob("vist/images/*/*.jpg"))
        store.vectors(list(features.values())[-50:])


def first_step(folder, recipe, skipped=""):
    """The process ends as soon as the step has."""
    from made_up import RandomFeatures, random_patches

    import taleframe
    from taleframe.training.loop import Trainer

    def last_step(*arguments, step=Trainer._step):
        began = time.perf_counter()
        if not skipped:
            step(*arguments)
        print(f"(the step itself: {time.perf_counter() - began:.1f} s)", file=sys.stderr, flush=True)
        os._exit(0)

    store = "patches.sqlite" if recipe == "vlm" else "features.sqlite"
    places = {"data": folder / "vist", "features": folder / store}
    with (
        patch("taleframe.storytellers.prefix.storyteller.load_joint", RandomFeatures),
        patch("taleframe.storytellers.tarn.storyteller.load_pooled", RandomFeatures),
        patch("taleframe.storytellers.vlm.storyteller.PhotoEncoder.encode", random_patches),
        patch("taleframe.storytellers.vlm.reference.fingerprint", return_value="random"),
        patch.object(Trainer, "_step", last_step),
    ):
        taleframe.train(recipe, **places, out=tempfile.mkdtemp(dir=folder), overrides=TRAINING[recipe])


def report(root, shares):
    for share in shares:
        folder = root.resolve() / share
        own = [__file__, str(folder), "--do"]
        jobs = {
            "check, annotations alone": ["-m", "taleframe", "check", "--data", str(folder / "annotations")],
            "check --quick": ["-m", "taleframe", "check", "--quick", "--data", str(folder / "vist")],
            "opening the store": [*own, "open_store"],
            **{f"{recipe}, first step": [*own, "first_step", recipe] for recipe in TRAINING},
        }
        if not (folder / "ready").exists():
            filling = ([*own, "first_step", recipe, "only to fill"] for recipe in ("prefix-paper", "vlm"))
            for arguments in ([*own, "make", share], [*own, "open_store"], *filling):
                measure(arguments)
            (folder / "ready").touch()
        for name, arguments in jobs.items():
            print("{:5} {:26} {:6.1f} s {:5.2f} GB".format(share, name, *measure(arguments)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shares", nargs="*", default=["0.002", "0.1", "1"])
    parser.add_argument("--do", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.do:
        getattr(sys.modules[__name__], options.do[0])(options.folder, *options.do[1:])
    else:
        report(options.folder, options.shares)
