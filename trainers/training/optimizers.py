"""The optimizers on offer. Both keep the same slots, so checkpoints have one layout.

Every replica is given the same gradient, and updates its own copy of the weights. Keras's
optimizers would sum it over the replicas again, and cannot run under a condition there.
"""

import contextlib
from collections.abc import Iterator, Mapping

import tensorflow as tf

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Adam:
    """TensorFlow's fused Adam, with Keras's defaults. With `weight_decay` it is AdamW.

    Only weights with two or more axes decay, so biases and scales do not.
    """

    def __init__(self, weights: Mapping[str, tf.Variable], weight_decay: float = 0.0) -> None:
        self.weights, self._weight_decay = weights, weight_decay
        self.iterations = tf.Variable(0, dtype=tf.int64)
        self.momentum, self.velocity = (
            {name: tf.Variable(tf.zeros(w.shape, w.dtype)) for name, w in weights.items()}
            for _ in range(2)
        )

    def apply(self, gradients: Mapping[str, tf.Tensor], rate: tf.Tensor) -> None:
        _add(self.iterations, tf.constant(1, tf.int64))
        step = tf.cast(self.iterations, tf.float32)
        powers = {"beta1_power": _BETA_1**step, "beta2_power": _BETA_2**step}
        for name, gradient in gradients.items():
            if self._weight_decay and len(gradient.shape) > 1:
                _add(self.weights[name], -rate * self._weight_decay * self.weights[name])
            self._update(name, gradient, rate, powers)

    def reset(self) -> None:
        for slot in [self.iterations, *self.momentum.values(), *self.velocity.values()]:
            slot.assign(tf.zeros_like(slot))

    def _update(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, powers: dict) -> None:
        tf.raw_ops.ResourceApplyAdam(
            var=self.weights[name].handle,
            m=self.momentum[name].handle,
            v=self.velocity[name].handle,
            lr=rate,
            beta1=_BETA_1,
            beta2=_BETA_2,
            epsilon=_EPSILON,
            grad=gradient,
            **powers,
        )


class Muon(Adam):
    """Muon for kernels, and Adam for the other weights.

    A kernel moves along its Nesterov momentum, viewed as a [width * width * in, out] matrix, with
    all singular values set near 1. Weak directions, such as colour beside brightness, are then
    learned as fast as strong ones. Keras's own Muon leaves convolution kernels to Adam.
    """

    def _update(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, powers: dict) -> None:
        if name.rpartition(".")[2] != "kernel":
            super()._update(name, gradient, rate, powers)
            return
        kernel, slot = self.weights[name], self.momentum[name]
        momentum = _MOMENTUM * slot + (1 - _MOMENTUM) * gradient
        tf.raw_ops.AssignVariableOp(resource=slot.handle, value=momentum)
        ahead = _MOMENTUM * momentum + (1 - _MOMENTUM) * gradient
        direction = orthogonalize(tf.reshape(ahead, [-1, kernel.shape[-1]]))
        # A root mean square of 0.2, like Adam's updates, lets both share one learning rate.
        size = 0.2 * max(direction.shape) ** 0.5 * rate
        _add(kernel, -size * tf.reshape(direction, kernel.shape))


class MovingAverage:
    """The mean of the weights after each update, in which one k updates old counts decay^k."""

    def __init__(self, weights: Mapping[str, tf.Variable], decay: float) -> None:
        self._pairs = [(weight, tf.Variable(tf.identity(weight))) for weight in weights.values()]
        self._decay = decay

    def update(self, count: tf.Variable) -> None:
        """Takes in the weights after update number `count`. Number 1 replaces the average."""
        share = (1 - self._decay) / (1 - self._decay ** tf.cast(count, tf.float32))
        for weight, average in self._pairs:
            _add(average, share * (weight - average))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Within the block, the model holds the average. Training can go on afterwards."""
        latest = [weight.read_value() for weight, _ in self._pairs]
        for weight, average in self._pairs:
            weight.assign(average)
        try:
            yield
        finally:
            for (weight, _), value in zip(self._pairs, latest, strict=True):
                weight.assign(value)


def _add(variable: tf.Variable, amount: tf.Tensor) -> None:
    """To this replica's copy. `assign_add` would wait for the other replicas."""
    tf.raw_ops.AssignAddVariableOp(resource=variable.handle, value=amount)


def orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """U S V' -> roughly U V', by five Newton-Schulz iterations."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(orthogonalize(tf.transpose(matrix)))
    a, b, c = _NEWTON_SCHULZ
    x = tf.math.divide_no_nan(matrix, tf.norm(matrix))
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=True)
        x = a * x + x @ (b * gram + c * (gram @ gram))
    return x


OPTIMIZERS = {"adam": Adam, "muon": Muon}
