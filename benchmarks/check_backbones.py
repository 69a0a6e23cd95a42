"""Compares each pretrained backbone with its publisher's own code, from the JPEG's bytes to the features.

    make check-backbones

`reference` runs where PyTorch, timm and Transformers are installed, and `compare` where Photomill is. A few of the
reference values are kept in `tests/components/core/models/reference.json`, so that the tests need no PyTorch.
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from components.core.models.catalog import BACKBONES
from tests.pictures import scene

KEPT_VALUES = 32


def reference(folder: Path) -> None:
    import timm
    import torch
    import transformers

    kept = {}
    for name, (size, repository, revision, *_) in BACKBONES.items():
        if repository is None:
            continue
        # Height first, as Photomill resizes. The other order rounds differently, which would hide a small error.
        image = Image.open(io.BytesIO(scene(0, (400, 300)))).resize((400, size), Image.Resampling.BILINEAR)
        image = image.resize((size, size), Image.Resampling.BILINEAR)
        try:
            if repository.startswith("timm/"):
                model = timm.create_model(f"hf_hub:{repository}@{revision}", pretrained=True, num_classes=0)
                mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
            else:
                model = transformers.AutoModel.from_pretrained(repository, revision=revision)
                processor = transformers.AutoImageProcessor.from_pretrained(repository, revision=revision)
                mean, std = processor.image_mean, processor.image_std
        except OSError as error:
            print(f"{name}: not checked, because its weights cannot be downloaded ({type(error).__name__})")
            continue
        pixels = torch.tensor((np.asarray(image) / 255 - mean) / std, dtype=torch.float32).permute(2, 0, 1)[None]
        with torch.no_grad():
            output = model.eval()(pixels)
        features = getattr(output, "pooler_output", output)[0].numpy()
        np.save(folder / f"{name}.npy", features)
        kept[name] = {str(at): round(float(features[at]), 4) for at in np.argsort(-np.abs(features))[:KEPT_VALUES]}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(values)}" for name, values in kept.items())
    Path(__file__).parents[1].joinpath("tests/components/core/models/reference.json").write_text(f"{{\n{lines}\n}}\n")


def compare(folder: Path) -> None:
    from tests.encoders import features_of

    for file in sorted(folder.glob("*.npy")):
        expected = np.load(file)
        actual = features_of(file.stem, scene(0, (400, 300)))[: len(expected)]
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        print(f"{file.stem}: relative error {error:.1e}")
        if not error < 1e-3:
            sys.exit(1)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    {"reference": reference, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
