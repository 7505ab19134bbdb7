"""Trains on arrays: stores them as episodes in the run folder, and runs a trainer on those."""

import dataclasses
import hashlib
import os
import signal
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import snp_tf
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.manifest import FILE_NAME
from data_pipelines.episodes.packing import Packed, pack
from data_pipelines.importing.axes import arranged, axes_of
from data_pipelines.importing.choices import MOST_CHOICES, count_choices, one_hot
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.photos import prepare_view
from data_pipelines.worlds import WorldSettings
from data_pipelines.writer import usual_split, write_episodes
from snp_cli.command import Command
from snp_cli.flags import parse
from snp_tf.inference.local import LocalPredictor
from snp_tf.models import registry
from snp_tf.models.configs import SceneConfig
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from trainers import snp, tgqn
from trainers.training.plans import source_config


def train(
    x: Any,
    y: Any,
    action: Any = None,
    *,
    workdir: str | os.PathLike,
    reward: Any = None,
    end: Any = None,
    array_axes: str = "",
    action_choices: int | None = None,
    **flags: Any,
) -> LocalPredictor:
    """Trains a model on E episodes of T steps with V observations each, and returns it loaded.

    Calling it again with the same arrays resumes the run. A tenth of the episodes are held out.

    Args:
        x: [E, T, V, Dx], or lists nested as [E][T] in which T and V vary. A step may be empty.
            The last axis of x, y and action may be left out if its size is 1.
            None means that y is from one fixed camera.
        y: [E, T, V, Dy] values in any units, or [E, T, V, H, W, 3] uint8 pictures, nested like x.
            Models take and give float32, so a column whose variation that would lose is refused.
            From a fixed camera it is [E, T, H, W, 3] or a list of [T, H, W, 3], and may be grey or
            not square. The pictures become what `data_pipelines.photos.prepare_view` makes of them.
        action: [E, T, A], where `action[e][t]` leads into step t.
        workdir: the run folder.
        reward, end: [E, T]. What each step's action earned, and whether the episode ended with it.
        array_axes: the axes of a fixed camera's y, if they are in another order, such as "TEHW".
        action_choices: N if each action is a choice from 0 to N - 1, which the model then takes as
            a one-hot vector, or 0 if actions are amounts. By default they are amounts, except that
            integers [E, T] from a fixed camera are choices, as they are for import.
        flags: those of `python -m trainers.snp` for values, or of `trainers.tgqn` for pictures.
            `preset` and `flagfile` are read first, and the others override them.
    """
    if not os.fspath(workdir):
        raise UserError("workdir must name a folder.")
    if action is not None and (action_choices or (action_choices is None and x is None)):
        action = _as_choices(action, action_choices)
    if x is None and y is not None:
        x, y = _from_fixed_camera(y, array_axes, _parse(tgqn.main, flags).get("image_size"))
    episodes = list(_packed(x, y, action, reward, end))
    command = (tgqn if episodes[0].fields["y"].dtype == "uint8" else snp).main
    given, run = _parse(command, flags), Run(workdir)
    data = run.folder / "episodes"
    written = _store(episodes, run, data, given)
    del episodes
    try:
        command.action(given | {"workdir": str(run.folder), "data": str(data)})
    except SystemExit as ending:
        # The run has been saved. Ctrl-C ends a command, but it should not end a notebook.
        if ending.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    finally:
        # A call that was refused leaves the folder free for a corrected one.
        if written and not run.settings_path.exists():
            data.remove()
    return snp_tf.load(run.folder)


def _from_fixed_camera(y: Any, axes: str, image_size: int | None) -> tuple[list, list]:
    """x [E][T, 1, 1] and y [E][T, 1, S, S, 3]. Square pictures keep their size by default."""
    xs, ys = [], []
    for part in y if isinstance(y, list | tuple) else [y]:
        images = np.asanyarray(part)
        for video in arranged(images, axes_of(images, True, axes, "y"), "ETVHWC"):
            height, width = video.shape[2:4]
            image_size = image_size or (width if width == height else ImportSettings.image_size)
            views = [prepare_view(step[0], image_size=image_size, name="y") for step in video]
            xs.append(np.array([[viewpoint] for viewpoint, _ in views]))
            ys.append(np.array([[picture] for _, picture in views]))
    return xs, ys


