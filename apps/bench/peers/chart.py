"""A bar chart of ratios, as SVG."""

from collections.abc import Mapping

WIDTH, ROW, LEFT, TOP, LONGEST = 640, 30, 100, 40, 470


def bars(title: str, ratios: Mapping[str, float]) -> str:
    unit, height = LONGEST / max(1.0, *ratios.values()), TOP + ROW * len(ratios) + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"',
        ' font-family="sans-serif" font-size="14" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">{title}</text>',
    ]
    for index, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda pair: -pair[1])):
        top, length = TOP + ROW * index, ratio * unit
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 16}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="22" fill="#3572a5"/>',
            f'<text x="{LEFT + length + 6:.0f}" y="{top + 16}">{ratio:.1f}×</text>',
        ]
    peer = f"{LEFT + unit:.0f}"
    parts += [
        f'<path d="M{peer} {TOP - 4}V{height - 26}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{peer}" y="{height - 10}" text-anchor="middle">fastest peer</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])
