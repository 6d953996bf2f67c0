"""Render a self-contained HTML page."""

from __future__ import annotations

from markdown_it import MarkdownIt
from markupsafe import Markup

from cutlt_ncu.model import Diagnosis, Location
from cutlt_ncu.render import advice, analysis_text
from cutlt_ncu.render.charts import draw_charts
from cutlt_ncu.render.environment import get_environment

# The shared sentences are Markdown. These rules cannot produce a raw tag, a link or an image.
_MARKDOWN = MarkdownIt("zero").enable(["backticks", "fence", "emphasis", "escape"])


def render_page(template_name: str, /, **context: object) -> str:
    """Render a template that extends page.html.j2, with the helpers that parts.html.j2 needs."""
    template = get_environment().get_template(template_name)
    return template.render(
        context,
        advice=advice,
        analysis_text=analysis_text,
        draw_charts=draw_charts,
        list_hot_lines=_list_hot_lines,
        render_inline=lambda markdown: Markup(_MARKDOWN.renderInline(markdown)),
        render_block=lambda markdown: Markup(_MARKDOWN.render(markdown)),
    )


def _list_hot_lines(kernel: Diagnosis) -> list[tuple[Location, float | None, list[str]]]:
    """Return (location, share of samples, causes) for findings and the most sampled lines, in file order."""
    shares = {(location.file, location.line): share for location, share in kernel.line_samples}
    lines = {(loc.file, loc.line): (loc, list[str]()) for loc, _ in kernel.hot_lines}
    for finding in kernel.findings:
        if location := finding.location:
            lines.setdefault((location.file, location.line), (location, []))[1].append(finding.cause)
    return [(location, shares.get(key), causes) for key, (location, causes) in sorted(lines.items())]
