"""Draws a real episode beside the one that the model imagines for the same actions."""

import numpy as np
from matplotlib.figure import Figure

from snp_tf.inference.predictor import Predictor
from snp_tf.support.pictures import mosaic, to_bytes
from trainers.controlling.playing import Played
from trainers.pages import png

FILE_NAME = "episode.png"
_SEEN, _STEPS, _NUMBERS_SHOWN, _SAMPLES = 3, 16, 3, 8


def real_beside_imagined(model: Predictor, episode: Played) -> bytes:
    """A PNG of the episode's first steps. The model sees three, and then only the actions."""
    episode = Played(*(field[:_STEPS] for field in episode))
    x, steps = episode.x[None], np.arange(len(episode.y))
    prediction = model.rollout(
        x,
        episode.y[None, :, None],
        x,
        context_count=[(steps < _SEEN).astype(int)],
        action=episode.action[None],
        seed=0,
        samples=_SAMPLES,
    )
    imagined = prediction.mean[:, 0, :, 0]
    curves = {"reward": (episode.reward, prediction.outputs["reward"][:, 0])}
    if not model.pictures:
        shown = range(min(_NUMBERS_SHOWN, imagined.shape[-1]))
        curves = {f"y[{i}]": (episode.y[:, i], imagined[..., i]) for i in shown} | curves

    rows = len(curves) + model.pictures
    figure = Figure((12, 1.8 * rows + 0.4), layout="constrained")
    panels = list(figure.subplots(rows, sharex=True))
    if model.pictures:
        sheet, panel = mosaic(np.stack([episode.y, to_bytes(imagined[0])])), panels.pop(0)
        panel.imshow(sheet, extent=(-0.5, len(steps) - 0.5, 2, 0), aspect="auto")
        panel.set_yticks([0.5, 1.5], ["real", "imagined"])
    for panel, (name, (real, samples)) in zip(panels, curves.items(), strict=True):
        lines = panel.plot(steps, samples.T, color="tab:blue", alpha=0.4)[:1]
        lines += panel.plot(steps, real, ".-", color="black")
        panel.axvline(_SEEN - 0.5, color="grey", linestyle=":")
        panel.set_ylabel(name)
    panels[-1].legend(lines, [f"{_SAMPLES} imagined", "real"])
    panels[-1].set_xlabel("Step. The model sees nothing after the dotted line.")
    return png(figure)
