"""Starts, resumes or plays a run. Everything is checked before TensorFlow loads."""

import contextlib
import dataclasses
import statistics
from typing import Any

from data_pipelines.environments import Environment, EnvironmentSettings
from snp_cli.command import import_tensorflow_quietly
from snp_cli.progress import progress_bar
from snp_tf.models.control.config import ControlConfig
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused, remove_drafts, write_whole
from snp_tf.support.formats import Format, blaming
from snp_tf.support.locks import exclusive
from snp_tf.support.pretrained import folder_of
from snp_tf.support.settings import describe_changes
from snp_tf.support.storage import Location
from trainers.controlling import drawing, playing
from trainers.controlling.settings import ControlSettings, Task
from trainers.training import signals
from trainers.training.plans import settings_of

RETURNS = Format("snp-tf returns", version=1)


def train(task: Task, given: dict[str, Any]) -> None:
    run, stored = Run(task.workdir), dict[str, Any]()
    # These two, if empty, ask for the environment's usual value.
    given = {name: v for name, v in given.items() if v or name not in ("observe", "repeat")}
    if run.settings_path.exists():
        config, stored = _read(run)
        fixed = vars(config) | vars(EnvironmentSettings.pick(stored))
        if changes := describe_changes(fixed, given):
            raise UserError(f"{run.folder} holds a run with {changes}. Choose a new --workdir.")
    else:
        check_unused(run.folder)
        if not given.get("env"):
            raise UserError("--env is required for a new run. See --help.")
        config = ControlConfig.pick(given)
    settings = ControlSettings.pick(stored | given)
    with contextlib.closing(_environment(stored | given, config)) as env:
        if stored:
            _check_spaces(env, config)
        config = dataclasses.replace(config, **_spaces_of(env))
        # Only now may it turn out that it cannot draw.
        env.reset(0)
        import_tensorflow_quietly()
        from trainers.controlling.learning import Agent

        with exclusive(run.folder, f"Another trainer is using {run.folder}."):
            remove_drafts(run.folder)
            agent = Agent(run, env, config, settings) if stored else None
            if agent and agent.is_finished:
                print(f"{run.folder} is at step {agent.steps} already. Raise --steps to go on.")
                return
            run.write_settings(config, vars(env.settings) | vars(settings))
            agent = agent or Agent(run, env, config, settings)
            print(f"Learning {env.settings.env} from step {agent.steps}.", flush=True)
            stop = agent.learn()
    if stop:
        signals.exit_after(stop, agent.steps)
    print(f"{run.folder} is at step {agent.steps}.")


def play(task: Task, given: dict[str, Any]) -> None:
    """With no exploration. Flags may change how the model plans, and where it plays."""
    run, output = Run(task.workdir or folder_of(task.pretrained)), Location(task.output)
    RETURNS.check_replaceable(output / "returns.json", [drawing.FILE_NAME])
    config, stored = _read(run)
    config, seed = ControlConfig.pick(vars(config) | given), ControlSettings.pick(given).seed
    with contextlib.closing(_environment(stored | given, config)) as env:
        _check_spaces(env, config)
        import_tensorflow_quietly()
        from snp_tf.inference.local import LocalPredictor

        run.load_weights(model := config.build())
        predictor, returns = LocalPredictor(config, model, compile_plans=True), []
        output.mkdir()
        with progress_bar(task.episodes, "episode") as bar:
            for index in range(task.episodes):
                rng = playing.stream(playing.Purpose.SCORED_EPISODE, seed, index)
                episode = playing.play(env, playing.planned(predictor, rng), rng)
                returns.append(episode.total_reward)
                bar.update()
    mean = statistics.fmean(returns)
    results = {"seed": seed, "mean": mean, "returns": returns}
    RETURNS.write(output / "returns.json", vars(env.settings) | results)
    write_whole(output / drawing.FILE_NAME, drawing.real_beside_imagined(predictor, episode))
    print(f"Mean return {mean:.4g}, from {min(returns):.4g} to {max(returns):.4g}. See {output}.")


def _read(run: Run) -> tuple[ControlConfig, dict[str, Any]]:
    config, stored = settings_of(run, ControlConfig)
    with blaming(run.settings_path):
        ControlSettings.pick(stored), EnvironmentSettings.pick(stored)
    return config, stored


def _environment(values: dict[str, Any], config: ControlConfig) -> Environment:
    return Environment(EnvironmentSettings.pick(values), config.image_size)


def _spaces_of(env: Environment) -> dict[str, Any]:
    actions = env.actions
    return {"y_size": env.y_size, "action_size": len(actions.low), "action_space": actions.text}


def _check_spaces(env: Environment, config: ControlConfig) -> None:
    if changes := describe_changes(_spaces_of(env), vars(config)):
        raise UserError(f"{env.settings.env} does not fit the model: it has {changes}.")
