"""Reads the input's recordings, cuts them into episodes, and has every core load their pictures."""

import collections
import dataclasses
import itertools
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor

from data_pipelines.importing import formats
from data_pipelines.importing.cutting import Cut, Cutter
from data_pipelines.importing.finding import with_splits
from data_pipelines.importing.loading import Loaded, load_episode
from data_pipelines.importing.reading import read_recordings
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary, listed
from data_pipelines.poses import usual_fit
from data_pipelines.writer import EpisodeWriter, write_episodes
from snp_cli.progress import progress_bar
from snp_tf.support.errors import UserError

_DIRECTIONS = {"opencv": "right, down, forward", "opengl": "right, up, back"}
# With more steps a second than this, things seldom move by a pixel from one to the next.
_FAST_RATE = 20


def run(settings: ImportSettings) -> list[str]:
    """Returns the lines of a summary."""
    start, summary = time.perf_counter(), Summary()
    chosen, files, others = formats.choose(settings, summary)
    recordings = read_recordings(
        chosen, with_splits(files, settings.source, summary), settings, summary
    )
    try:
        first = next(recordings, None)
    except UserError as error:
        if not others:
            raise
        hint = " or ".join(f"--format={name}" for name in others)
        raise UserError(f"{error} {hint} reads other files of the input.") from error
    if not first:
        raise UserError(f"{settings.source} lists no frames.")
    fixed = first.frames[0].is_fixed
    axes = first.camera_axes if first.frames[0].lens else ""
    if callable(first.frames[0].picture):
        # A video is decoded in order, by threads of the decoder's own.
        settings = dataclasses.replace(settings, workers=1)
    cuts = Cutter(settings.length, settings.views, summary)(itertools.chain([first], recordings))
    notes = {
        "imported": chosen.name,
        "image_size": settings.image_size,
        "fit": settings.fit or usual_fit(fixed),
    } | ({"steps_per_second": round(1 / first.step_time, 3)} if first.step_time else {})
    with write_episodes(settings.output, axes, notes) as writer:
        images = _write(cuts, writer, settings, summary)
        manifest = writer.manifest()
    cameras = f"camera-to-world poses with {axes} axes ({_DIRECTIONS[axes]})" if axes else ""
    if fixed:
        cameras = "one fixed camera, whose viewpoint x is 0"
    summary.understood.name("Cameras", [cameras or "viewpoints x, which are stored as they are"])
    summary.understood.name("Numbers in an action", manifest.item_shapes["action"])
    lines = summary.lines()
    if writer.scene_frame and writer.scene_frame.looks_away():
        lines += [f"The cameras look away from each other. Is --camera_axes={axes} right?"]
    if 0 < first.step_time < 1 / _FAST_RATE:
        lines += ["At this rate things may hardly move in an episode. --every takes fewer frames."]
    return [
        *lines,
        f"Imported {images:,} images, {images / (time.perf_counter() - start):,.0f} a second.",
        f"{settings.output} holds {manifest.summary()}. See them with data_pipelines.describe.",
    ]


def _write(
    cuts: Iterator[Cut], writer: EpisodeWriter, settings: ImportSettings, summary: Summary
) -> int:
    """Returns the number of images that were written."""
    bad: list[str] = []
    written = collections.Counter[str]()
    with progress_bar(None, "image") as bar:
        for cut, loaded in _load_all(cuts, settings):
            bad += loaded.bad
            for what, number in loaded.changes.items():
                summary.understood.count(what, number)
            if loaded.episode:
                writer.add_packed(loaded.episode, cut.split)
                written[cut.split] += len(loaded.episode.x)
            bar.update(len(cut.frames))
    complaint = f"{len(bad):,} of {written.total() + len(bad):,} images cannot be read"
    if bad and not (settings.skip_bad_images and written):
        raise UserError(f"{complaint}: {listed(bad)}. Mend them, or give --skip_bad_images.")
    if not written["train"]:
        raise UserError(
            f"Every image of {settings.source} is in the test split, so none can be trained on."
        )
    summary.left_out.name(complaint, bad)
    return written.total()


def _load_all(cuts: Iterator[Cut], settings: ImportSettings) -> Iterator[tuple[Cut, Loaded]]:
    """In order, with only a few episodes under way at a time."""
    if (workers := settings.workers or os.cpu_count() or 1) == 1:
        yield from ((cut, load_episode(*cut[:3], settings)) for cut in cuts)
        return
    waiting: collections.deque[tuple[Cut, Future]] = collections.deque()
    # Small pictures spend their time in Python, so threads would not do. TensorFlow forbids a fork.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for cut in cuts:
            waiting.append((cut, pool.submit(load_episode, *cut[:3], settings)))
            if len(waiting) > 4 * workers:
                done, future = waiting.popleft()
                yield done, future.result()
        yield from ((done, future.result()) for done, future in waiting)
