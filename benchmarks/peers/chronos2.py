"""Answers a file of questions with Chronos-2, in an environment that has chronos-forecasting.

PYTHON benchmarks/peers/chronos2.py QUESTIONS.json
"""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def as_input(series: dict[str, Any]) -> dict[str, Any]:
    return {"target": np.array(series["target"], np.float32)} | {
        f"{span}_covariates": {name: np.array(values) for name, values in series[span].items()}
        for span in ("past", "future")
    }


def main(file: str) -> dict[str, Any]:
    """Each task's quantiles are [origins, places, leads, levels]."""
    torch, chronos = map(importlib.import_module, ["torch", "chronos"])
    # Threads that wait for each other would add to its CPU time.
    torch.set_num_threads(1)
    pipeline = chronos.Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    questions, answers = json.loads(Path(file).read_text()), []
    for task in questions["tasks"]:
        quantiles, seconds = [], 0.0
        for places in task["origins"]:
            inputs, start = list(map(as_input, places)), time.process_time()
            predicted, _ = pipeline.predict_quantiles(
                inputs, task["horizon"], quantile_levels=questions["levels"], batch_size=32
            )
            seconds += time.process_time() - start
            quantiles.append(torch.cat(predicted).tolist())
        answers.append({"quantiles": quantiles, "cpu_seconds": seconds})
    return {"tasks": answers}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
