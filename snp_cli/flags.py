"""Parses a command line into the values of settings."""

import collections
import dataclasses
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from absl import flags

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, check_value

# Where a command has presets, this entry of the result names the flags that a file set last.
FROM_FILES = "from_files"

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}


def parse(
    arguments: Sequence[str],
    usage: str,
    groups: Sequence[type[Settings]],
    presets: Mapping[str, Path],
    defaults: Mapping[str, Any],
    hidden: Sequence[str] = (),
) -> dict[str, Any]:
    """The values that `arguments` give to fields of `groups`, by name. Defaults are left out."""
    fields = collections.defaultdict(list)
    for field in (field for group in groups for field in dataclasses.fields(group)):
        fields[field.name].append(field)
    known = _define(fields, defaults)
    known.remove_flag_values(hidden)
    if {"-h", "--help"} & set(arguments):
        print(f"{usage}\n{known.module_help(__name__).split(':', 1)[1]}")
        if presets:
            print(textwrap.fill(f"Presets: {', '.join(presets)}.", 80))
        sys.exit(0)
    expanded = list(_expand(arguments, presets, ()))
    try:
        _, *stray = known(["", *(argument for argument, _ in expanded)])
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. See --help.") from error
    if stray:
        raise UserError(f"Unexpected argument '{stray[0]}'. Flags are written --name=value.")
    given = {name: known[name].value for name in known if known[name].present}
    given = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
    for name, value in given.items():
        check_value(value, fields[name])
    in_file = {_name(text, known): filed for text, filed in expanded if text.startswith("-")}
    from_files = tuple(name for name in sorted(given) if in_file.get(name))
    return given | ({FROM_FILES: from_files} if presets and from_files else {})


def _define(by_name: Mapping[str, list], defaults: Mapping[str, Any]) -> flags.FlagValues:
    """A field that several groups have is one flag, with the first one's default."""
    known = flags.FlagValues()
    for name, fields in by_name.items():
        choices = ", ".join(dict.fromkeys(c for field in fields for c in field.metadata["choices"]))
        text = fields[0].metadata["description"] + (f" One of: {choices}." if choices else "")
        default = defaults.get(name, fields[0].default)
        _DEFINERS[type(default)](name, default, text, flag_values=known)
    return known


def _name(argument: str, known: flags.FlagValues) -> str:
    name = argument.partition("=")[0].lstrip("-")
    return name if name in known else name.removeprefix("no")


def _expand(
    arguments: Sequence[str], presets: Mapping[str, Path], parents: tuple
) -> Iterator[tuple[str, bool]]:
    """Replaces --flagfile and --preset by their lines, and says which arguments came from a file.

    absl would look for a nested file in the working directory; this looks beside its parent.
    """
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if name == "--flagfile":
            folder = parents[-1].parent if parents else Path()
            path = folder / Path(value if has_value else next(remaining, "")).expanduser()
        elif name == "--preset" and presets:
            path = _find_preset(presets, value if has_value else next(remaining, ""))
        else:
            yield argument, bool(parents)
            continue
        if path.resolve() in parents:
            raise UserError(f"The flag file {path} includes itself.")
        yield from _expand(_read_flags(path), presets, (*parents, path.resolve()))


def _find_preset(presets: Mapping[str, Path], name: str) -> Path:
    if name not in presets:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, presets, 1))
        raise UserError(f"preset must be one of those that --help lists, not {name!r}.{hint}")
    return presets[name]


def _read_flags(path: Path) -> list[str]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"The flag file {path} is not UTF-8 text. Save it as UTF-8.") from error
    lines = [re.split(r"\s#\s", line)[0].strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith("#")]
