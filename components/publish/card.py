"""The model card that ships inside each version."""

import re

from ..core.data.reports import Check, EvaluateReport, SplitReport, basis_text
from ..core.models.encoder import Description
from ..core.serving.versions import Version

RESULTS = {True: "Passed", False: "Failed", None: "Not checked"}


def model_card(
    model: Description, scores: EvaluateReport, split: SplitReport, checks: list[Check], version: Version
) -> str:
    (low, high), views = scores.interval, " and ".join(map(str, model.encoder.views))
    rows = [
        f"| {number} | {_text(name)} | {row.photos} | {' | '.join(map(_share, (row.precision, row.recall, row.f1)))} |"
        for number, (name, row) in enumerate(scores.per_class.items())
        if name in split.classes
    ]
    fitted = split.splits["train"] + split.splits["eval"]
    unused = [str(number) for number, name in enumerate(scores.per_class) if name not in split.classes]
    gaps = f"\n\nIds that it never answers, since their classes are gone: {', '.join(unused)}." if unused else ""
    overruled = "The gate was overruled.\n\n" if version.action == "forced" else ""
    period = f" up to {version.data_day}" if version.data_day else ""
    return f"""{heading(version)}

Backbone {_text(views)}. Trained and tuned on {fitted:,} photos{period}.

## Use

`serving_default` takes `image_bytes`, a batch of JPEG, PNG, WebP, GIF or BMP files, and returns `label`, `label_id`,
`probability` and `probabilities`. It always picks one of the classes below, even for a photo of something else.

## Scores

Accuracy is {scores.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), {basis_text(scores.basis, scores.photos)}.
Mean recall is {scores.balanced_accuracy:.1%}, and the calibration error {scores.calibration.error:.1%}.
Always answering the largest class would get {scores.baseline_accuracy:.1%}.
{" ".join([*map(_text, scores.notices), "Expect less on photos unlike these."])}

| Id | Class | Scored photos | Precision | Recall | F1 |
|---|---|---|---|---|---|
{chr(10).join(rows)}{gaps}

## Gate

{overruled}{chr(10).join(f"- {RESULTS[check.passed]}: {_text(check.text)}" for check in checks)}
"""


def heading(version: Version) -> str:
    reason = f" Reason: {_text(version.reason)}" if version.reason else ""
    event = f"{version.action.capitalize()} at {version.at} by {_text(version.by)}, from run {_text(version.run)}."
    return f"# Version {version.number}\n{event}{reason}"


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def _text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))
