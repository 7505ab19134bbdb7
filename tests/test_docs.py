"""The manual's links lead somewhere, its flags exist, and its quick blocks run as written."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from snp_cli import flags

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
        command = module.main
        given = flags.parse(arguments, "", command.groups, command.presets, command.defaults)
        assert set(command.required) <= given.keys()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, r"\w+ quick")], ids=lambda page: page.stem
)
def test_quick_blocks_run(page, tmp_path, monkeypatch):
    """In this process, which spares each command the import of TensorFlow."""
    monkeypatch.chdir(tmp_path)
    for kind, block in blocks(page, r"\w+ quick"):
        if kind == "python quick":
            exec(block, {})
            continue
        found = list(commands(block))
        assert len(found) == len(block.splitlines())
        for module, arguments in found:
            module.main(arguments)
