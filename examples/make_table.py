"""Writes made-up hourly temperatures at scattered stations, for trainers.forecast.

python examples/make_table.py --output=runs/weather.csv

Each is a daily cycle, plus weather that drifts over the map, plus the station's own offset.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.files import write_new
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    output: str = setting("", "The CSV file to write.")
    stations: int = setting(20, "How many stations there are.")
    hours: int = setting(1000, "How many hours they are read for.")


def weather(stations: int, hours: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 100, (stations, 2)).round(1)
    waves = np.cos(places @ rng.normal(0, 0.03, (2, 12)) + rng.uniform(0, 2 * np.pi, 12))
    gusts = pd.DataFrame(rng.normal(0, 8, (hours + 100, 12)))
    drift = gusts.ewm(alpha=0.03).mean().to_numpy()[100:]
    daily = 12 - 4 * np.cos(2 * np.pi * (np.arange(hours) - 3) / 24)[:, None]
    own = rng.normal(0, 1, stations) + rng.normal(0, 0.2, (hours, stations))
    table = pd.DataFrame(
        {
            "time": pd.date_range("2026-03-01", periods=hours, freq="h").repeat(stations),
            "east": np.tile(places[:, 0], hours),
            "north": np.tile(places[:, 1], hours),
            "celsius": (daily + drift @ waves.T + own).ravel().round(2),
        }
    )
    return table[rng.random(len(table)) > 0.1]


def write_table(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    import_tensorflow_quietly()
    write_new(options.output, weather(options.stations, options.hours).to_csv(index=False).encode())


main = Command(__doc__, [Options], write_table, required=["output"])

if __name__ == "__main__":
    main()
