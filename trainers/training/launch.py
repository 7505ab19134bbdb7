"""Starts or resumes a run. Everything is checked before anything is written."""

import contextlib
import dataclasses
from collections.abc import Iterator

import tensorflow as tf

from data_pipelines.episodes import reader
from data_pipelines.episodes.generation import GeneratedSet
from snp_tf.models.configs import Config
from snp_tf.process import Process
from snp_tf.saving.runs import Run
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError
from snp_tf.support.files import remove_drafts
from snp_tf.support.locks import exclusive
from snp_tf.support.settings import describe_changes
from trainers.training import loop, schedules, signals
from trainers.training.checkpointer import Checkpointer
from trainers.training.cluster import Cluster
from trainers.training.learner import Learner
from trainers.training.plans import Plan
from trainers.training.preview import Preview
from trainers.training.settings import SCHEDULES, Placement, TrainingSettings, is_share


def launch(run: Run, plan: Plan, placement: Placement) -> None:
    cluster = Cluster(placement.replicas)
    if isinstance(plan.data, GeneratedSet):
        # The other workers leave any generating to the first.
        plan.data.follows = cluster.index > 0
    plan.data.verify()
    plan = plan._replace(settings=_keep_schedules_in_steps(run, plan.settings))
    with _explained(plan, cluster), contextlib.ExitStack() as held:
        if len(set(cluster.gather(plan.fingerprint).flat)) > 1:
            raise UserError("The workers' flags or data differ. Give them all the same.")
        learner = Learner(plan.config.build, plan.settings, cluster.strategy)
        if plan.data.manifest.has_outcomes and not learner.model.outcomes:
            print(f"The data has rewards, which this model ({plan.config.title}) does not predict.")
        is_fresh = not plan.settings.start_from
        if plan.settings.start_from and not run.checkpoints.any_saved():
            is_fresh = _start_from(Run.named(plan.settings.start_from), plan.config, learner.model)
        if cluster.index == 0:
            held.enter_context(exclusive(run.folder, f"Another trainer is using {run.folder}."))
        stop = _train(run, plan, learner, cluster, placement.profiled_steps, is_fresh)
    if stop:
        signals.exit_after(stop, learner.progress.step)


def _start_from(source: Run, config: Config, model: Process) -> bool:
    """Loads the weights of `source` that suit `config`, and says whether the rig is new."""
    trained, _ = source.read_settings()
    shapes = {name: weight.shape for name, weight in named_weights(trained.build()).items()}
    misfits = tuple(n for n, w in named_weights(model).items() if shapes.get(n) != w.shape)
    if not all(name.startswith((*model.rig_weights, "outcomes.")) for name in misfits):
        sizes = {n: v for n, v in vars(trained).items() if isinstance(v, int) or n == "model"}
        changes = describe_changes(sizes, vars(config)) or "other settings"
        raise UserError(
            f"The weights in {source.folder} do not fit this model: they have {changes}."
        )
    if is_new := bool(model.rig_weights) and trained.rig != config.rig:
        print("The rig is new, so the background and the effect of actions are learned afresh.")
    rewards = {getattr(each, "reward_size", "") for each in (trained, config)}
    head = ["outcomes."] * (is_new or len(rewards) > 1)
    source.load_weights(model, leave_out=(*model.rig_weights * is_new, *misfits, *head))
    return is_new


def _keep_schedules_in_steps(run: Run, settings: TrainingSettings) -> TrainingSettings:
    """A run that has trained on a schedule in steps keeps it, when a preset offers a share."""
    if not run.checkpoints.any_saved():
        return settings
    stored = TrainingSettings.pick(run.read_settings()[1])
    kept = {
        name: getattr(stored, name)
        for name in SCHEDULES
        if is_share(getattr(settings, name)) and not is_share(getattr(stored, name))
    }
    if kept:
        listed = " ".join(f"--{name}={span}" for name, span in kept.items())
        print(f"The run keeps its {listed}. To change one, give it in steps.")
    return dataclasses.replace(settings, **kept)


