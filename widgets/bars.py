"""Small bars made of characters."""

from collections.abc import Sequence

from poolwatch.widgets.text import Span


def stacked(parts: Sequence[tuple[int, str, str]], width: int) -> list[Span]:
    """Each part is a count, a glyph and a tone. One that is not zero always gets a cell."""
    total = sum(count for count, _, _ in parts)
    if total <= 0:
        return [(" " * width, "")]
    cells = [max(1, round(count * width / total)) if count > 0 else 0 for count, _, _ in parts]
    cells[cells.index(max(cells))] += width - sum(cells)
    return [(glyph * size, tone) for size, (_, glyph, tone) in zip(cells, parts, strict=True)]
