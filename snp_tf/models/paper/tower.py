"""The Tower encoder of Generative Query Networks."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from snp_tf.encoding import PointEncoder
from snp_tf.episode import Points
from snp_tf.layers.conv import Conv, append, views_per_chunk


class Tower(PointEncoder):
    """An `Encoder` of views: code = offset + sum_i tower(image_i, viewpoint_i).

    Images are [P, side, side, 3] and codes [rows, grid, grid, depth], for a grid of side / (4
    `patch_size`). The layers see image - `background`, with each patch as one deep pixel, and
    `prepare_x` of the viewpoints [P, x_size].
    """

    # Keeping a paper-sized episode's would take half a GiB, to save a fifteenth of the step.
    chunks_kept = 1

    def __init__(
        self,
        side: int,
        x_size: int,
        depth: int,
        *,
        patch_size: int = 1,
        learned_offset: bool = False,
        background: float = 0.0,
        prepare_x: Callable | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.background, self.prepare_x = background, prepare_x or tf.identity
        self.patch_size, side = patch_size, side // patch_size
        half, grid, narrow = side // 2, side // 4, depth // 2
        self.stem = Conv(side, 3 * patch_size**2, depth, 2, stride=2)
        self.image_skip = Conv(half, depth, depth, 2, stride=2)
        self.image_inner = Conv(half, depth, narrow, 3, in_bulk=True)
        self.image_outer = Conv(half, narrow, depth, 2, stride=2)
        # The second block's skip and the start of its long branch read the same maps.
        self.view_branches = Conv(grid, depth + x_size, depth + narrow, 3, in_bulk=True)
        self.view_outer = Conv(grid, narrow, depth, 3, in_bulk=True)
        self.mix = Conv(grid, depth, depth, 1)
        self.offset = self.add_weight((1, grid, grid, depth), "zeros") if learned_offset else 0.0
        self.embedding_shape = (grid, grid, depth)
        self.chunk_size = views_per_chunk(half * half * depth // 2)

    def embed(self, points: Points) -> tf.Tensor:
        relu = tf.nn.relu
        maps = points.y - self.background
        if self.patch_size > 1:
            maps = tf.nn.space_to_depth(maps, self.patch_size)
        maps = relu(self.stem(maps))
        maps = relu(self.image_skip(maps)) + relu(self.image_outer(relu(self.image_inner(maps))))
        branches = relu(self.view_branches(append(maps, self.prepare_x(points.x))))
        skip, inner = tf.split(branches, [maps.shape[-1], -1], axis=-1)
        return relu(self.mix(skip + relu(self.view_outer(inner))))

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return total + self.offset
