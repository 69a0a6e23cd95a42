"""What each step says of its work. Later steps, the CLI and the page read these, and manifests store them.

A field that is added needs a default, so that the manifests of earlier releases still open.
"""

from statistics import fmean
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
    families: dict[str, str] = {}
    """For `fitted` and `all` photos, a digest of those that share a group or a name."""
    is_test_given: bool = False
    """Whether the user held out the test photos."""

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
    """Empty if training has yet to choose one, and embeds the photos itself."""
    new: int

    def summary(self) -> str:
        return f"{count(self.new, 'photo')}, on {self.device}" if self.encoder else "left to train"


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


class Shape(Figures):
    """What is chosen of a kernel head."""

    last_layer: float
    """The share of its say that the publisher's features have, beside those of earlier layers."""
    curve: float
    """The weight of the Gaussian kernel beside the linear one."""
    penalty: float


class Trial(Figures):
    shape: Shape
    loss: float
    accuracy: float


class KernelStage(Figures):
    shape: Shape
    trials: list[Trial]
    has_two_parts: bool
    """Whether the backbone gives features of earlier layers at all."""
    whole_fit: int
    """Photos at the last fit on all of them."""
    added: int | None = None
    """Photos that were added, if an earlier head was updated."""

    @property
    def history(self) -> Curves:
        """A row per trial, since it has no epochs."""
        trials = enumerate(self.trials, 1)
        return [{"epoch": number, "eval_loss": trial.loss, "eval_accuracy": trial.accuracy} for number, trial in trials]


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


Stage = KernelStage | ProbeStage | LoopStage


class Attempt(Figures):
    """Some views of the photos, cross-validated together."""

    views: list[str]
    photos: int
    loss: float
    accuracy: float


class Choice(Figures):
    """How `train.effort=thorough` chose its views."""

    views: list[str]
    attempts: list[Attempt]
    marks: list[str]
    """A sample of the labelled photos at the time, by which a later day tells how much they have changed."""


class TrainReport(Report):
    step = "train"
    device: str
    """Empty if NumPy alone fitted the head."""
    members: list[str]
    embedded: int
    """Photos that the embed step could not do, as with a backbone that was trained here."""
    encoders: list[str]
    stages: dict[str, Stage]
    suspects: list[Guess]
    elapsed_seconds: float
    peak_memory_bytes: int
    peak_device_memory_bytes: int | None
    recipe: str = ""
    """Digest of the data and the settings."""
    choice: Choice | None = None

    def summary(self) -> str:
        return " and ".join(self.stages) + (f", on {self.device}" if self.device else "")


class ClassScores(Figures):
    """A figure that the photos cannot give is None, not zero."""

    photos: int
    precision: float | None
    recall: float | None
    f1: float | None
    test_photos: int | None = None
    """Those in the test split, where more than those are scored."""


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


class Related(Figures):
    """Photos that seem to show the same subject as another."""

    photos: int = 0
    groups: int = 0
    test_photos: int = 0
    """Those in test with a relative that the model was fitted on."""
    pairs: list[tuple[str, str]] = []
    """A few such test photos, each with a relative."""


Basis = Literal["given_test", "test", "cross_validation"]
BASES: dict[str, str] = {
    "given_test": "on the {} test photos that you supplied",
    "test": "on {} test photos",
    "cross_validation": "by cross-validation on {} photos",
}


def basis_text(basis: str, photos: int) -> str:
    return BASES[basis].format(f"{photos:,}")


class EvaluateReport(Report):
    """What new photos can be expected to get."""

    step = "evaluate"
    basis: Basis = "test"
    photos: int
    """Those that the figures rest on."""
    accuracy: float
    interval: tuple[float, float]
    loss: float
    per_class: dict[str, ClassScores]
    confusion: list[Confusion]
    calibration: Calibration
    mistakes: list[Guess]
    """The most confident ones first."""
    test_accuracy: float | None = None
    """The model's own on the whole test split. In releases up to 0.2.0, `accuracy` was this."""
    related: Related = Related()
    notices: list[str] = []

    @property
    def balanced_accuracy(self) -> float:
        return fmean(row.recall for row in self.per_class.values() if row.recall is not None)

    @property
    def baseline_accuracy(self) -> float:
        """That of always answering the largest class."""
        return max(row.photos for row in self.per_class.values()) / self.photos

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
    passed: bool | None
    """None if the check could not be made."""
    text: str

    @property
    def failed(self) -> bool:
        return self.passed is False


class Forecast(Figures):
    """How the served model did on photos of later days than its own, before any model had seen them."""

    version: int
    photos: int
    accuracy: float


class Verdict(Report):
    step = "publish"
    outcome: Literal["published", "unchanged", "superseded", "held_back"]
    version: int | None
    """The served version afterwards."""
    checks: list[Check]
    remedies: list[str] = []
    """The ways out of a hold."""
    forecast: Forecast | None = None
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
    balanced_accuracy: NotRequired[float]
    baseline_accuracy: NotRequired[float]
    basis: NotRequired[str]
    scored: NotRequired[int]
    test_accuracy: NotRequired[float]
    predictions: NotRequired[str]
    report: NotRequired[str]
    saved_model: NotRequired[str]
    published: NotRequired[bool]
    outcome: NotRequired[str]
    version: NotRequired[int | None]
    reasons: NotRequired[list[str]]
    remedies: NotRequired[list[str]]
    previous_model: NotRequired[dict[str, float]]
    serving_dir: NotRequired[str]
    state: NotRequired[str]
