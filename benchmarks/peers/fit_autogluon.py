"""Fits AutoGluon on the photos of a `predictions` table, and prints its figures on the test split as JSON."""

import json
import sys
import tempfile

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

photos = pd.read_csv(sys.argv[1], dtype=str, keep_default_na=False)
fitted, tested = (photos.loc[rows, ["source", "label"]] for rows in (photos.split != "test", photos.split == "test"))
with tempfile.TemporaryDirectory() as scratch:
    predictor = MultiModalPredictor("label", "classification", presets="medium_quality", path=f"{scratch}/model")
    predictor.fit(fitted, column_types={"source": "image_path"}, seed=0)
    is_right = predictor.predict(tested[["source"]]) == tested.label
print(json.dumps({"accuracy": is_right.mean(), "balanced_accuracy": is_right.groupby(tested.label).mean().mean()}))