def _as_choices(action: Any, choices: int | None) -> Any:
    """One-hot vectors [E][T, N]. Without a number of `choices`, only integers [E][T] become so."""
    try:
        episodes = [np.ma.asarray(steps) for steps in action]
    except (TypeError, ValueError) as error:
        raise UserError("action must be an array or a list of episodes.") from error
    if any(np.ma.is_masked(steps) or not steps.ndim for steps in episodes):
        raise UserError("action must have a value for every step of every episode.")
    if choices is None:
        if not episodes or any(a.ndim != 1 or a.dtype.kind not in "biu" for a in episodes):
            return action
        choices = count_choices(max(steps.data.max(initial=0) for steps in episodes), "action")
        print(f"Each action is a choice from 0 to {choices - 1}, which the model takes one-hot.")
    if not (isinstance(choices, int | np.integer) and 0 < choices <= MOST_CHOICES):
        raise UserError(f"action_choices must be a whole number from 0 to {MOST_CHOICES:,}.")
    return [one_hot(_as_rows(steps), choices, f"Episode {e}") for e, steps in enumerate(episodes)]


def _packed(x: Any, y: Any, action: Any, *outcomes: Any) -> Iterator[Packed]:
    try:
        lengths = {len(part) for part in (x, y, action, *outcomes) if part is not None}
    except TypeError as error:
        raise UserError(
            "x, y and action must be arrays or lists of episodes, as must rewards."
        ) from error
    if x is None or y is None or len(lengths) > 1 or 0 in lengths:
        raise UserError(
            "x, y and any action, reward or end need the same number of episodes, at least 1."
        )
    for index in range(len(x)):
        try:
            xs, ys = ([_as_rows(views) for views in steps] for steps in (x[index], y[index]))
            its = (None if field is None else field[index] for field in outcomes)
            yield pack(xs, ys, None if action is None else _as_rows(action[index]), *its)
        except UserError as error:
            raise UserError(f"Episode {index}: {error}") from error
        except (TypeError, ValueError) as error:
            raise UserError(
                f"Episode {index}: x and y must be nested as [episode][step][observation], with "
                "numbers in one shape throughout."
            ) from error


def _as_rows(items: Any) -> np.ndarray:
    """[N, ...], where None is no rows and single numbers become rows of one. Masks are kept."""
    array = np.ma.asarray(() if items is None else items)
    return array[:, None] if array.ndim == 1 else array


def _parse(command: Command, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments, read as the command reads its flags."""
    others = (group for group in command.groups if group is not WorldSettings)
    taken = {field.name for group in others for field in dataclasses.fields(group)} - {"data"}
    files = [name for name in ("preset", "flagfile") if name in flags]
    if unknown := sorted(flags.keys() - taken - {*files}):
        raise UserError(
            f"{unknown[0]} is not a setting for training on these arrays. docs/training.md and "
            "the trainer's --help list them. Those that choose the data or a world do not apply."
        )
    arguments = [
        f"--{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name in dict.fromkeys([*files, *flags])
        if (value := flags[name]) is not None
    ]
    return parse(arguments, "", command.groups, command.presets, command.defaults)


def _store(episodes: Sequence[Packed], run: Run, data: Location, given: Mapping[str, Any]) -> bool:
    """Writes the episodes, unless the run holds them already. Returns whether it did."""
    digest = hashlib.sha256()
    for episode in episodes:
        digest.update(repr([field.shape for field in episode.fields.values()]).encode())
        for compressed in episode.features.values():
            digest.update(zlib.decompress(compressed))
    source, stored = {"arrays": digest.hexdigest()}, (data / FILE_NAME).exists()
    if stored and open_set(data).manifest.source == source:
        return False
    if stored or run.settings_path.exists():
        raise UserError(
            f"{run.folder} holds a run on other data. Choose a new workdir. To go on from that "
            "run's weights, also give it as start_from."
        )
    with write_episodes(data, _camera_axes(episodes[0], given), source) as writer:
        for index, episode in enumerate(episodes):
            writer.add_packed(episode, usual_split(index))
    return True


def _camera_axes(episode: Packed, given: Mapping[str, Any]) -> str:
    """Empty, unless the cameras are calibrated. Then the writer finds the scene's frame."""
    if "camera_axes" in given or episode.fields["y"].dtype != "uint8":
        return given.get("camera_axes", "")
    start = source_config(SceneConfig, dict(given))
    inherited = vars(start) if start else {}
    shapes = {name: episode.fields[name].shape[2:] for name in ("x", "y")} | {"action": (0,)}
    implied = registry.choose({**inherited, **given}, SceneConfig).sizes_for(shapes, 1)
    if {**implied, **given}.get("camera") != "pinhole":
        return ""
    return inherited.get("camera_axes", "opencv")
