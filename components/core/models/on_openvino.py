"""Backbones on OpenVINO, which is the fastest way to run them on a CPU and needs neither TensorFlow nor Keras."""

import threading
from types import SimpleNamespace

import numpy as np

from ..photos.picture import Picture
from ..photos.pixels import standardize
from ..runtime import frameworks
from ..runtime.parallel import cores
from .architectures import apply_architecture
from .layers import LAYER_NORM_EPSILON, Array, FoldedLayers, Tensor
from .views import View
from .weights import load_tensors

openvino = frameworks.openvino()
op = openvino.opset13
# Photos that one core takes at a time. More would not stay in its cache.
LANE_PHOTOS = 2


class Network:
    """Features from a batch of pixels, on all cores. Unless `exact`, it uses bfloat16 on a CPU that has it."""

    def __init__(self, view: View, picture: Picture, exact: bool) -> None:
        size, core = picture.geometry.size, openvino.Core()
        pixels = op.parameter([LANE_PHOTOS, size, size, 3], np.uint8)
        like_numpy = SimpleNamespace(
            mean=lambda x, axis, keepdims: op.reduce_mean(x, np.array(axis), keepdims), sqrt=op.sqrt
        )
        images = standardize(op.convert(pixels, np.float32), picture.mean, picture.std, like_numpy)
        layers = OpenVinoLayers(load_tensors(view.backbone, view.weights), pools_patches=True)
        features = apply_architecture(view.backbone, layers, _transpose(images, 0, 3, 1, 2), view)
        has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 and not exact else "f32",
            "NUM_STREAMS": cores(),
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_HYPER_THREADING": True,
            # Pinned, the workers of one machine would all crowd onto its first cores.
            "ENABLE_CPU_PINNING": False,
        }
        self._lanes = openvino.AsyncInferQueue(core.compile_model(openvino.Model([features], [pixels]), "CPU", options))
        self._lanes.set_callback(lambda request, rows: np.copyto(rows, request.get_output_tensor().data))
        self._width, self._turn = features.shape[1], threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        starts = range(0, len(pixels), LANE_PHOTOS)
        features = np.empty((len(starts), LANE_PHOTOS, self._width), np.float32)
        with self._turn:
            for first, rows in zip(starts, features, strict=True):
                lane = np.take(pixels, range(first, first + LANE_PHOTOS), 0, mode="clip")
                self._lanes.start_async(lane, rows)
            self._lanes.wait_all()
        return features.reshape(-1, self._width)[: len(pixels)]


class OpenVinoLayers(FoldedLayers):
    """Images have their channels first here."""

    def channels(self, x: Tensor) -> int:
        return x.shape[1 if len(x.shape) == 4 else -1]

    def sides(self, x: Tensor) -> tuple[int, int]:
        return x.shape[2], x.shape[3]

    def convolve(self, x: Tensor, weight: Array, bias: Array, stride: int, margin: int, depthwise: bool) -> Tensor:
        operation, weight = (op.group_convolution, weight[:, None]) if depthwise else (op.convolution, weight)
        return operation(x, weight, [stride] * 2, [margin] * 2, [margin] * 2, [1, 1]) + bias[None, :, None, None]

    def project(self, x: Tensor, weight: Array, bias: Array) -> Tensor:
        # Shared, because a copy would cost more than building all the rest.
        return op.matmul(x, op.constant(weight, shared_memory=True), False, True) + bias

    def normalize(self, x: Tensor) -> Tensor:
        return op.mvn(x, np.array([-1]), True, LAYER_NORM_EPSILON, "inside_sqrt")

    def activate(self, x: Tensor, function: str) -> Tensor:
        if function == "relu6":
            return op.clamp(x, 0, 6)
        return op.gelu(x, "erf") if function == "gelu" else getattr(op, function.replace("silu", "swish"))(x)

    def max_pool(self, x: Tensor) -> Tensor:
        padded = op.pad(x, np.array([0, 0, 1, 1]), np.array([0, 0, 1, 1]), "constant")
        return openvino.opset1.max_pool(padded, [2, 2], [0, 0], [0, 0], [3, 3])

    def shrink(self, x: Tensor, factors: tuple[int, int]) -> Tensor:
        return op.avg_pool(x, list(factors), [0, 0], [0, 0], list(factors), True)

    def average(self, x: Tensor, keepdims: bool = False) -> Tensor:
        return op.reduce_mean(x, np.array([2, 3]), keepdims)

    def concatenate(self, features: list[Tensor]) -> Tensor:
        return op.concat(features, 1)

    def sequence(self, grid: Tensor) -> Tensor:
        return _reshape(_transpose(grid, 0, 2, 3, 1), -1, grid.shape[1])

    def grid(self, sequence: Tensor, sides: tuple[int, int]) -> Tensor:
        return _transpose(_reshape(sequence, *sides, -1), 0, 3, 1, 2)

    def tokens(self, patches: Tensor, first: str, positions: str) -> Tensor:
        photos, width = patches.shape[0], patches.shape[1]
        token = op.constant(self.tensor(first, (1, 1, width)).repeat(photos, 0))
        return op.concat([token, self.sequence(patches)], 1) + self.tensor(positions)

    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        by_head = (_transpose(_reshape(x, x.shape[1], heads, -1), 0, 2, 1, 3) for x in (query, key, value))
        return _reshape(_transpose(op.scaled_dot_product_attention(*by_head), 0, 2, 1, 3), query.shape[1], -1)

    def pool(self, x: Tensor, statistic: str) -> Tensor:
        tokens = np.array([1])
        if statistic != "std":
            return getattr(op, f"reduce_{statistic}")(x, tokens)
        centred = x - op.reduce_mean(x, tokens, True)
        return op.sqrt(op.reduce_mean(centred * centred, tokens))

    def first_token(self, x: Tensor) -> Tensor:
        return op.gather(x, np.array([0]), np.array(1))

    def flatten(self, x: Tensor) -> Tensor:
        return _reshape(x, -1)


def _reshape(x: Tensor, *each_photo: int) -> Tensor:
    return op.reshape(x, np.array([x.shape[0], *each_photo]), False)


def _transpose(x: Tensor, *axes: int) -> Tensor:
    return op.transpose(x, np.array(axes))
