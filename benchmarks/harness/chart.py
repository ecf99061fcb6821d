"""Bar charts side by side, as one SVG."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from .report import cell

_LABELS, _PANEL, _BAR, _ROW, _TOP = 220, 220, 160, 24, 54


def bar_charts(panels: Mapping[tuple[str, str], Mapping[str, float]], ours: str) -> str:
    """Each panel has a title, a subtitle and a value per name. Scales are linear and start at zero."""
    names = list(next(iter(panels.values())))
    width, height = _LABELS + _PANEL * len(panels), _TOP + _ROW * len(names) + 10
    parts = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for row, name in enumerate(names):
        parts.append(f'<text x="{_LABELS - 10}" y="{_TOP + _ROW * row + 13}" text-anchor="end">{escape(name)}</text>')
    for column, ((title, subtitle), values) in enumerate(panels.items()):
        x = _LABELS + _PANEL * column
        parts.append(f'<text x="{x}" y="22" font-weight="bold">{escape(title)}</text>')
        parts.append(f'<text x="{x}" y="39" fill="#666">{escape(subtitle)}</text>')
        for row, name in enumerate(names):
            y, length = _TOP + _ROW * row, _BAR * values[name] / max(values.values())
            colour = "#1f6feb" if name.startswith(ours) else "#9aa4af"
            parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="17" fill="{colour}"/>')
            parts.append(f'<text x="{x + length + 5:.1f}" y="{y + 13}">{cell(values[name])}</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12" fill="#222">', *parts, "</svg>\n"])
