"""Scores `smooth` beside `rollout` at each step of held-out episodes.

python examples/smooth.py --workdir=RUN --data=DATA --regime=0,0,3,3,0,3
"""

import dataclasses
from typing import Any

import numpy as np

import snp_tf
from data_pipelines.episodes.regimes import SplitSettings
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    workdir: str = setting("", "The run folder.")
    data: str = setting("", "Folder of episodes.")
    regime: str = setting("0,0,3,3,0,3", "Observations at each of the first steps.")
    samples: int = setting(4, "Samples whose mean is scored.")


def compare(given: dict[str, Any]) -> None:
    import_tensorflow_quietly()
    from data_pipelines.episodes import reader
    from data_pipelines.episodes.episode_set import open_set
    from snp_tf.inference.metrics import Targets, real_only

    options = Options.pick(given)
    model, data = snp_tf.load(options.workdir), open_set(options.data)
    errors: dict[str, list] = {"rollout": [], "smooth": []}
    split = SplitSettings(options.regime, targets=2 if model.pictures else 20)
    for ((x, y, count), target, action), seed in reader.held_out_batches(data, split, 32):
        for name, rows in errors.items():
            samples = getattr(model, name)(
                x,
                y,
                target.x,
                context_count=count,
                action=action,
                seed=seed,
                samples=options.samples,
            )
            rows.append(Targets(target).mse(real_only(samples.mean.mean(0), target)).amount)
    print(f"Mean squared error at each step, over {data.manifest.count('test')} episodes:")
    for name, rows in errors.items():
        print(f"{name:8}", *(f"{error:.3f}" for error in np.concatenate(rows).mean(0)))


main = Command(__doc__, [Options], compare, required=["workdir", "data"])

if __name__ == "__main__":
    main()
