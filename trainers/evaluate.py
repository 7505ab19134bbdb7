"""Scores runs on held-out episodes, and writes metrics.json, figures and report.html.

    python -m trainers.evaluate --workdir=RUN
    python -m trainers.evaluate --pretrained=NAME --output=FOLDER
    python -m trainers.evaluate --workdir=RUN --workdir=OTHER --output=FOLDER

Several runs are compared on the same episodes, beside baselines that need no training.
"""

import tempfile
from pathlib import Path
from typing import Any

from snp_cli.command import Command
from snp_tf.support import pretrained
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from trainers.evaluation.settings import EvaluationSettings


def evaluate(given: dict[str, Any]) -> None:
    from data_pipelines.worlds import WorldSettings
    from data_pipelines.worlds.base import SceneWorld
    from trainers.evaluation import plots, report
    from trainers.evaluation.demonstrations import demonstrate
    from trainers.evaluation.exam import set_exam
    from trainers.evaluation.measuring import measure
    from trainers.evaluation.subjects import load_subjects
    from trainers.evaluation.summary import summarise

    settings = EvaluationSettings.pick(given)
    folders, names = (
        [item for value in values for item in value.split(",")]
        for values in (settings.workdir, settings.pretrained)
    )
    if not folders + names:
        raise UserError("--workdir is required, or --pretrained. See --help.")
    if (names or len(folders) > 1) and not settings.output:
        raise UserError("--output is required to compare several runs, or for --pretrained.")
    folders += [str(pretrained.folder_of(name)) for name in names]
    output = Location(settings.output or f"{folders[0]}/evaluation")
    subjects = load_subjects(folders)
    with tempfile.TemporaryDirectory() as scratch:
        exam = set_exam(subjects, settings, Path(scratch))
        output.mkdir()
        measured = measure(subjects, exam, settings.samples, settings.seed)
        summary = summarise(measured, subjects, exam, settings)
        report.write_metrics(output, summary)
        figures = [plots.errors_against_time(summary)]
        if isinstance(exam.world, SceneWorld):
            rng = WorldSettings(seed=settings.seed).rng("test", 0)
            figures += demonstrate(exam.world, subjects, rng)
        elif exam.mean_y.ndim > 1:
            figures += [
                plots.rollouts(subject, exam, index) for index, subject in enumerate(subjects)
            ]
        elif exam.data.manifest.item_shapes["x"] == (1,) and not exam.data.manifest.ragged:
            figures.append(plots.curves(subjects, exam, settings.seed))
    page = report.write_report(output, summary, figures)
    for name, run in summary["runs"].items():
        headlines = (
            f"{metric} {report.with_error(run['metrics'][metric]['inside'])}"
            for metric in ("nll", "relative_mse")
        )
        print(f"{name}: {', '.join(headlines)}, within the training length.")
    print(f"Wrote {page} and metrics.json.")


main = Command(__doc__, [EvaluationSettings], evaluate)

if __name__ == "__main__":
    main()
