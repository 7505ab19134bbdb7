"""The code of a picture from a fixed camera: where each colour is, and in what shape."""

import numpy as np
import tensorflow as tf

from snp_tf.models.control.codes import Codes

# As shares of the usual contrast. Anything fainter, such as a reflection, is background.
_FAINT = 0.15
# Changes of colour whose cosine is within about this of 1 are not told apart.
_ALIKE = 0.005
# In half sides of the picture. It keeps the shape of a dot from being noise.
_LEAST_RADIUS = 0.05
_MOST_PIXELS = 50_000


class PictureCodes(Codes):
    """z holds the moments of the foreground's share in each of a few colours.

    For each colour, they are the root of its area, its centre, and its central moments from the
    second `order` up, all as lengths. A thing that moves changes them smoothly, by fractions of a
    pixel too, and its shape is described alike wherever it is.
    """

    def __init__(self, side: int, colours: int, order: int) -> None:
        self._powers = [(i, total - i) for total in range(2, order + 1) for i in range(total + 1)]
        super().__init__(colours * (3 + len(self._powers)))
        self._order, self._places = order, (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1
        self.background = self.add_weight((side, side, 3), "zeros", trainable=False)
        self.colours = self.add_weight((colours, 3), "ones", trainable=False)
        self.centre = self.add_weight((self.size,), "zeros", trainable=False)
        self.contrast, self.scale = (self.add_weight((), "ones", trainable=False) for _ in range(2))
        self.built = True

    def z_of(self, y: tf.Tensor) -> tf.Tensor:
        return (self._moments(self._masks(y)) - self.centre) / self.scale

    def fit(self, y: np.ndarray) -> None:
        self.background.assign(background := np.median(y, 0))
        changes = np.linalg.norm(y - background, axis=-1)
        # Pictures that never changed leave all else as it is.
        if not changes.any():
            return
        # The edges of things are mixed with the background, so the colours are taken from within.
        within = changes >= np.sum(changes**3) / np.sum(changes**2) * 0.75
        self.contrast.assign(np.median(changes[within]))
        pixels = y[within][:: 1 + within.sum() // _MOST_PIXELS]
        self.colours.assign(_k_means(pixels, self.colours.shape[0]))
        moments = self._moments(self._masks(tf.constant(y))).numpy()
        self.centre.assign(moments.mean(0))
        self.scale.assign(np.sqrt(moments.var(0).mean()) or 1.0)

    def _masks(self, y: tf.Tensor) -> tf.Tensor:
        """[P, H, W, 3] -> how much of each pixel has each colour, [P, colours, H, W]."""
        change = tf.transpose(y - self.background, [0, 3, 1, 2])
        size = tf.norm(change, axis=1, keepdims=True)
        cover = tf.clip_by_value((size / self.contrast - _FAINT) / (1 - _FAINT), 0, 1)
        towards = tf.math.l2_normalize(self.colours[:, None, None] - self.background, -1)
        cosines = sum(change[:, c, None] * towards[..., c] for c in range(3)) / (size + 1e-6)
        shares = (1 + _ALIKE - cosines) ** -3
        return cover * shares / tf.reduce_sum(shares, 1, keepdims=True)

    def _moments(self, masks: tf.Tensor) -> tf.Tensor:
        # With one pixel more, a colour that is absent lies at the centre.
        area = tf.reduce_sum(masks, [2, 3]) + 1
        centres, tables = list[tf.Tensor](), list[tf.Tensor]()
        for other_axis in 3, 2:
            centre = tf.reduce_sum(tf.reduce_sum(masks, other_axis) * self._places, -1) / area
            offsets = tf.stack([self._places - centre[..., None]] * (self._order + 1), -1)
            centres.append(centre)
            tables.append(tf.math.cumprod(offsets, -1, exclusive=True))
        central = tf.matmul(tables[0], masks @ tables[1], transpose_a=True) / area[..., None, None]
        radius = tf.sqrt(central[..., 2, 0] + central[..., 0, 2] + _LEAST_RADIUS**2)
        i, j = np.transpose(self._powers)
        listed = tf.reshape(central, [-1, masks.shape[1], (self._order + 1) ** 2])
        shape = tf.gather(listed, i * (self._order + 1) + j, axis=2) / radius[..., None] ** (
            i + j - 1
        )
        where = tf.stack([tf.sqrt(area) * 8 / len(self._places), *centres], -1)
        return tf.reshape(tf.concat([where, tf.tanh(3 * shape)], -1), [-1, self.size])


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    """It starts from points that lie far apart, so a small thing keeps a colour of its own."""

    def distances(centres: list) -> np.ndarray:
        return np.linalg.norm(points[:, None] - np.array(centres), axis=-1)

    centres = [points.mean(0)]
    while len(centres) < count:
        centres.append(points[distances(centres).min(1).argmax()])
    for _ in range(20):
        nearest = distances(centres).argmin(1)
        centres = [
            points[nearest == k].mean(0) if k in nearest else c for k, c in enumerate(centres)
        ]
    return np.array(centres)
