"""Renders every HTML page and notebook output, in one layout with no script or outside resource."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem_tools.wording import plain, signed

if TYPE_CHECKING:
    from jinja2 import Environment


def render_html(template: Path, page: bool = True, **values: Any) -> str:
    """Fill a template that extends "page.html.jinja". All the values stay text.

    With `page` off, it gives only the part that a notebook embeds.
    """
    return _environment(template.parent).get_template(template.name).render(page=page, **values)


@functools.cache
def _environment(folder: Path) -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader([folder, Path(__file__).parent])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(
        plain=plain, signed=signed, percent="{:.0%}".format, thousands="{:,}".format
    )
    return environment
