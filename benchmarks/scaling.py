"""Every feature through every interface, at a small size and at ten times it."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import measure
from examples.make_table import weather
from snp_tf.support import pretrained

COLUMNS = ["Feature", "Through", "Small size", "Start-up, s", "Small, s", "10x, s"]
COLUMNS += ["A second, at 10x", "Peak GiB, small and 10x"]
Rows = Iterator[list]


def _row(feature: str, interface: str, size: int, unit: str, figures: dict) -> list:
    (small, large), peaks = figures["seconds"], ", ".join(f"{p:.2f}" for p in figures["peaks"])
    times = [figures["start_up"], small, large, 10 * size / large]
    return [feature, interface, f"{size:,} {unit}", *times, peaks]


def command_row(
    feature: str, size: int, unit: str, run: Callable[[int], measure.Whole], least: int = 2
) -> list:
    """Its start-up is the whole command at the `least` size, and is part of the other times."""
    start_up, *results = map(run, (least, size, 10 * size))
    figures = {"seconds": [r.seconds for r in results], "peaks": [r.peak_gib for r in results]}
    return _row(feature, "command", size, unit, figures | {"start_up": start_up.seconds})


def _python(
    name: str, feature: str, folder: Path, size: int, unit: str, interface: str = "Python"
) -> list:
    figures = measure.in_python(feature, interface, folder, size, 10 * size)
    return _row(name, interface, size, unit, figures)


def data(folder: Path) -> Rows:
    pictures = ["--length=9", "--views=7", "--image_size=48"]
    for world, size, flags in [
        ("color_shapes", 700, pictures),
        ("color_cube", 230, [*pictures, "--jitter"]),
        ("gp", 900, []),
    ]:

        def generate(episodes: int, world: str = world, flags: list = flags) -> measure.Whole:
            output = f"--output={folder / world}{episodes}", f"--episodes={episodes}"
            return measure.whole("data_pipelines.generate", f"--world={world}", *flags, *output)

        yield command_row(f"generate `{world}`", size, "episodes", generate)

    def describe(episodes: int) -> measure.Whole:
        return measure.whole("data_pipelines.describe", f"--data={folder}/color_shapes{episodes}")

    yield command_row("read: `describe`", 700, "episodes", describe)
    yield _python("read", "read", folder / "color_shapes7000", 300, "episodes")
    yield _python("write", "write", folder, 130, "episodes")


def training(folder: Path) -> Rows:
    """Ten times the batch. The times are those of a step."""
    for preset, trainer, size, steps in [
        ("shapes_quick", "tgqn", 3, 20),
        ("cube_quick", "tgqn", 2, 10),
        ("gp_a", "snp", 9, 40),
        ("gp_a_kalman", "snp", 5, 30),
    ]:
        stored = f"--data={folder}/{preset}{size}/data"
        flags = [f"--preset={preset}", "--warm_up_steps=0", "--episodes=70"]
        small, large = (
            measure.training(
                folder / f"{preset}{batch}",
                steps,
                *flags,
                f"--batch_size={batch}",
                *more,
                trainer=trainer,
            )
            for batch, more in [(size, []), (10 * size, [stored])]
        )
        figures = {"seconds": [small.step, large.step], "peaks": [small.peak_gib, large.peak_gib]}
        name = f"train `{preset}`, a step"
        yield _row(name, "command", size, "episodes", figures | {"start_up": small.start_up})


def evaluation(folder: Path) -> Rows:
    for name, size in [("shapes", 3), ("gp_a", 50)]:

        def evaluate(episodes: int, name: str = name) -> measure.Whole:
            flags = f"--pretrained={name}", f"--episodes={episodes}", "--samples=3"
            return measure.whole("trainers.evaluate", *flags, f"--output={folder}")

        yield command_row(f"evaluate `{name}`", size, "episodes", evaluate)


def forecast(folder: Path) -> Rows:
    """17 stations. An update is the same command on a trained run."""

    def command(hours: int, *more: str) -> measure.Whole:
        if not (table := folder / f"{hours}.csv").exists():
            table.write_text(weather(17, hours).to_csv(index=False))
        return _forecast_weather(table, *more)

    def with_more(hours: int) -> measure.Whole:
        return command(hours, "--paths=50", "--fill_gaps")

    for task in ("forecast", "forecast: update"):
        yield command_row(task, 1300, "hours", command, least=60)
    yield command_row("forecast: update, with paths and gaps", 1300, "hours", with_more, least=60)
    for feature, size, unit in [
        ("forecast", 30, "leads"),
        ("sample", 70, "paths"),
        ("anomalies", 11, "steps"),
    ]:
        yield _python(f"`{feature}`", feature, folder / "1300", size, unit)
    yield _python("`fill_gaps`", "fill_gaps", folder, 1300, "hours")


def forecast_with_inputs(folder: Path) -> Rows:
    """17 stations, with holidays and an input that is known a day ahead."""

    def command(hours: int) -> measure.Whole:
        # Readings go missing, but an input must be there for every place.
        wide = weather(17, hours + 24).pivot(index=["east", "north"], columns="time")
        table = wide.stack("time").reset_index()
        table["heating"] = table["time"].dt.hour % 7 // 5
        table["celsius"] += 3 * table["heating"]
        table.loc[table["time"] >= wide["celsius"].columns[hours], "celsius"] = None
        table.to_csv(path := folder / f"{hours}.csv", index=False)
        return _forecast_weather(path, "--known=heating", "--holidays=DE")

    yield command_row("forecast with inputs", 1300, "hours", command, least=60)


def _forecast_weather(table: Path, *more: str) -> measure.Whole:
    """The run folder is named after the table."""
    files = f"--table={table}", f"--workdir={table.with_suffix('')}"
    columns = "--time=time", "--x=east,north", "--y=celsius"
    return measure.whole("trainers.forecast", *files, *columns, *more)


def served_table(folder: Path) -> Rows:
    """The seasonal model of one series, as a stream."""
    weather(1, 400)[["time", "celsius"]].to_csv(table := folder / "table.csv", index=False)
    measure.whole("trainers.forecast", f"--table={table}", "--time=time", f"--workdir={folder}/fit")
    exported(model := folder / "model", folder / "fit")
    for interface in measure.INTERFACES:
        yield _python("rollout of a table's model", "table_rollout", model, 19, "steps", interface)


def arrays(folder: Path) -> Rows:
    yield _python("`trainers.train`", "train", folder, 230, "episodes")
    yield _python("`KerasModel.fit`, an epoch", "keras_fit", folder, 230, "episodes")


def inspection(folder: Path) -> Rows:
    """Of three streams."""
    exported(model := folder / "model", pretrained.folder_of("multi"))
    for interface in measure.INTERFACES:
        yield _python("`tracks` of `multi`", "tracks", model, 13, "steps", interface)
    for feature in ("latents", "log_likelihood"):
        yield _python(f"`{feature}` of `multi`", feature, model, 13, "steps")


def serving(folder: Path) -> Rows:
    """A rollout is of three streams."""
    for name in ("cube", "gp_a"):
        exported(folder / name, pretrained.folder_of(name))
        features = [("rollout", 13, "steps"), ("step", 7, "streams"), ("render", 7, "streams")]
        for (feature, size, unit), interface in itertools.product(features, measure.INTERFACES):
            yield _python(f"{feature} `{name}`", feature, folder / name, size, unit, interface)


def control(folder: Path) -> Rows:
    """Choosing an action includes the step that reads the picture."""
    exported(model := folder / "model", pretrained.folder_of("cartpole_swingup"))
    for interface in measure.INTERFACES:
        yield _python("step and act", "control", model, 1, "streams", interface)

    def learn(steps: int) -> measure.Whole:
        flags = "--env=Acrobot-v1", f"--steps={steps}", f"--workdir={folder}/{steps}"
        return measure.whole("trainers.control", *flags)

    yield command_row("learn `Acrobot-v1`", 700, "steps", learn)


def exported(folder: Path, run: Path) -> measure.Whole:
    """Makes `folder`/run and `folder`/export."""
    folder.mkdir()
    (folder / "run").symlink_to(run)
    return measure.whole("export.saved_model", f"--workdir={run}", f"--output={folder}/export")


CASES = [data, training, arrays, evaluation, forecast, forecast_with_inputs, served_table]
CASES += [serving, inspection, control]
