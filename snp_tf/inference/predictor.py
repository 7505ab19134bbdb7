"""A model's functions over NumPy arrays and ragged lists, wherever the model runs."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from snp_tf.inference import arrays
from snp_tf.support.errors import UserError

Arrays = dict[str, np.ndarray]

# The outputs that have no axis of queries.
OUTCOMES = {"reward", "end"}


class _Fields(NamedTuple):
    mean: np.ndarray
    stddev: np.ndarray | None
    state: np.ndarray | None


class Prediction(_Fields):
    """y at the queries, with NaN where ragged queries left a slot empty.

    It unpacks as (mean, stddev, state). Pictures are in [0, 1] and have no `stddev`, and only a
    rollout has a `state`. A decoder's extra outputs, such as `quantiles`, are further attributes.
    So are each step's `reward` and its chance to `end` the episode, if the model learned those.
    """

    def __new__(
        cls, mean: np.ndarray, stddev: Any = None, state: Any = None, **extra: np.ndarray
    ) -> Self:
        prediction = super().__new__(cls, mean, stddev, state)
        vars(prediction).update(extra)
        return prediction

    @property
    def outputs(self) -> Arrays:
        """All that was predicted at the queries, by name."""
        stddev = {} if self.stddev is None else {"stddev": self.stddev}
        return {"mean": self.mean} | stddev | vars(self)


class Tracks:
    """The parts that a model follows. Each track, such as `place`, is an attribute.

    A track is [..., parts, *numbers]. If samples were asked for, they are its first axis, and part
    i is the same thing in all of them.
    """

    def __init__(self, outputs: Arrays, has_samples: bool) -> None:
        vars(self).update(outputs)
        self.outputs, self._has_samples = outputs, has_samples

    @property
    def mean(self) -> Tracks:
        """Every track's mean across the samples."""
        return self._across_samples(np.mean)

    @property
    def stddev(self) -> Tracks:
        """Every track's standard deviation across the samples."""
        return self._across_samples(np.std)

    def _across_samples(self, reduce: Callable) -> Tracks:
        if not self._has_samples:
            raise UserError("These tracks have no axis of samples. Ask for several with samples=K.")
        return Tracks({name: reduce(array, 0) for name, array in self.outputs.items()}, False)


