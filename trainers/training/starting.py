"""From a trainer's flags to its run. TensorFlow is loaded only once they have been checked."""

from typing import Any

from snp_cli.command import import_tensorflow_quietly
from snp_tf.models.configs import Config
from snp_tf.saving.runs import Run
from trainers.training.plans import make_plan
from trainers.training.settings import Placement


def start(family: type[Config], given: dict[str, Any], defaults: dict[str, Any]) -> None:
    """`given` holds settings by name. The others are the run's stored ones, or the defaults."""
    placement = Placement.pick(given)
    plan = make_plan(run := Run(placement.workdir), family, given, defaults)
    # Without --replicas, the GPUs may yet divide the batch further.
    plan.settings.part_size(placement.replicas or 1)
    import_tensorflow_quietly()
    from trainers.training.launch import launch

    launch(run, plan, placement)
