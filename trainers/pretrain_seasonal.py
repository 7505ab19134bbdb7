"""Trains a starting point for the seasonal model's networks, on generated tables alone.

    python -m trainers.pretrain_seasonal --seed=0 --output=0.npz

The files in snp_tf/models/seasonal/pretrained/ come from this command, with the seeds 0 and 1.
"""

import dataclasses
from typing import Any

from snp_cli.command import Command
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
    from trainers.forecasting.seasonal.pretraining import pretrained_trunk

    options = Options.pick(given)
    trunk = pretrained_trunk(options.tables, options.steps, options.seed)
    write_new(options.output, trunk.to_bytes())
    print(f"Wrote {options.output}.")


def _check(given: dict[str, Any]) -> None:
    if (output := Location(given["output"])).exists():
        raise UserError(f"{output} exists. Choose another --output.")


main = Command(__doc__, [Options], pretrain, ["output"], check=_check)

if __name__ == "__main__":
    main()
