"""Rendering of self-contained HTML reports: templates and data URLs."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

REPORT_FILE = "report.html"
BASE_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
PACKAGE_DIRECTORY = Path(__file__).parents[1]


def render_page(template_name: str, **context: object) -> str:
    """Render a template from any subpackage's reports/templates. Text in `context` is HTML-escaped."""
    return _create_environment().get_template(template_name).render(**context)


@cache
def _create_environment() -> jinja2.Environment:
    search_path = [*sorted(PACKAGE_DIRECTORY.glob("*/reports/templates")), BASE_TEMPLATE_DIRECTORY]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(search_path), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_png_data_url(image: Image.Image, **save_options: Any) -> str:
    """Return `image` as a PNG data URL. `save_options` are passed to Pillow's PNG encoder."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", **save_options)
    return encode_data_url("image/png", buffer.getvalue())
