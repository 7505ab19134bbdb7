"""The manual's links lead somewhere, its flags exist, and its examples run as written.

To run one page: pytest tests/test_docs.py -k "examples and training"
"""

import contextlib
import importlib
import json
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import pytest

import trainers
from examples import make_table
from export import writer
from snp_cli import flags
from tests.export import stand_in
from tests.export.loader import Loaded
from tests.helpers import random_model, tiny

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# Every Python block is run, and the shell blocks that are marked as quick.
RUNNABLE = "python|sh quick"
# What the manuals of earlier releases told users to import.
PUBLIC_NAMES = [
    "data_pipelines.poses:viewpoints",
    "data_pipelines.records:encode",
    "data_pipelines.scripts:Script",
    "data_pipelines.worlds.base:World",
    "data_pipelines.writer:write_episodes",
    "export.client:connect",
    "export.writer:load",
    "snp_tf:load",
    "snp_tf.encoding:PointEncoder",
    "snp_tf.episode:Sets",
    "snp_tf.inference.predictor:Session",
    "snp_tf.layers.clocks:NoClock",
    "snp_tf.layers.regression:GaussianLatent",
    "snp_tf.layers.regression:MLPDecoder",
    "snp_tf.layers.set_mlp:SetMLP",
    "snp_tf.layers.set_mlp:average",
    "snp_tf.layers.sums:RunningSum",
    "snp_tf.layers.sums:steps_so_far",
    "snp_tf.process:Process",
    "snp_tf.rollout:rollout",
    "snp_tf.support.errors:UserError",
    "trainers.forecasting.forecaster:Forecaster",
    "trainers.forecasting.report:write_results",
]


def blocks(page, kind):
    return re.findall(rf"^```({kind}).*?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    """The module and the flags of each line that runs one of ours."""
    for line in re.findall(r"python -m (.*?)(?: &)?$", block, re.MULTILINE):
        module, *arguments = shlex.split(line, comments=True)
        name = {"benchmarks": "benchmarks.__main__"}.get(module, module)
        yield importlib.import_module(name), arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_commands_flags_and_presets_exist():
    found = [c for page in PAGES for _, block in blocks(page, "sh") for c in commands(block)]
    assert len(found) > 30
    for module, arguments in found:
        command, literal = module.main, [text for text in arguments if "=$" not in text]
        given = flags.parse(literal, "", command.groups, command.presets, command.defaults)
        assert set(command.required) <= given.keys()


def test_names_that_earlier_manuals_gave_are_still_there():
    assert [name for name in PUBLIC_NAMES if not callable(pkgutil.resolve_name(name))] == []


@contextlib.contextmanager
def served():
    """A tiny model of crops behind a stand-in for the server. Yields each protocol's address."""
    config = tiny(viewpoint_size=2, action_size=0, draw_steps=1, renderer_steps=1)
    loaded = Loaded(Path(writer.write(config, random_model(config), Path("served").resolve())))
    with contextlib.closing(loaded), stand_in.serving(loaded) as addresses:
        yield addresses


def run_python(block, name, namespace):
    """A block that connects to a server is pointed at one of the test's own, whatever it names."""
    with served() if "connect(" in block else contextlib.nullcontext({}) as addresses:
        for protocol, address in addresses.items():
            block = re.sub(rf"{protocol}://[\w.]+:\d+", address, block)
        exec(compile(block, name, "exec"), namespace)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, RUNNABLE)], ids=lambda page: page.stem
)
def test_examples_run(page, tmp_path, monkeypatch):
    """In order, in one namespace, and in this process, which has imported TensorFlow already."""
    monkeypatch.chdir(tmp_path)
    # A page that registers a model does so before it imports the trainer, as a script would.
    if "registry.CONFIGS.append" in page.read_text():
        importlib.import_module("trainers.snp")
        monkeypatch.delitem(sys.modules, "trainers.snp")
        monkeypatch.delattr(trainers, "snp")
    # The prose has the reader make this table.
    if "make_table.py --output=runs/weather.csv" in page.read_text():
        make_table.main(["--output=runs/weather.csv", "--stations=4", "--hours=240"])
    namespace = {"__name__": page.stem}
    for number, (kind, block) in enumerate(blocks(page, RUNNABLE), 1):
        if kind == "python":
            run_python(block, f"{page.name}, block {number}", namespace)
            continue
        found = list(commands(block))
        assert len(found) == len(block.splitlines())
        for module, arguments in found:
            module.main(arguments)


@pytest.mark.slow
def test_the_notebook_runs_and_its_forecast_beats_the_last_readings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for cell in json.loads((ROOT / "examples/forecast_from_arrays.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            code = "".join(line for line in cell["source"] if not line.startswith("%"))
            run_python(code, f"cell {cell['id']}", namespace)
    assert namespace["model_error"] < 0.5 * namespace["persistence_error"]
