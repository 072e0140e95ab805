"""Rendering a template, with users' text escaped."""

from functools import cache

import jinja2

from cloudsieve.files import marked
from cloudsieve.reports import units

is_page = marked(" · cloudsieve</title>".encode(), start=b"<!doctype html>")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cloudsieve.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        size=units.size, duration=units.duration, percent=units.percent, grouped="{:,.0f}".format
    )
    return environment


def render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(**values)
    # A file's name need not be valid Unicode, and the page must be.
    return page.encode(errors="replace").decode()
