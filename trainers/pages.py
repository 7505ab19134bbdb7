"""HTML pages that hold their own figures. Users' text in them stays text."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure as Canvas

# Decorates a function that draws, so that a name with dollar signs is not read as mathematics.
literal_text = matplotlib.rc_context({"text.parse_math": False})


class Figure(NamedTuple):
    """`content` is a PNG or GIF, as the ending of `file` says."""

    file: str
    title: str
    caption: str
    content: bytes

    @property
    def url(self) -> str:
        kind, encoded = Path(self.file).suffix[1:], base64.b64encode(self.content).decode()
        return f"data:image/{kind};base64,{encoded}"


def png(canvas: Canvas) -> bytes:
    canvas.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


def render(template: str, **values: Any) -> bytes:
    """`template` is a path under trainers/, and may extend page.html."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template).render(**values).encode()
