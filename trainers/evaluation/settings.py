"""How runs are evaluated. This module does not import TensorFlow."""

import dataclasses

from data_pipelines.episodes.regimes import REGIME_CHOICES
from snp_tf.support.errors import UserError
from snp_tf.support.pretrained import NAMES, folder_of
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Settings):
    workdir: tuple = setting((), "A run folder. To compare several, repeat it or use commas.")
    pretrained: tuple = setting((), f"A model in the package, likewise: {', '.join(NAMES)}.")
    output: str = setting("", "Folder to write; by default RUN/evaluation, or NAME_evaluation.")
    data: str = setting("", "Score this set's test split, instead of fresh and longer episodes.")
    regime: str = setting("", f"By default the runs' own; else {REGIME_CHOICES}.")
    jitter_share: float = setting(
        -1.0, "The share of fresh 3D episodes with jitter; below 0, as in training.", -1, 1
    )
    episodes: int = setting(
        0, "0 takes 32 of pictures, 256 of vectors, or all that --data holds out.", 0, 10**6
    )
    samples: int = setting(40, "K: rollouts of the prior, and of the posterior.", 2, 10**4)
    targets: int = setting(0, "Most targets at a step; 0 takes as many as in training.", 0)
    seed: int = setting(0, "Seed of the fresh episodes, their splits and the samples.", 0)

    def folders(self) -> tuple[list[str], Location]:
        """The run folders to score, and the folder to write."""
        # Commas separate runs, except in the name of a folder that exists, such as lr=1e-3,w=8.
        runs: list[str] = []
        for value in self.workdir:
            runs += [value] if "," not in value or Location(value).is_dir() else value.split(",")
        names = [name for value in self.pretrained for name in value.split(",")]
        if not all(runs) or not runs + names:
            raise UserError("--workdir is required, or --pretrained. See --help.")
        if len(runs + names) > 1 and not self.output:
            raise UserError("--output is required to compare several runs.")
        default = f"{runs[0]}/evaluation" if runs else f"{names[0]}_evaluation"
        return runs + [str(folder_of(name)) for name in names], Location(self.output or default)
