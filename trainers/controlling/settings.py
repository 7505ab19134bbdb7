"""The flags of trainers.control, beside those of the environment and the model. No TensorFlow."""

import dataclasses

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Task(Settings):
    """What to do. The run folder does not remember these."""

    workdir: str = setting("", "The run folder. Training resumes if it holds a run.")
    pretrained: str = setting("", "In its place, a model in the package to play with.")
    output: str = setting("", "Only play, and write returns.json to this folder.")
    episodes: int = setting(10, "Episodes to play for --output.", 1, 100_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.workdir) == bool(self.pretrained):
            raise UserError("Give one of --workdir and --pretrained. See --help.")
        if self.pretrained and not self.output:
            raise UserError("--pretrained only plays, and needs --output.")


@dataclasses.dataclass(frozen=True)
class ControlSettings(Settings):
    steps: int = setting(100_000, "The total of environment steps to reach, repeats included.")
    seed: int = setting(0, "Seed of the episodes and of every other random draw.", 0)
    random_actions: int = setting(1000, "Actions to take at random first, or a fifth of the run.")
    exploration: float = setting(
        0.3, "The noise on planned actions at first. It falls to a third by the end.", 0, 1
    )
    updates: float = setting(0.5, "Updates of the model for each action.", 1e-3, 100)
    batch_size: int = setting(128, "Stretches of episodes in an update.", 1, 4096)
    learning_rate: float = setting(4e-3, "The learning rate. It falls in the second half.", 0, 1)
    checkpoint_seconds: float = setting(60.0, "The time between checkpoints.", 0)
