"""Draws a demonstration as a strip with a column per step, or as an animation."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from data_pipelines.scripts import ScriptedContext

_FONT = ImageFont.load_default(12)
_LINE, _GAP, _GROUP_GAP = 15, 2, 10
# Sides of a tile, in pixels.
_IN_STRIP, _IN_FRAME = 64, 96
_FRAME_MILLISECONDS = 500


class Demonstration(NamedTuple):
    """T steps of a scene in pictures.

    Attributes:
        maps: the scene from above, [T, H, W, 3].
        views: the truth and each sample by name, as the `cameras` see it, [T, cameras, H, W, 3].
    """

    context: ScriptedContext
    maps: np.ndarray
    actions: list[list[str]]
    cameras: list[str]
    views: dict[str, np.ndarray]


class Row(NamedTuple):
    """Pictures from left to right. Any may be None."""

    label: str
    pictures: list


def strip(shown: Demonstration) -> bytes:
    """A PNG: the context and the map, then a group of rows for each camera."""
    _, y, count = shown.context
    given = [
        Row("context", [y[t, slot] if slot < n else None for t, n in enumerate(count)])
        for slot in range(y.shape[1])
    ]
    by_camera = [
        [Row(f"{camera}: {name}", list(view[:, index])) for name, view in shown.views.items()]
        for index, camera in enumerate(shown.cameras)
    ]
    headings = ["\n".join([f"t = {t}", *names]) for t, names in enumerate(shown.actions)]
    sheet = _table([[*given, Row("map", list(shown.maps))], *by_camera], headings, _IN_STRIP)
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def animation(shown: Demonstration) -> bytes:
    """A GIF with a frame per step, and a column per camera."""
    first, *rest = (_frame(shown, t) for t in range(len(shown.maps)))
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0)
    return file.getvalue()


def _frame(shown: Demonstration, t: int) -> Image.Image:
    _, y, count = shown.context
    views = [Row(name, list(view[t])) for name, view in shown.views.items()]
    given = Row("map, context", [shown.maps[t], *y[t, : count[t]]])
    frame = _table([views, [given]], [f"\n{camera}" for camera in shown.cameras], _IN_FRAME)
    ImageDraw.Draw(frame).text(
        (_GAP, 0), "   ".join([f"t = {t}", *shown.actions[t]]), "black", _FONT
    )
    return frame


def _table(groups: list[list[Row]], headings: list[str], side: int) -> Image.Image:
    rows, pitch = [row for group in groups for row in group], side + _GAP
    left = int(max(_FONT.getlength(row.label) for row in rows)) + 4 * _GAP
    top = _LINE * max(heading.count("\n") + 1 for heading in headings) + 2 * _GAP
    size = left + pitch * len(headings), top + pitch * len(rows) + _GROUP_GAP * (len(groups) - 1)
    image = Image.new("RGB", size, "#eeeeee")
    draw = ImageDraw.Draw(image)
    for column, heading in enumerate(headings):
        draw.text((left + pitch * column, 0), heading, "black", _FONT, spacing=2)
    for group in groups:
        for label, pictures in group:
            draw.text((_GAP, top + (side - _LINE) // 2), label, "black", _FONT)
            for column, picture in enumerate(pictures):
                if picture is not None:
                    tile = Image.fromarray(picture).resize((side, side), Image.Resampling.BOX)
                    image.paste(tile, (left + pitch * column, top))
            top += pitch
        top += _GROUP_GAP
    return image
