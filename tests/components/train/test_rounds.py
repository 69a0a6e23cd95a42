"""Which views the two rounds of a thorough run keep."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.models.views import joined, own_width
from photomill.components.core.photos.picture import Geometry, Picture
from photomill.components.core.runtime.errors import PhotomillError
from photomill.components.train.thorough import candidates
from photomill.components.train.thorough.candidates import cost, further_views, usual_view
from photomill.components.train.thorough.rounds import BUDGET, Round, choose, shortlist
from tests.encoders import encoder_of


def doubled(backbone="dinov2_small", weights=None, resize="stretch"):
    picture = Picture.of(Geometry(size=448, canvas=448, resize=resize), "backbone")
    return encoder_of(backbone, weights).model_copy(update={"picture": picture})


USUAL = usual_view(doubled())
LARGE, CONVNEXT, BASE = (
    USUAL.model_copy(update=change)
    for change in ({"height": 448, "width": 448}, {"backbone": "convnext_tiny"}, {"backbone": "dinov2_base"})
)


def tried(encoder, width, height):
    return list(map(str, further_views(encoder, [SimpleNamespace(width=width, height=height)])))


def test_the_larger_view_follows_the_photos_shape():
    encoder = doubled("mobilenet_v2")
    assert tried(encoder, 600, 500) == ["mobilenet_v2 at 448 x 448 px"]
    assert tried(encoder, 600, 300) == ["mobilenet_v2 at 448 x 224 px"]
    assert tried(encoder, 300, 600) == ["mobilenet_v2 at 224 x 448 px"]
    assert tried(doubled("mobilenet_v2", resize="crop"), 600, 300) == ["mobilenet_v2 at 448 x 448 px"]
    assert tried(encoder, 64, 64) == []


def test_other_backbones_are_downloaded_only_beside_the_default(monkeypatch):
    assert tried(doubled(), 64, 64) == ["convnext_tiny at 224 x 224 px", "dinov2_base at 224 x 224 px"]

    def offline(*_):
        raise PhotomillError("no network")

    monkeypatch.setattr(candidates, "fetch_weights", offline)
    assert tried(doubled(weights="my/weights"), 64, 64) == []
    with pytest.raises(PhotomillError, match=r"cannot download the weights of convnext_tiny.*set model\.weights"):
        tried(doubled(), 64, 64)


def test_a_loser_is_dropped_and_a_stronger_backbone_can_replace_the_first():
    def loss(views):
        return (0.2 if BASE in views else 0.5) + (0.1 if CONVNEXT in views else 0)

    shortlisted = shortlist(USUAL, [CONVNEXT, BASE], Round(loss, 0.01))
    assert shortlisted == [USUAL, BASE]
    assert choose(shortlisted, Round(loss, 0.01)) == (BASE,)


@given(st.integers(0, 2**32))
def test_any_choice_is_within_the_budget_and_no_worse_than_its_first_view(seed):
    random = np.random.default_rng(seed)
    first, second = (Round(functools.cache(lambda views: random.random()), 0.05) for _ in range(2))
    shortlisted = shortlist(USUAL, [LARGE, CONVNEXT, BASE], first)
    chosen = choose(shortlisted, second)
    assert chosen and set(chosen) <= set(shortlisted)
    assert sum(cost(view, USUAL) for view in shortlisted) <= BUDGET
    assert second.loss(chosen) <= second.loss((shortlisted[0],))


def test_the_publishers_features_of_every_view_come_first():
    small, base = np.arange(400)[None], 1000 + np.arange(800)[None]
    features = joined([USUAL, BASE], [small, base], np.concatenate)[0].tolist()
    assert features[: own_width([USUAL, BASE])] == [*range(384), *range(1000, 1768)]
    assert sorted(features) == [*small[0], *base[0]]
