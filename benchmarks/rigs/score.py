"""Scores a scene model on the test episodes of a rig, and prints Markdown tables.

    python -m benchmarks.rigs.score --workdir=RUN --test=FOLDER/test.npz [--picture=PNG]

Each figure comes with its standard error over episodes. docs/rigs.md defines them.
"""

import dataclasses
from typing import Any

import snp_tf
from benchmarks.rigs import LATE_STEPS
from benchmarks.rigs.trial import predict, read_trial, track
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_new
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    workdir: str = setting("", "The run to score.")
    test: str = setting("", "The test.npz that benchmarks.rigs.film wrote.")
    picture: str = setting("", "A new PNG file, for the truth and two samples of three episodes.")
    samples: int = setting(4, "Samples of each episode.", 2, 32)


def score(given: dict[str, Any]) -> None:
    import_tensorflow_quietly()
    from benchmarks.rigs import report

    options = Options.pick(given)
    if options.picture and Location(options.picture).exists():
        raise UserError(f"{options.picture} exists already. Delete it, or choose another name.")
    trial = read_trial(options.test)
    model = snp_tf.load(options.workdir)
    pictures = predict(model, trial, options.samples)
    print(report.markdown(report.error_table(trial, pictures)))
    if trial.steps[-1] in LATE_STEPS:
        print(report.markdown(report.persistence_table(trial, pictures)))
    if options.picture:
        write_new(options.picture, report.sheet(trial, pictures))
    if trial.balls and model.has_tracks:
        print(report.markdown(report.tracking_table(trial, track(model, trial, options.samples))))


main = Command(__doc__, [Options], score, required=["workdir", "test"])

if __name__ == "__main__":
    main()
