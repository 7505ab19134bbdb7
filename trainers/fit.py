"""Whether a model can read a set of episodes."""

from data_pipelines.episodes.episode_set import EpisodeSet
from snp_tf.models.configs import Config, TGQNConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import describe_changes


def check_fit(config: Config, data: EpisodeSet) -> None:
    shapes, length = data.manifest.item_shapes, data.manifest.length
    if shapes != config.data_shapes:
        found, wanted = (config.sizes_for(s, length) for s in (shapes, config.data_shapes))
        changes = describe_changes(found, wanted)
        raise UserError(f"The data in {data.folder} does not fit the model: it has {changes}.")
    axes = data.manifest.model.get("camera_axes")
    if isinstance(config, TGQNConfig) and axes not in (None, config.camera_axes):
        raise UserError(
            f"The poses in {data.folder} are {axes}, and the model's {config.camera_axes}."
        )