class Predictor:
    """Shapes are those of the exported signatures, except that sets may be ragged lists.

    A `seed` is an integer, an array [B, 2], or None for a random one. `samples=K` draws K futures
    of each row, and puts an axis of K in front of the results. `step` and `render` keep that axis.
    The samples share their context. They share an `action` too, unless it has that axis in front.

    Args:
        call: runs the signature of a name.
        shapes: of one "x", one "y" and one "action".
        offered: the names of the model's signatures.
    """

    def __init__(
        self,
        call: Callable[[str, Arrays], Arrays],
        shapes: Mapping[str, tuple[int, ...]],
        offered: Collection[str] = (),
    ) -> None:
        self._call, self.shapes, self._offered = call, shapes, offered
        self.pictures, self.has_tracks = len(shapes["y"]) > 1, "tracks" in offered

    def rollout(
        self,
        context_x: Any,
        context_y: Any,
        query_x: Any,
        *,
        context_count: Any = None,
        action: Any = None,
        seed: Any = None,
        samples: int | None = None,
    ) -> Prediction:
        """Predicts each of T steps from the context so far. Sets are nested as [B][T]."""
        inputs = self._context("BT", context_x, context_y, context_count, action, samples)
        return self._episode("rollout", inputs, query_x, seed, samples)

    def tracks(
        self,
        context_x: Any,
        context_y: Any,
        *,
        context_count: Any = None,
        action: Any = None,
        seed: Any = None,
        samples: int | None = None,
    ) -> Tracks:
        """The parts that `rollout` draws, given the same arguments, [B, T, parts, ...]."""
        inputs = self._context("BT", context_x, context_y, context_count, action, samples)
        return self._tracks("tracks", self._seeded(inputs, seed, samples), samples)

    def start(self, seed: Any = None, *, samples: int | None = None) -> np.ndarray:
        """The state before the first step, [B, S]. B is 1 unless `seed` is an array."""
        seeds = arrays.seeds(seed, None, samples)
        return arrays.by_sample(self._call("start", {"seed": seeds})["state"], samples)

    def step(
        self,
        state: Any,
        context_x: Any,
        context_y: Any,
        *,
        context_count: Any = None,
        action: Any = None,
    ) -> np.ndarray:
        """The state one step later. Sets are nested as [B]."""
        state, samples = _as_rows(state)
        inputs = self._context("B", context_x, context_y, context_count, action, samples)
        outputs = self._call("step", inputs | {"state": state})
        return arrays.by_sample(outputs["state"], samples)

    def render(self, state: Any, query_x: Any) -> Prediction:
        """Predicts at the state's last step. Sets are nested as [B]."""
        state, samples = _as_rows(state)
        return self._predict("render", {"state": state}, self._queries("B", query_x), samples)

    def current_tracks(self, state: Any) -> Tracks:
        """The parts at the state's last step, [B, parts, ...]."""
        state, samples = _as_rows(state)
        return self._tracks("current_tracks", {"state": state}, samples)

    def act(self, state: Any, goal: Any = None) -> np.ndarray:
        """The next action that planning finds best, [B, A]. A discrete one is one-hot.

        It seeks reward, or else nearness to each stream's `goal`, an observation [B, ...].
        """
        name = "act" if goal is None else "act_towards"
        if "act" not in self._offered:
            raise UserError("This model cannot act: its episodes had no actions or no rewards.")
        if name not in self._offered:
            raise UserError("This model cannot plan for a goal. Those of trainers.control can.")
        state, samples = _as_rows(state)
        inputs = {"state": state}
        if goal is not None:
            goal = arrays.numbers("goal", goal, np.uint8 if self.pictures else np.float32)
            inputs |= arrays.repeated({"goal_y": np.atleast_1d(goal)}, samples)
        return arrays.by_sample(self._call(name, inputs)["action"], samples)

    def fork(self, state: Any, seed: Any = None, *, samples: int | None = None) -> np.ndarray:
        """The same past and present, with another future."""
        state, had = _as_rows(state)
        if had and arrays.checked_samples(samples) not in (None, had):
            raise UserError(f"state has {had} samples already, so samples cannot be {samples}.")
        batch, samples = len(state) // (had or 1), had or arrays.checked_samples(samples)
        inputs = {"state": state} if had else arrays.repeated({"state": state}, samples)
        outputs = self._call("fork", inputs | {"seed": arrays.seeds(seed, batch, samples)})
        return arrays.by_sample(outputs["state"], samples)

    def session(self, seed: Any = None, *, samples: int | None = None) -> Session:
        """A new stream."""
        return Session(self, self.start(seed, samples=samples))

    def _tracks(self, name: str, inputs: Arrays, samples: int | None) -> Tracks:
        if not self.has_tracks:
            raise UserError("This model does not track parts, so it has no tracks.")
        outputs = self._call(name, inputs)
        return Tracks(
            {key: arrays.by_sample(a, samples) for key, a in outputs.items()}, bool(samples)
        )

    def _sets(self, role: str, axes: str, x: Any, y: Any, count: Any) -> Arrays:
        y_type = np.uint8 if self.pictures else np.float32
        x = arrays.padded(f"{role}_x", x, axes, self.shapes["x"], np.float32)
        y = arrays.padded(f"{role}_y", y, axes, self.shapes["y"], y_type)
        if not np.array_equal(x.sizes, y.sizes):
            raise UserError(f"{role}_y must have as many sets and points as {role}_x.")
        count = x.sizes if count is None else arrays.numbers(f"{role}_count", count, np.int32)
        if count.shape != x.sizes.shape or (count > x.sizes).any():
            raise UserError(f"{role}_count must have one entry a set, and none above its size.")
        return {f"{role}_x": x.values, f"{role}_y": y.values, f"{role}_count": count}

    def _context(
        self, axes: str, x: Any, y: Any, count: Any, action: Any, samples: int | None
    ) -> Arrays:
        """With a row for each sample of each episode, [K * B, ...]."""
        sets, samples = self._sets("context", axes, x, y, count), arrays.checked_samples(samples)
        inputs, [size] = arrays.repeated(sets, samples), self.shapes["action"]
        if action is None:
            if size:
                raise UserError(f"action is required: this model takes {size} numbers a step.")
            return inputs
        action, shared = (
            arrays.numbers("action", action, np.float32),
            (*sets["context_count"].shape, size),
        )
        each = (samples or 1, *shared)
        if action.shape != shared and (not samples or action.shape != each):
            others = f"an axis of {samples}" if samples else "samples=K, and an axis of K"
            raise UserError(
                f"action must have one entry a step, of {size} numbers. For each sample to take "
                f"its own, give {others} in front."
            )
        rows = np.concatenate(np.broadcast_to(action, each))
        return inputs | ({"action": rows} if size else {})

    def _queries(self, axes: str, query_x: Any) -> arrays.Padded:
        return arrays.padded("query_x", query_x, axes, self.shapes["x"], np.float32)

    def _episode(
        self, name: str, inputs: Arrays, query_x: Any, seed: Any, samples: int | None, **more: Any
    ) -> Prediction:
        inputs = self._seeded(inputs, seed, samples) | more
        return self._predict(name, inputs, self._queries("BT", query_x), samples)

    def _seeded(self, inputs: Arrays, seed: Any, samples: int | None) -> Arrays:
        batch = len(inputs["context_count"]) // (samples or 1)
        return inputs | {"seed": arrays.seeds(seed, batch, samples)}

    def _predict(
        self, name: str, inputs: Arrays, queries: arrays.Padded, samples: int | None
    ) -> Prediction:
        """`inputs` have a row for each sample already."""
        outputs = self._call(name, inputs | arrays.repeated({"query_x": queries.values}, samples))
        sizes = arrays.repeated({"sizes": queries.sizes}, samples)["sizes"]
        # If every set of queries is empty, one slot was sent all the same.
        asked = (*[slice(None)] * sizes.ndim, slice(sizes.max()))
        for key in outputs.keys() - {"state", *OUTCOMES}:
            outputs[key] = arrays.without_padding(outputs[key][asked], sizes)
        return Prediction(**{key: arrays.by_sample(rows, samples) for key, rows in outputs.items()})


