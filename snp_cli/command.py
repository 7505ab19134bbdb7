"""Runs a command so that a user's mistake ends in one line, and TensorFlow starts quietly."""

import dataclasses
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from snp_cli import flags
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings


@dataclasses.dataclass(frozen=True)
class Command:
    """Calls `action` with the flags given.

    TensorFlow takes seconds to load. So an action checks its flags against each other and against
    the files, then calls `import_tensorflow_quietly`, and only then imports what needs TensorFlow.
    """

    usage: str
    groups: Sequence[type[Settings]]
    action: Callable[[dict[str, Any]], None]
    required: Sequence[str] = ()
    presets: Mapping[str, Path] = dataclasses.field(default_factory=dict)
    # For --help to show, where `action` has other defaults than the groups.
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Fields of the groups that `action` sets itself, and that are no flags.
    hidden: Sequence[str] = ()

    def __call__(self, arguments: Sequence[str] | None = None) -> None:
        arguments = sys.argv[1:] if arguments is None else arguments
        # Users' names are printed, and the terminal may not have their letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
        try:
            given = flags.parse(
                arguments, self.usage, self.groups, self.presets, self.defaults, self.hidden
            )
            for name in self.required:
                if not given.get(name):
                    raise UserError(f"--{name} is required. See --help.")
            if any("://" in str(value) for value in given.values()):
                # Only TensorFlow can look into an object store.
                import_tensorflow_quietly()
            self.action(given)
        except (UserError, OSError) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(130)


def import_tensorflow_quietly() -> None:
    """Some start-up notices ignore the log level, so standard error is shut during the import."""
    if sys.modules.get("tensorflow"):
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    original = os.dup(2)
    gc.disable()
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("tensorflow")
    finally:
        os.dup2(original, 2)
        os.close(original)
        # Its million objects live to the end. Searching them for garbage slows every trace.
        gc.freeze()
        gc.enable()
