"""ConvNeXt-tiny, laid out as timm lays it out."""

from .layers import Layers, Tensor

# Per stage: channels, blocks, and the blocks that `layers.pools_patches` reads.
STAGES = ((96, 3, (2,)), (192, 3, (0, 2)), (384, 9, (0, 4, 8)), (768, 3, (0,)))


def convnext_tiny(layers: Layers, x: Tensor) -> Tensor:
    """The publisher's pooled features, and then what `layers.pools_patches` asks for."""

    def normalized(grid: Tensor, name: str) -> Tensor:
        return layers.grid(layers.layer_norm(layers.sequence(grid), name), layers.sides(grid))

    x, pooled = normalized(layers.conv(x, "stem.0", STAGES[0][0], 4), "stem.1"), []
    for stage, (width, blocks, pooled_blocks) in enumerate(STAGES):
        if stage:
            x = layers.conv(normalized(x, f"stages.{stage}.downsample.0"), f"stages.{stage}.downsample.1", width, 2)
        for block in range(blocks):
            name = f"stages.{stage}.blocks.{block}"
            y = layers.layer_norm(layers.sequence(layers.depthwise(x, f"{name}.conv_dw", 7)), f"{name}.norm")
            hidden = layers.activate(layers.dense(y, f"{name}.mlp.fc1", 4 * width), "gelu")
            x = x + layers.grid(layers.dense(hidden, f"{name}.mlp.fc2", width, f"{name}.gamma"), layers.sides(x))
            if layers.pools_patches and block in pooled_blocks:
                pooled += [layers.pool(y, "mean"), layers.pool(y, "std"), layers.pool(hidden, "max")]
    own = layers.layer_norm(layers.average(x), "head.norm")
    return layers.concatenate([own, *pooled]) if pooled else own
