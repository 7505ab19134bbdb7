"""The six parts of a Sequential Neural Process, as protocols. A model has one layer for each.

Every recurrent part has a `drive` method for its work that does not depend on earlier steps. That
runs once over all steps of all episodes, with B * T rows; the loop gets it back a step at a time.

A part may also declare what it can do, by an attribute. Callers never test a model's name or type:
they read these declarations, most of them through the properties of `Process`.

    part               attribute        meaning
    encoder, decoder   takes_missing    a NaN in y is a missing value
    encoder            z_of             a method from one y to the z of its scene, for goals
    encoder            point_cost       working memory for each number of a point, if above 1
    dynamics           timed            the action is the step's time; see `TimedDynamics`
    evidence           looks_ahead      it reads later steps, so the posterior smooths by itself
    evidence           leaves_out_context   it reads the targets alone
    latent             integrated_out   z is empty, so predictions are exact and ignore the seed
    decoder            extra_outputs    name -> shape at one query, of outputs beside the moments;
                                        what `decode` returns has a method of each name
    decoder            conventions      input or output -> a sentence for an export's description
    decoder            training_chunk_size   replaces `chunk_size` where a gradient is taken
    decoder            shares_viewpoints   `decode` does less for queries that have the same x, so
                                        they are put in one chunk
    decoder            training_score   a method that replaces `decoding.training_score`
    decoder            tracks           a method (h, z) -> the things that it follows, by name, in
                                        the shapes that `track_shapes` gives for one scene
    process            own_loss         a method that trainers minimise in place of the ELBOs
    process            value            a method from what `outcomes` reads to the later rewards
    any                adapt            a method that starts from the data; see `Adaptive`
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Sets


class Clock(Protocol):
    """Gives each step a time code, which is appended to every x of that step.

    Its state starts as `state_size` zeros, and its first `code_size` numbers are the code.
    """

    code_size: int
    state_size: int
    weights: list

    def run(self, action: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """Actions [B, T, A] and the state before them -> the state at each step, [B, T, S]."""


class Encoder(Protocol):
    """Turns sets into codes. Sums make it blind to order, and make a union of sets an addition."""

    embedding_shape: tuple[int, ...]

    def total(self, sets: Sets) -> tf.Tensor:
        """[B * T, *embedding_shape]: a sum over each set's real points."""

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """Sums [rows, ...] of `count` [rows] points -> codes. An empty set's sum is zero."""


class Dynamics(Protocol):
    """The deterministic path: h_t = f(h_{t-1}, z_{t-1}, context_t, action_t)."""

    def initial_state(self, batch: tf.Tensor | int) -> Any:
        """The memory before the first step: any nest of [batch, ...] float tensors."""

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor: ...

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Any) -> Any:
        """The next memory."""

    def output(self, memory: Any) -> tf.Tensor:
        """h: what the latent and the decoder read of the memory."""


class TimedDynamics(Dynamics, Protocol):
    """Dynamics that can move to any later time in one step. With `timed`, actions are times."""

    timed: bool

    def predict(self, memory: Any, time: tf.Tensor) -> Any:
        """The memory at a later `time` [B, 1], with no observations in between."""


class Evidence(Protocol):
    """What the posterior alone may see."""

    def __call__(self, observed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Codes of context with targets [B, T, ...] and actions [B, T, A] -> [B, T, ...]."""


class Draw(NamedTuple):
    """z [B, ...], with the statistics of its prior and of the Gaussian that it was drawn from."""

    z: tf.Tensor
    prior: tf.Tensor
    used: tf.Tensor


class Latent(Protocol):
    """The prior p(z_t | h_t, context_t, action_t) and posterior q(z_t | h_t, evidence_t, ...)."""

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        """z before the first step. A step's standard normal noise has this shape too."""

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor | None:
        """None if the prior reads h alone."""

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor | None: ...

    def draw(
        self,
        h: tf.Tensor,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        """Draws from q in the rows where `use_posterior` [B] is true, and from p elsewhere.

        Without the last two arguments, no weight of the posterior is touched.
        """


class Decoder(Protocol):
    """p(y | x, h, z). It runs outside the time loop, on `chunk_size` queries at a time."""

    y_shape: tuple[int, ...]
    chunk_size: int

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        """h and z [S, ...], and queries x [P, Dx] of scenes `owner` [P] -> batch shape [P]."""


class Adaptive(Protocol):
    """A part that takes its units or its first weights from a sample of the training data."""

    def adapt(self, x: np.ndarray, y: np.ndarray, series: np.ndarray, time: np.ndarray) -> None:
        """From points x [P, Dx] and y [P, Dy], each of a `series` [P] and at a `time` [P]."""
