"""Copies a run's newest weights and its settings, without the optimizer, data or logs.

    python -m export.weights --workdir=RUN --output=FOLDER

The copy exports and loads like a run, and a new run can --start_from it. A pretrained model is such
a copy, beside its metrics.json.
"""

import dataclasses
from typing import Any

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.saving.runs import Run
from snp_tf.support.files import check_unused, new_folder
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    workdir: str = setting("", "The run folder.")
    output: str = setting("", "A new folder.")


def copy(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    run = Run(options.workdir)
    config, training = run.read_settings()
    check_unused(options.output)
    import_tensorflow_quietly()
    run.load_weights(model := config.build())
    with new_folder(options.output) as draft:
        # These paths mean nothing elsewhere, and may be private.
        Run(draft).write_settings(config, training | {"data": "", "start_from": ""})
        Run(draft).save(run.step, model, {})
    print(f"Wrote {options.output}.")


main = Command(__doc__, [Options], copy, required=["workdir", "output"])

if __name__ == "__main__":
    main()
