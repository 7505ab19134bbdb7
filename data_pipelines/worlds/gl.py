"""Imports MuJoCo with a headless OpenGL back end that works on this machine."""

import functools
import importlib
import os
import subprocess
import sys
from typing import Any

from snp_tf.support.errors import UserError

# Elsewhere, MuJoCo's default needs no display.
_BACK_ENDS = ["egl", "osmesa"] if sys.platform == "linux" else [""]
_TRIAL = "import mujoco as m; m.Renderer(m.MjModel.from_xml_string('<mujoco/>'), 8, 8).render()"


@functools.cache
def import_mujoco() -> Any:
    """Tries any back end that MUJOCO_GL names first.

    A process can load only one, and a bad one may crash it, so each is tried in a new process.
    """
    # Episodes are rendered side by side, so the software renderer needs no threads of its own.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    # MuJoCo sets this to match, and refuses to load if it finds another value.
    os.environ.pop("PYOPENGL_PLATFORM", None)
    asked = [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else []
    for name in asked + _BACK_ENDS:
        environment = os.environ | {"MUJOCO_GL": name}
        trial = subprocess.run([sys.executable, "-c", _TRIAL], env=environment, capture_output=True)
        if trial.returncode == 0:
            os.environ["MUJOCO_GL"] = name
            return importlib.import_module("mujoco")
    raise UserError(
        "The 3D worlds need headless OpenGL, and neither EGL nor OSMesa works here. On Debian or "
        "Ubuntu: apt install libegl1 libegl-mesa0 libgl1-mesa-dri"
    )
