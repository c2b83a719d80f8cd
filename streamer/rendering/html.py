"""The template environment that the report and the status page share."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamer.core.times import format_time
from streamer.rendering.cells import format_age, format_cell, format_label, format_percent, format_time_span
from streamer.rendering.policy import CONTENT_SECURITY_POLICY, STYLE

_environment = Environment(
    loader=PackageLoader("streamer", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"style": STYLE, "policy": CONTENT_SECURITY_POLICY, "release": version("streamer")}
_environment.filters |= {
    "age": format_age,
    "cell": format_cell,
    "label": format_label,
    "percent": format_percent,
    "time": lambda seconds: format_time(round(seconds)),
    "time_span": format_time_span,
}


def render_template(template_path: str, **context: object) -> bytes:
    """Return UTF-8 HTML. `template_path` is relative to the `streamer` package."""
    html = _environment.get_template(template_path).render(context)
    return html.encode(errors="replace")  # an asset or file name may contain a lone surrogate
