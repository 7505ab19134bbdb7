"""Reads every file's recordings, checks that they go together, and applies the settings."""

from collections.abc import Iterator
from pathlib import Path

from data_pipelines.importing.choices import count_choices, one_hot
from data_pipelines.importing.formats import Format
from data_pipelines.importing.recordings import RATE_TOLERANCE, Recording, strictest
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary
from snp_tf.support.errors import UserError


def read_recordings(
    chosen: Format, files: dict[Path, str], settings: ImportSettings, summary: Summary
) -> Iterator[Recording]:
    """Those that have frames, with the split, axes, steps and actions that finally apply."""
    first, choices = None, settings.action_choices
    for file, split in files.items():
        count = 0
        for recording in chosen.read(file, settings, summary):
            recording = _thinned(recording, file, settings, summary)._replace(
                split=strictest(recording.split, split),
                camera_axes=settings.camera_axes or recording.camera_axes,
            )
            if not recording.frames:
                summary.left_out.count("Recordings without frames")
                continue
            first = first or recording._replace(frames=[])
            _check_alike(recording, first, file)
            if choices < 0:
                choices = _count_choices(chosen, files, settings) if first.has_choices else 0
            count += 1
            yield _with_choices(recording, choices, file, settings, summary)
        summary.understood.count("Recordings", count)
        summary.left_out.name("Files without frames", [] if count else [file])


def _check_alike(recording: Recording, first: Recording, file: Path) -> None:
    if recording.camera_axes != first.camera_axes:
        raise UserError(f"{file} has other camera axes than the files before it.")
    if recording.action_names != first.action_names:
        raise UserError(
            f"{file} must have the action columns of the files before it, in their order."
        )
    if bool(recording.outcomes) != bool(first.outcomes):
        raise UserError(f"{file} and the files before it must all have rewards or ends, or none.")
    own, earlier = recording.step_time, first.step_time
    if own and earlier and abs(own / earlier - 1) > RATE_TOLERANCE:
        raise UserError(
            f"{file} gives {1 / own:.3g} steps a second, and an earlier recording "
            f"{1 / earlier:.3g}. Give --steps_per_second to read all at one rate."
        )


def _thinned(
    recording: Recording, file: Path, settings: ImportSettings, summary: Summary
) -> Recording:
    """With every Nth step. The reader of videos has done that already, by their times."""
    if not recording.frames or callable(recording.frames[0].picture):
        return recording
    if settings.steps_per_second:
        raise UserError(f"{file} is no video, and has no frame rate. Give --every instead.")
    if (every := settings.every) == 1:
        return recording
    if any(action.size for action in recording.actions.values()):
        raise UserError(f"{file} has actions, and --every would lose those between the steps.")
    if recording.outcomes:
        raise UserError(f"{file} has rewards or ends, and --every would lose some of them.")
    frames = [f._replace(step=f.step // every) for f in recording.frames if f.step % every == 0]
    summary.left_out.count("Frames between steps", len(recording.frames) - len(frames))
    return recording._replace(frames=frames, actions={})


def _count_choices(chosen: Format, files: dict[Path, str], settings: ImportSettings) -> int:
    """The first episode needs the number, and any file may have the largest, so all are read."""
    return max(
        count_choices(action.max(initial=0), str(file))
        for file in files
        for recording in chosen.read(file, settings, Summary())
        for action in recording.actions.values()
    )


def _with_choices(
    recording: Recording, choices: int, file: Path, settings: ImportSettings, summary: Summary
) -> Recording:
    actions = recording.actions
    if choices:
        if not actions:
            raise UserError(f"{file} has no actions to take for choices.")
        summary.understood.name("Actions", [f"a choice from 0 to {choices - 1}, stored one-hot"])
        actions = {step: one_hot(action, choices, str(file)) for step, action in actions.items()}
    elif settings.action_choices and actions:
        may_be_choices = all(a.shape == (1,) and a[0] % 1 == 0 for a in actions.values())
        hint = "whole numbers, stored as amounts. If they are N choices, give --action_choices=N"
        summary.understood.name("Actions", [hint] * may_be_choices)
    return recording._replace(actions=actions)
