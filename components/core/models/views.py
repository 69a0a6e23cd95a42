"""The ways in which a model looks at a photo, and how their features make one embedding. Imports nothing heavy."""

from collections.abc import Callable, Sequence
from typing import Any

from ..settings import Settings
from .catalog import describe


class View(Settings):
    """A backbone on the model's input, which is shrunk to these sides by averaging pixels."""

    backbone: str
    weights: str | None
    weights_identity: str
    height: int
    width: int
    both_ways: bool = False
    """Whether the features of the photo turned upside down are added to its own."""

    def __str__(self) -> str:
        return f"{self.backbone} at {self.width} x {self.height} px" + (", both ways up" if self.both_ways else "")

    def features(self, backbone: Callable[[Any], Any], images: Any) -> Any:
        return backbone(images) + backbone(images[:, ::-1, ::-1]) if self.both_ways else backbone(images)


def own_width(views: Sequence[View]) -> int:
    """How many features of their embedding are the publishers'. 0 means all."""
    return sum(describe(view.backbone).width for view in views)


def joined(views: Sequence[View], features: Sequence[Any], concatenate: Callable[[list[Any], int], Any]) -> Any:
    """The publishers' features of every view, and then those of earlier layers, as one backbone lays them out."""
    if len(views) == 1:
        return features[0]
    cuts = [(rows, describe(view.backbone).width) for view, rows in zip(views, features, strict=True)]
    return concatenate([rows[:, :cut] for rows, cut in cuts] + [rows[:, cut:] for rows, cut in cuts], 1)