class Session:
    """One stream, whose cost per step is constant. Nothing here has a batch axis.

    Attributes:
        state: all that the stream remembers. `Session(predictor, state)` resumes from it.
    """

    def __init__(self, predictor: Predictor, state: np.ndarray) -> None:
        self._predictor, self.state = predictor, state

    def step(self, x: Any = None, y: Any = None, *, action: Any = None) -> None:
        """Moves on one step, with the observations x [N, Dx] and y [N, ...], if there are any.

        `action` is [A], or [K, A] to give each of a stream's K samples its own.
        """
        if action is not None:
            action = np.atleast_1d(arrays.numbers("action", action, np.float32))[..., None, :]
        self.state = self._predictor.step(self.state, [x], [y], action=action)

    def render(self, query_x: Any) -> Prediction:
        """y at `query_x` [M, Dx], as [M, ...], or [K, M, ...] for a stream with samples."""
        return Prediction(**self._unbatched(self._predictor.render(self.state, [query_x]).outputs))

    def tracks(self) -> Tracks:
        """The parts at the latest step, [parts, ...], or [K, parts, ...] with samples."""
        outputs = self._predictor.current_tracks(self.state).outputs
        return Tracks(self._unbatched(outputs), has_samples=np.ndim(self.state) == 3)

    def act(self, goal: Any = None) -> np.ndarray:
        """The action [A] to take next, for the most reward or towards the observation `goal`."""
        action = self._predictor.act(self.state, None if goal is None else [goal])
        return self._unbatched({"action": action})["action"]

    def fork(self, seed: Any = None, *, samples: int | None = None) -> Session:
        """A stream with the same past and another future. This one is left as it is."""
        return Session(self._predictor, self._predictor.fork(self.state, seed, samples=samples))

    def _unbatched(self, outputs: Arrays) -> Arrays:
        return {name: array.squeeze(np.ndim(self.state) - 2) for name, array in outputs.items()}


def _as_rows(state: Any) -> tuple[np.ndarray, int | None]:
    """[B, S] or [K, B, S] -> [K * B, S], and any K."""
    state = arrays.numbers("state", state, np.float32)
    if state.ndim not in (2, 3) or not state.size:
        raise UserError(
            f"state must be [B, S] or [K, B, S], and has the shape {list(state.shape)}."
        )
    return state.reshape(-1, state.shape[-1]), len(state) if state.ndim == 3 else None
