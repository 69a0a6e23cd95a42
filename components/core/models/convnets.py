"""Convolutional backbones, laid out as timm lays them out so that its weights load by name."""

import math
from functools import partial

from .layers import Layers, Tensor

# Per stage: expansion, channels, blocks, stride, kernel.
MOBILENET_V2 = (
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 32, 3, 2, 3),
    (6, 64, 4, 2, 3),
    (6, 96, 3, 1, 3),
    (6, 160, 3, 2, 3),
    (6, 320, 1, 1, 3),
)
EFFICIENTNET = (
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
)


def inverted_residual_net(layers: Layers, x: Tensor, is_efficientnet: bool, width: float, depth: float) -> Tensor:
    """MobileNetV2 or EfficientNet: the publisher's pooled features, then those of each late stage's first block.

    The last layer is specialised for ImageNet. The earlier ones cost nothing more, and suit other classes.
    """
    stages, activation = (EFFICIENTNET, "silu") if is_efficientnet else (MOBILENET_V2, "relu6")
    activate, earlier = partial(layers.activate, function=activation), []
    x = activate(layers.conv_norm(x, "conv_stem", "bn1", _scaled(32, width), 3, 2))
    for stage, (expansion, channels, blocks, first_stride, kernel) in enumerate(stages):
        for block in range(math.ceil(blocks * depth)):
            name, stride, inputs = f"blocks.{stage}.{block}", 1 if block else first_stride, x
            norms = (f"{name}.bn{number}" for number in (1, 2, 3))
            if expansion > 1:
                x = activate(layers.conv_norm(x, f"{name}.conv_pw", next(norms), layers.channels(x) * expansion))
            x = activate(layers.conv_norm(x, f"{name}.conv_dw", next(norms), None, kernel, stride))
            if stage >= 3 and not block:
                earlier.append(layers.average(x))
            if is_efficientnet:
                gate = layers.average(x, keepdims=True)
                gate = activate(layers.conv(gate, f"{name}.se.conv_reduce", layers.channels(inputs) // 4))
                x = x * layers.activate(layers.conv(gate, f"{name}.se.conv_expand", layers.channels(x)), "sigmoid")
            projection = f"{name}.conv_pwl" if expansion > 1 else f"{name}.conv_pw"
            x = layers.conv_norm(x, projection, next(norms), _scaled(channels, width))
            if block:
                x = x + inputs
    x = activate(layers.conv_norm(x, "conv_head", "bn2", _scaled(1280, width)))
    return layers.concatenate([layers.average(x), *earlier])


def _scaled(channels: int, width: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    rounded = int(channels * width + 4) // 8 * 8
    return rounded + 8 if rounded < 0.9 * channels * width else rounded


def resnet(layers: Layers, x: Tensor, stages: tuple[int, ...], bottleneck: bool) -> Tensor:
    relu = partial(layers.activate, function="relu")
    x = layers.max_pool(relu(layers.conv_norm(x, "conv1", "bn1", 64, 7, 2)))
    for stage, blocks in enumerate(stages):
        width = 64 << stage
        for block in range(blocks):
            name, stride, shortcut = f"layer{stage + 1}.{block}", 2 if stage and not block else 1, x
            if bottleneck:
                convolutions = [(width, 1, 1), (width, 3, stride), (width * 4, 1, 1)]
            else:
                convolutions = [(width, 3, stride), (width, 3, 1)]
            for number, shape in enumerate(convolutions, 1):
                x = layers.conv_norm(relu(x) if number > 1 else x, f"{name}.conv{number}", f"{name}.bn{number}", *shape)
            if layers.channels(shortcut) != layers.channels(x):
                conv, norm = f"{name}.downsample.0", f"{name}.downsample.1"
                shortcut = layers.conv_norm(shortcut, conv, norm, layers.channels(x), 1, stride)
            x = relu(x + shortcut)
    return layers.average(x)


def small_cnn(layers: Layers, x: Tensor) -> Tensor:
    for number, (filters, stride) in enumerate([(32, 2), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1)]):
        x = layers.activate(layers.conv_norm(x, f"conv{number}", f"bn{number}", filters, 3, stride), "relu")
    return layers.average(x)
