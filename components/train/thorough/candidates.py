"""The views that are worth trying on a set of photos, and what each costs."""

from collections.abc import Sequence
from statistics import median

from ...core.data.records import Record
from ...core.models.catalog import BACKBONES
from ...core.models.encoder import Encoder
from ...core.models.views import View
from ...core.models.weights import fetch_weights, weights_identity
from ...core.runtime.errors import PhotomillError

# The backbones that are tried beside the default one, and their time per photo as a multiple of its time.
PARTNERS = {"convnext_tiny": 1.0, "dinov2_base": 3.5}
DEFAULT = "dinov2_small"
# Photos count as wide, or as tall, from this ratio of their sides.
OBLONG = 1.5


def usual_view(encoder: Encoder) -> View:
    """What `train.effort=standard` sees."""
    side = encoder.picture.geometry.size // 2
    return encoder.views[0].model_copy(update={"height": side, "width": side})


def further_views(encoder: Encoder, records: Sequence[Record]) -> list[View]:
    usual, geometry = usual_view(encoder), encoder.picture.geometry
    height, width = median(record.height for record in records), median(record.width for record in records)
    is_oblong = geometry.resize == "stretch" and max(height, width) >= OBLONG * min(height, width)
    sides = ["height" if height > width else "width"] if is_oblong else ["height", "width"]
    larger = usual.model_copy(update=dict.fromkeys(sides, geometry.size))
    views = [larger] if max(height, width) > usual.width else []
    # Whoever names another backbone, or a weights file, may have no time or no network for these.
    if (encoder.backbone, encoder.weights) == (DEFAULT, None):
        views += [_partner(name, usual) for name in PARTNERS if usual.width % BACKBONES[name].patch == 0]
    return views


def _partner(name: str, usual: View) -> View:
    try:
        fetch_weights(name, None)
    except PhotomillError as error:
        raise PhotomillError(
            f"train.effort=thorough cannot download the weights of {name}. Check the connection, or set model.weights "
            f"to a file with those of {DEFAULT}, which is then the only backbone that is tried."
        ) from error
    return usual.model_copy(update={"backbone": name, "weights_identity": weights_identity(name, None)})


def cost(view: View, usual: View) -> float:
    """Its time per photo, as a multiple of the usual view's. Attention makes that grow faster than the area."""
    backbone = 1 if view.backbone == usual.backbone else PARTNERS[view.backbone]
    return backbone * (view.height * view.width / usual.width**2) ** 1.15 * (2 if view.both_ways else 1)
