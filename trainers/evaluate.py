"""Scores runs on held-out episodes, and writes metrics.json, figures and report.html.

    python -m trainers.evaluate --workdir=RUN
    python -m trainers.evaluate --pretrained=NAME
    python -m trainers.evaluate --workdir=RUN --workdir=OTHER --output=FOLDER

Several runs are compared on the same episodes, beside baselines that need no training.
"""

import tempfile
from pathlib import Path
from typing import Any

from snp_cli.command import Command, import_tensorflow_quietly
from trainers.evaluation.folder import check_replaceable, write_metrics
from trainers.evaluation.held_out import choose_episodes, read_held_out
from trainers.evaluation.runs import load_runs
from trainers.evaluation.settings import EvaluationSettings


def evaluate(given: dict[str, Any]) -> None:
    settings = EvaluationSettings.pick(given)
    folders, output = settings.folders()
    check_replaceable(output)
    runs = load_runs(folders)
    with tempfile.TemporaryDirectory() as scratch:
        data, split = choose_episodes(runs, settings, Path(scratch))
        import_tensorflow_quietly()
        from snp_tf.inference.scoring import Scorer
        from trainers.evaluation import plots, report
        from trainers.evaluation.measuring import measure
        from trainers.evaluation.summary import summarise

        scorers = {run.name: Scorer(run.model, settings.samples) for run in runs}
        held_out = read_held_out(data, split, runs[0], settings.episodes, Path(scratch))
        output.mkdir()
        print(f"Scoring {held_out.describe()}.", flush=True)
        measured = measure(runs, scorers, held_out, settings.seed)
        summary = summarise(measured, runs, held_out, settings)
        write_metrics(output, summary)
        examples = plots.examples(runs, held_out, settings.seed)
    page = report.write_report(output, summary, [plots.errors_against_time(summary), *examples])
    print(*report.headlines(summary), sep="\n")
    print(f"Wrote {page} and metrics.json.")


main = Command(__doc__, [EvaluationSettings], evaluate)

if __name__ == "__main__":
    main()
