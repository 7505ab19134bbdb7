"""Draws a set's cameras as its model will see them."""

import io

import numpy as np
from matplotlib.figure import Figure

from snp_tf.support.frames import viewpoint_map


def draw_cameras(x: np.ndarray, model: dict[str, str]) -> bytes:
    """A PNG of viewpoints x [P, 16], from above and from two sides."""
    offset, matrix = viewpoint_map(model["scene_frame"], model["camera_axes"])
    _, down, forward, place = ((x - offset) @ matrix)[:, :12].reshape(-1, 3, 4).transpose(2, 0, 1)
    canvas = Figure((13, 4.8), layout="constrained")
    sides = {"from above": [0, 1], "from the front": [0, 2], "from the side": [1, 2]}
    for axes, (title, shown) in zip(canvas.subplots(1, 3), sides.items(), strict=True):
        for tips, colour, label in [
            (forward, "C0", "looks"),
            (-0.4 * down, "C1", "top of picture"),
        ]:
            lines = np.stack([place, place + tips, np.nan * place], 1).reshape(-1, 3)
            axes.plot(*lines[:, shown].T, color=colour, linewidth=0.8, label=label)
        axes.plot(*place[:, shown].T, "k.", markersize=3, label="camera")
        axes.plot(0, 0, "r+", markersize=14, label="under the scene's centre")
        axes.set(title=title, xlabel="xyz"[shown[0]], ylabel="xyz"[shown[1]])
        axes.set_aspect("equal", "datalim")
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    canvas.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()
