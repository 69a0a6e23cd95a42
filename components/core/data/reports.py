"""What each step says of its work. Later steps, the CLI and the page read these, and manifests store them.

A field that is added needs a default, so that the manifests of earlier releases still open.
"""

from typing import Any, ClassVar, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict

from ..photos.picture import Picture
from ..runtime.progress import count, tally

# A row per epoch: `epoch`, and the loss and accuracy on train and on eval.
Curves = list[dict[str, int | float]]


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Report(Figures):
    step: ClassVar[str]

    def summary(self) -> str:
        """A few words for the log."""
        return ""


class ConvertReport(Report):
    step = "convert"
    images: dict[str, int]
    """Photos per status."""
    new: int
    notices: list[str] = []

    def summary(self) -> str:
        return tally({status: number for status, number in self.images.items() if number})


class SplitReport(Report):
    step = "split"
    images: dict[str, int]
    splits: dict[str, int]
    classes: dict[str, dict[str, int]]
    """Photos per class and split, in the order of the classes' first days and then of their names."""
    content: dict[str, str]
    """Per split, a digest of its photos and labels. Renaming or copying files leaves it as it is."""
    look_alikes: list[tuple[str, str]]
    notices: list[str]

    def summary(self) -> str:
        return tally(self.splits)


class TransformReport(Report):
    step = "transform"
    classes: list[str]
    """A class's id is its position here."""
    counts: list[int]
    channel_mean: list[float]
    channel_std: list[float]
    picture: Picture

    def summary(self) -> str:
        return count(sum(map(bool, self.counts)), "class", "classes")


class EmbedReport(Report):
    step = "embed"
    device: str
    encoder: str
    new: int

    def summary(self) -> str:
        return f"{count(self.new, 'photo')}, on {self.device}"


class Guess(Figures):
    """A prediction that differs from the photo's label."""

    id: str
    predicted: str
    probability: float


class ProbeStage(Figures):
    history: Curves
    epoch: int
    l2: float
    tried: list[dict[str, float]]
    whole_fit: int = 0
    """Training photos at the last fit on all of them."""
    added: int | None = None
    """Training photos that were added, if an earlier head was updated."""


class LoopStage(Figures):
    history: Curves
    epoch: int
    steps: int
    resumed_from: int
    batch_size: int
    learning_rate: float
    photos_per_second: float | None
    input_wait_seconds: float
    flops_per_photo: float | None
    precision: str = "float32"


class TrainReport(Report):
    step = "train"
    device: str
    """Empty if NumPy alone fitted the head."""
    members: list[str]
    embedded: int
    """Photos that the embed step could not do, as with a backbone that was trained here."""
    encoders: list[str]
    stages: dict[str, ProbeStage | LoopStage]
    temperature: float
    suspects: list[Guess]
    elapsed_seconds: float
    peak_memory_bytes: int
    peak_device_memory_bytes: int | None
    recipe: str = ""
    """Digest of the data and the settings."""

    def summary(self) -> str:
        return " and ".join(self.stages) + (f", on {self.device}" if self.device else "")


class ClassScores(Figures):
    """A figure that the photos cannot give is None, not zero."""

    photos: int
    precision: float | None
    recall: float | None
    f1: float | None


class Confusion(NamedTuple):
    truth: int
    predicted: int
    photos: int


class Band(Figures):
    photos: int
    confidence: float
    accuracy: float


class Calibration(Figures):
    error: float
    bins: list[Band]


class EvaluateReport(Report):
    step = "evaluate"
    photos: int
    accuracy: float
    interval: tuple[float, float]
    loss: float
    per_class: dict[str, ClassScores]
    confusion: list[Confusion]
    calibration: Calibration
    mistakes: list[Guess]
    """The most confident ones first."""

    def summary(self) -> str:
        return f"accuracy {self.accuracy:.1%}"


class ExportReport(Report):
    step = "export"
    checked: int
    same_label: int
    largest_difference: float
    """In any class's probability."""

    def summary(self) -> str:
        return f"checked on {count(self.checked, 'photo')}"


class Check(NamedTuple):
    passed: bool
    text: str


class Verdict(Report):
    step = "publish"
    outcome: Literal["published", "unchanged", "superseded", "held_back"]
    version: int | None
    """The served version afterwards."""
    checks: list[Check]
    gate: dict[str, Any] | None = None
    at: str = ""
    earlier: list["Verdict"] = []
    """Verdicts that held the same model back under other gate settings."""

    def summary(self) -> str:
        return self.outcome.replace("_", " ")


class RunResult(TypedDict):
    """What `--json` prints and `run` returns. `docs/serving.md` describes each key."""

    run: str
    date: str | None
    images: dict[str, int]
    index: str
    notices: list[str]
    reused: list[str]
    seconds: dict[str, float]
    splits: NotRequired[dict[str, int]]
    records: NotRequired[str]
    classes: NotRequired[list[str]]
    device: NotRequired[str]
    embedded: NotRequired[int]
    tensorboard: NotRequired[str]
    accuracy: NotRequired[float]
    interval: NotRequired[list[float]]
    report: NotRequired[str]
    saved_model: NotRequired[str]
    published: NotRequired[bool]
    outcome: NotRequired[str]
    version: NotRequired[int | None]
    reasons: NotRequired[list[str]]
    serving_dir: NotRequired[str]
    state: NotRequired[str]
