"""Finds the input's files, and has every core develop their episodes."""

import collections
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

from data_pipelines.importing import arrays, gqn, table, transforms
from data_pipelines.importing.cutting import Cut, Cutter
from data_pipelines.importing.pictures import Developed, develop
from data_pipelines.importing.recordings import Recording, split_named
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.writer import write_episodes
from snp_cli.progress import progress_bar
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused

Reader = Callable[[Path, ImportSettings], Iterator[Recording]]
# In order of precedence: a NeRF folder may hold other tables and arrays too.
_READERS: dict[str, Reader] = {
    ".json": transforms.read,
    ".tfrecord": gqn.read,
    ".csv": table.read,
    ".tsv": table.read,
    ".npz": arrays.read,
}
_NAMED = 10


def run(settings: ImportSettings) -> list[str]:
    """Returns the lines of a summary."""
    start, source = time.perf_counter(), Path(settings.input)
    check_unused(settings.output)
    files, root = _find_files(source), (source if source.is_dir() else source.parent).resolve()
    recordings = _recordings(files, settings)
    if not (first := next(recordings, None)):
        raise UserError(f"{source} lists no frames.")
    axes = (settings.camera_axes or first.camera_axes) if first.frames[0].lens else ""
    cutter = Cutter(settings.length, settings.views)
    has_test = "test" in files.values()
    cuts = cutter(itertools.chain([first], recordings), has_test)
    bad, images, notes = (
        [],
        0,
        {"imported": next(iter(files)).suffix[1:].lower(), "image_size": settings.image_size},
    )
    with write_episodes(settings.output, axes, notes) as writer, progress_bar(None, "image") as bar:
        for cut, developed in _in_parallel(cuts, root, settings):
            bad += developed.bad
            if developed.episode:
                writer.add_packed(developed.episode, cut.split)
                images += len(developed.episode.x)
            bar.update(len(cut.frames))
        named = ", ".join(bad[:_NAMED]) + (f" and {len(bad) - _NAMED:,} more" * (len(bad) > _NAMED))
        complaint = f"{len(bad):,} of {images + len(bad):,} images cannot be read: {named}."
        if bad and not (settings.skip_bad_images and images):
            raise UserError(f"{complaint} Mend them, or give --skip_bad_images.")
        summary = writer.manifest().summary()
    lines = [f"{complaint} They were left out."] if bad else []
    if cutter.shared:
        lines += [f"{cutter.shared:,} frames were left out, since the other split has their files."]
    if writer.survey and writer.survey.looks_away():
        lines += [f"The cameras look away from each other. Is --camera_axes={axes} right?"]
    rate = images / (time.perf_counter() - start)
    lines += [f"Imported {images:,} images, {rate:,.0f} a second."]
    return [*lines, f"{settings.output} holds {summary}. See them with data_pipelines.describe."]


def _recordings(files: dict[Path, str], settings: ImportSettings) -> Iterator[Recording]:
    axes = set()
    for file, split in files.items():
        for recording in _READERS[file.suffix.lower()](file, settings):
            axes.add(settings.camera_axes or recording.camera_axes)
            if len(axes) > 1:
                raise UserError(f"{file} has other camera axes than the files before it.")
            if recording.frames:
                yield recording._replace(split=recording.split or split)


def _find_files(source: Path) -> dict[Path, str]:
    """The visible files of one format and the splits that their paths name, test files last."""
    found = collections.defaultdict(list)
    if source.is_file():
        found[source.suffix.lower()].append(source)
    for folder, folders, names in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in names:
            ending = os.path.splitext(name)[1].lower()
            wanted = (
                name.lower().startswith("transforms") if ending == ".json" else ending in _READERS
            )
            if wanted and not name.startswith("."):
                found[ending].append(Path(folder, name))
    for ending in _READERS:
        if found[ending]:
            splits = {f: split_named(f.stem) or split_named(f.parent.name) for f in found[ending]}
            # A folder called test, with nothing beside it, is only someone's first try.
            if set(splits.values()) == {"test"}:
                splits = dict.fromkeys(splits, "")
            return dict(sorted(splits.items(), key=lambda item: (item[1] == "test", item[0])))
    what = (
        "has no transforms*.json, .csv, .npz or .tfrecord" if source.exists() else "does not exist"
    )
    raise UserError(f"{source} {what}.")


def _in_parallel(
    cuts: Iterator[Cut], root: Path, settings: ImportSettings
) -> Iterator[tuple[Cut, Developed]]:
    """In order, with only a few episodes under way at a time."""
    workers = settings.workers or os.cpu_count() or 1
    waiting: collections.deque[tuple[Cut, Future]] = collections.deque()
    # Small pictures spend their time in Python, so threads would not do. TensorFlow forbids a fork.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for cut in cuts:
            waiting.append((cut, pool.submit(develop, cut.frames, cut.action, root, settings)))
            if len(waiting) > 4 * workers:
                done, future = waiting.popleft()
                yield done, future.result()
        yield from ((done, future.result()) for done, future in waiting)
