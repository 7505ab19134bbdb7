"""What a manifest must say of the episodes that have been written so far."""

import dataclasses
from typing import Self

from data_pipelines.episodes.manifest import Field, Manifest
from data_pipelines.episodes.packing import Packed
from snp_tf.support.actions import ActionSpace
from snp_tf.support.errors import UserError
from snp_tf.support.frames import as_text


@dataclasses.dataclass(frozen=True)
class Layout:
    """The fields that hold every episode, and the range of the training actions and rewards."""

    fields: dict[str, Field] = dataclasses.field(default_factory=dict)
    actions: ActionSpace | None = None
    largest_reward: float = 0.0

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Of a set that has actions and rewards."""
        [size], model = manifest.item_shapes["action"], manifest.model
        actions = ActionSpace.from_text(model["action_space"], size)
        return cls(manifest.fields, actions, float(model["reward_size"]))

    def including(self, episode: Packed, split: str) -> Self:
        if self.fields and self.fields.keys() != episode.fields.keys():
            raise UserError("Give rewards or ends for every episode, or for none.")
        fields = {n: _widened(n, self.fields.get(n, f), f) for n, f in episode.fields.items()}
        # A manifest refuses sizes that are past the limit.
        Manifest(fields, (), {})
        if split != "train":
            return dataclasses.replace(self, fields=fields)
        actions = ActionSpace.spanned_by(episode.action)
        actions = actions.union(self.actions) if self.actions else actions
        return type(self)(fields, actions, max(self.largest_reward, episode.largest_reward))

    def settings(self) -> dict[str, str]:
        """For the manifest's `model`."""
        settings, rewarded = {}, "reward" in self.fields
        if rewarded:
            settings["reward_size"] = as_text([self.largest_reward or 1])
        if self.actions and self.fields["action"].bytes:
            settings["action_sizes"] = as_text(self.actions.sizes)
            settings |= {"action_space": self.actions.text} if rewarded else {}
        return settings


def _widened(name: str, known: Field, new: Field) -> Field:
    """With room for the steps and views of both."""
    varying = 2 if name in ("x", "y") else 1
    if (known.shape[varying:], known.dtype) != (new.shape[varying:], new.dtype):
        had, has = (list(field.shape[varying:]) for field in (known, new))
        raise UserError(f"An episode has {name} of shape {has}, and earlier ones had {had}.")
    return known._replace(shape=tuple(map(max, known.shape, new.shape, strict=True)))
