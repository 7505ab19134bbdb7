"""The manifest of a set of episodes: what a record holds, and how many each shard has."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from data_pipelines.worlds import SPLITS
from snp_tf.support.errors import UserError
from snp_tf.support.formats import Format
from snp_tf.support.storage import PathLike

FORMAT = Format("snp-tf episodes", version=2)
FILE_NAME = "manifest.json"
_MOST_BYTES = 2**30


class Field(NamedTuple):
    """One array of an episode."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Shard(NamedTuple):
    file: str
    split: str
    episodes: int


def shard_name(split: str, index: int) -> str:
    return f"{split}-{index:05}.tfrecord"


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What a set holds.

    Attributes:
        fields: x [T, V, Dx], y [T, V, ...] and action [T, A], for T steps of V views. With a field
            count [T] the set is `ragged`, and T and V are the most that any episode has. A set
            that `has_outcomes` has reward [T] and end [T].
        source: how the episodes were made.
        model: the settings by which a model is to read their poses and actions.
    """

    fields: dict[str, Field]
    shards: tuple[Shard, ...]
    source: dict[str, Any]
    model: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        x, y, action = (self.fields[name] for name in ("x", "y", "action"))
        sizes = [size for field in self.fields.values() for size in field.shape]
        if not (
            all(type(size) is int and size >= 0 for size in sizes)
            and (len(x.shape), len(action.shape)) == (3, 2)
            and len(y.shape) >= 3
            and x.shape[:2] == y.shape[:2] == (action.shape[0], x.shape[1])
            and x.bytes * y.bytes > 0
        ):
            raise ValueError("the shapes must be x [T, V, Dx], y [T, V, ...] and action [T, A].")
        if (x.dtype, action.dtype) != ("float32",) * 2 or y.dtype not in ("uint8", "float32"):
            raise ValueError("x and action must be float32, and y uint8 or float32.")
        if self.ragged and self.fields["count"] != Field(x.shape[:1], "int32"):
            raise ValueError("count must be int32 [T].")
        outcomes = {self.fields.get(name) for name in ("reward", "end")}
        if self.has_outcomes and outcomes != {Field(x.shape[:1], "float32")}:
            raise ValueError("reward and end must both be float32 [T].")
        if self.episode_bytes > _MOST_BYTES:
            raise UserError(
                f"Episodes of {self.length} steps x {self.views} views are past the limit of "
                f"{_MOST_BYTES:,} bytes each."
            )
        for file, split, episodes in self.shards:
            if Path(file).name != file or split not in SPLITS or type(episodes) is not int:
                raise ValueError(f"shard {file} needs a plain name, train or test, and a count.")
        if len({shard.file for shard in self.shards}) < len(self.shards):
            raise ValueError("a shard is listed twice.")
        if not all(isinstance(self.source.get(name, ""), str) for name in ("world", "task")):
            raise ValueError("the source's world and task must be text.")

    @property
    def ragged(self) -> bool:
        return "count" in self.fields

    @property
    def has_outcomes(self) -> bool:
        return self.fields.keys() >= {"reward", "end"}

    @property
    def episode_bytes(self) -> int:
        return sum(field.bytes for field in self.fields.values())

    @property
    def length(self) -> int:
        return self.fields["x"].shape[0]

    @property
    def views(self) -> int:
        return self.fields["x"].shape[1]

    @property
    def item_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of one x, one y and one action."""
        x, y, action = (self.fields[name].shape for name in ("x", "y", "action"))
        return {"x": x[2:], "y": y[2:], "action": action[1:]}

    @property
    def origin(self) -> dict[str, Any]:
        """What a run remembers of its data, so that it can be evaluated without it."""
        return {"source": self.source, "length": self.length}

    def shards_of(self, split: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split]

    def count(self, split: str) -> int:
        return sum(shard.episodes for shard in self.shards_of(split))

    def summary(self) -> str:
        return (
            f"{self.count('train'):,} training and {self.count('test'):,} held-out episodes "
            f"of {'up to ' * self.ragged}{self.length} steps x {self.views} views"
        )

    def write(self, path: PathLike) -> None:
        fields = {name: field._asdict() for name, field in self.fields.items()}
        shards = [shard._asdict() for shard in self.shards]
        FORMAT.write(
            path, {"source": self.source, "model": self.model, "fields": fields, "shards": shards}
        )

    @classmethod
    def read(cls, path: PathLike) -> Self:
        with FORMAT.reading(path) as content:
            fields = {
                name: Field(tuple(field["shape"]), field["dtype"])
                for name, field in content["fields"].items()
            }
            shards = tuple(Shard(**shard) for shard in content["shards"])
            return cls(fields, shards, dict(content["source"]), dict(content.get("model", {})))
