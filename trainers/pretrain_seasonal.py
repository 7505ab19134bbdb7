"""Trains a starting point for the seasonal model's networks, on generated tables alone.

    python -m trainers.pretrain_seasonal --seed=0 --output=0.npz

The files in snp_tf/models/seasonal/pretrained/ come from this command, with the seeds 0 and 1.
"""

import dataclasses
from typing import Any

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_new
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    output: str = setting("", "The .npz file to write.")
    tables: int = setting(10_000, "Tables to generate.")
    steps: int = setting(6000, "Updates.")
    seed: int = setting(0, "Seed of the tables and of the weights.", 0)


def pretrain(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    if (output := Location(options.output)).exists():
        raise UserError(f"{output} exists. Choose another --output.")
    import_tensorflow_quietly()
    from trainers.forecasting.seasonal.pretraining import pretrained_trunk

    trunk = pretrained_trunk(options.tables, options.steps, options.seed)
    write_new(options.output, trunk.to_bytes())
    print(f"Wrote {options.output}.")


main = Command(__doc__, [Options], pretrain, ["output"])

if __name__ == "__main__":
    main()
