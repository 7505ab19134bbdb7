"""The authors' workloads, beside their code if there is a checkout of it."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

from benchmarks import measure
from benchmarks.scaling import Rows, exported
from snp_tf.support.settings import Settings, setting

COLUMNS = ["Measure", "snp-tf", "Authors' code", "Ratio"]


@dataclasses.dataclass(frozen=True)
class Authors(Settings):
    authors: str = setting("", "A checkout of singhgautam/snp, to time in the same run.")
    authors_python: str = setting("", "The Python that has its PyTorch; by default this one.")

    def figures(self, python: str, timer: str, *arguments: str) -> dict[str, Any]:
        """They get TensorFlow's own defaults, not the setting that importing snp_tf has made."""
        if not self.authors:
            return {}
        script = Path(__file__).with_name("authors") / timer
        command = ["env", "--unset=TF_ENABLE_ONEDNN_OPTS", python or sys.executable, str(script)]
        return measure.run([*command, self.authors, *arguments], TF_USE_LEGACY_KERAS="1").figures


def _row(name: str, ours: float, theirs: float | None = None) -> list:
    return [name, ours, *([theirs, f"{theirs / ours:.1f}x"] if theirs else ["", ""])]


def reference(folder: Path, authors: Authors, batch: int = 1, steps: int = 7) -> Rows:
    world, data = ["--episodes=5000", "--held_out=1", "--views=8"], folder / "data"
    generation = measure.whole("data_pipelines.generate", f"--output={data}", *world)
    theirs = authors.figures(authors.authors_python, "scenes.py", str(batch))
    flags = "--preset=shapes_reference", f"--data={data}", f"--batch_size={batch}"
    ours = measure.training(folder / "run", steps, *flags)
    yield _row(f"Training step, batch {batch}, s", ours.step, theirs.get("step"))
    yield _row(f"Peak memory, batch {batch}, GiB", ours.peak_gib, theirs.get("peak_gib"))
    yield _row("Start-up of training, s", ours.start_up)
    yield _row("Making an episode, s", generation.seconds / 5000, theirs.get("episode"))
    yield _row("Export command, s", exported(folder / "model", folder / "run").seconds)
    for interface in measure.INTERFACES:
        figures = measure.in_python("reference_rollout", interface, folder / "model", batch)
        name = f"Rollout, batch {batch}, {interface}, s"
        yield _row(name, figures["seconds"][0], theirs.get("rollout"))


def reference_batch(folder: Path, authors: Authors) -> Rows:
    return reference(folder, authors, batch=4, steps=3)


def regression(folder: Path, authors: Authors) -> Rows:
    """Theirs makes new curves at every step. So does ours, until it has them all."""
    theirs = authors.figures("", "curves.py")
    measure.whole(
        "data_pipelines.generate", "--world=gp", "--episodes=6000", f"--output={folder}/data"
    )
    for name, flags in [("generating", []), ("on stored episodes", [f"--data={folder}/data"])]:
        ours = measure.training(folder / name, 350, "--preset=gp_a", *flags, trainer="snp")
        yield _row(f"Task (a): training step, {name}, s", ours.step, theirs.get("step"))
    yield _row("Task (a): start-up, s", ours.start_up, theirs.get("start_up"))