def _train(
    run: Run, plan: Plan, learner: Learner, cluster: Cluster, profiled: range, is_fresh: bool
) -> int:
    resumed, progress = learner.restore(run), learner.progress
    unshared = UserError(f"The workers do not see the same {run.folder}. Put it on shared storage.")
    if len(set(cluster.gather(progress.step).flat)) > 1:
        raise unshared
    if limit := schedules.limit_reached(plan.settings, progress):
        print(f"{run.folder} is at step {progress.step} already. Raise --{limit} to train further.")
        return 0
    makes_run = cluster.index == 0 and not run.settings_path.exists()
    if cluster.index == 0:
        remove_drafts(run.folder)
        run.write_settings(plan.config, plan.remembered)
    cluster.gather(0)
    if not cluster.gather(run.settings_path.exists()).all():
        raise unshared
    if plan.changes_held_out:
        progress.lowest_error = schedules.Progress.lowest_error
    if learner.model.adapts and is_fresh and not resumed:
        try:
            learner.model.adapt(*reader.sample_points(plan.data))
        except UserError:
            # A model that refuses the data leaves the folder free for another.
            if makes_run:
                run.settings_path.remove()
            raise
    size = sum(weight.shape.num_elements() for weight in learner.model.weights)
    episodes = plan.data.manifest.summary()
    print(f"Training {size:,} weights from step {progress.step} on {episodes}.", flush=True)
    preview = Preview(learner.model, plan.data, plan.split.regime)
    checkpointer = Checkpointer(run, learner, preview, profiled) if cluster.index == 0 else None
    stop = _loop_until_signal(learner, _batches(plan, learner, cluster), cluster, checkpointer)
    # A worker that left before the checkpoint was written would take the writer down with it.
    cluster.gather(0)
    if not stop:
        print(f"{run.folder} is at step {progress.step}.")
    return stop


def _loop_until_signal(
    learner: Learner, batches: Iterator[list], cluster: Cluster, checkpointer: Checkpointer | None
) -> int:
    """Returns the signal that stopped training, or 0. Either way the last step is saved."""
    agreed = 0

    def after_update(metrics: dict[str, float]) -> bool:
        nonlocal agreed
        if checkpointer:
            checkpointer.record(metrics)
        agreed = int(cluster.gather(max(received)).max())
        return agreed != 0

    with signals.deferred() as received:
        loop.train(
            learner,
            batches,
            after_update,
            agree_on_seconds=lambda seconds: cluster.gather(seconds).max(),
            around_update=checkpointer.profiling if checkpointer else contextlib.nullcontext,
        )
        if checkpointer:
            checkpointer.save()
    return agreed


def _batches(plan: Plan, learner: Learner, cluster: Cluster) -> Iterator[list[reader.Batch]]:
    """This worker's parts of each batch. Those that were skipped are made up for at the end."""
    settings, progress = plan.settings, learner.progress
    parts, share = settings.batch_size // learner.part_size, (cluster.workers, cluster.index)
    while steps := settings.steps - progress.step:
        place = settings.seed, progress.episodes, steps * parts
        stream = iter(
            reader.training_batches(plan.data, plan.split, learner.part_size, *place, share)
        )
        for _ in range(steps):
            yield [next(stream) for _ in range(parts // cluster.workers)]


@contextlib.contextmanager
def _explained(plan: Plan, cluster: Cluster) -> Iterator[None]:
    """Finds the cause of TensorFlow's errors, where it lies outside the program."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise UserError("Memory ran out. Raise --accumulate or lower --targets.") from error
    except (tf.errors.OpError, UnicodeDecodeError) as error:
        if cluster.workers > 1 and "collective" in str(error).lower():
            raise UserError("Another worker has stopped. Restart them all to resume.") from error
        # If a shard has been damaged since the start, or could not be written, this says which.
        plan.data.verify(decode_all=True)
        raise
