"""HTML reports, each one file with no script and nothing to fetch."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(version=version("sspp-rig"), **values)
