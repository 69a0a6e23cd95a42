"""img2dataset on a folder: `PHOTOS OUTPUT [SHORT_SIDE]`. It decodes and hashes each photo, as Photomill does."""

import csv
import json
import os
import sys
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

if __name__ == "__main__":
    from img2dataset import download

    files, output, cores = sorted(Path(sys.argv[1]).glob("*/*.jpg")), Path(sys.argv[2]), os.cpu_count() or 1
    output.mkdir(parents=True)
    with (output / "list.csv").open("w", newline="") as listing:
        csv.writer(listing).writerows([("url", "label"), *((file.as_uri(), file.parent.name) for file in files)])
    sizing = {"resize_mode": "keep_ratio", "image_size": int(sys.argv[3])} if sys.argv[3:] else {"resize_mode": "no"}
    download(
        str(output / "list.csv"),
        input_format="csv",
        caption_col="label",
        output_folder=str(output / "shards"),
        output_format="webdataset",
        processes_count=cores,
        thread_count=2,
        number_sample_per_shard=-(-len(files) // cores),
        skip_reencode=not sys.argv[3:],
        extract_exif=False,
        **sizing,
    )
    assert sum(json.loads(file.read_text())["successes"] for file in output.glob("shards/*_stats.json")) == len(files)
