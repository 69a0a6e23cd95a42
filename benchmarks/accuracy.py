"""Cross-validated accuracy of the whole chain, so that every photo is a test photo once.

    python benchmarks/accuracy.py PHOTOS [KEY=VALUE ...]

One test split of a small data set is too noisy to compare two configs.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

from photomill.components.core.data.photo_index import to_csv
from photomill.components.core.data.predictions import wilson_interval
from photomill.pipeline.config import load_config
from photomill.pipeline.runner import run

FOLDS = 5

photos = {
    file: int(hashlib.sha256(file.read_bytes()).hexdigest()[:16], 16) % 100
    for file in Path(sys.argv[1]).resolve().glob("*/*.jpg")
}
hits = total = 0
with tempfile.TemporaryDirectory() as scratch:
    for fold in range(FOLDS):
        # Rotating the buckets gives 20 of them to test, 10 to eval and 70 to train.
        places = {file: (bucket - fold * 100 // FOLDS) % 100 for file, bucket in photos.items()}
        rows = [
            (str(file), file.parent.name, "test" if at < 20 else "eval" if at < 30 else "train")
            for file, at in places.items()
        ]
        manifest = Path(scratch, f"fold-{fold}.csv")
        manifest.write_text(to_csv([("path", "label", "split"), *rows]))
        result = run(load_config(None, sys.argv[2:], images=str(manifest), workdir=f"{scratch}/work"), until="evaluate")
        hits, total = hits + round(result["accuracy"] * result["splits"]["test"]), total + result["splits"]["test"]
        print(f"fold {fold}: {result['accuracy']:.1%}", flush=True)
print(
    "{:.1%} of {:,} photos (95% interval {:.1%} to {:.1%})".format(hits / total, total, *wilson_interval(hits, total))
)
