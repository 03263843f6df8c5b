"""The cursor stays with its row, and only what changed is repainted."""

import random
import re

from textual.app import App

from poolwatch.widgets.columns import Column
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import plain


class OneTable(App):
    def compose(self):
        self.drawn = []
        self.table = RowTable(lambda row: row[0])
        yield self.table

    def show(self, rows):
        self.table.show([Column("NAME", self.name_of), Column("VALUE", lambda row: row[1])], rows)

    def name_of(self, row):
        self.drawn.append(row)
        return row[0]

    def cursor(self):
        """The screen line that the cursor is on, and its text."""
        lines = map(plain, self.table.painted)
        return next((y, " ".join(line[1:-1].split())) for y, line in enumerate(lines) if line.startswith("▸"))


def rows(first, last):
    return [(f"row-{number}", "x") for number in range(first, last)]


async def test_rows_that_come_and_go_above_do_not_move_the_cursor():
    app = OneTable()
    async with app.run_test(size=(40, 10)) as pilot:
        app.show(rows(100, 200))
        await pilot.press("pagedown", "pagedown", "up", "up")
        before = app.cursor()
        for changed in (rows(50, 200), rows(105, 200), rows(0, 30_000)):
            app.show(changed)
            assert app.cursor() == before


async def test_a_row_that_goes_is_marked_until_the_cursor_leaves_it():
    app = OneTable()
    async with app.run_test(size=(40, 10)) as pilot:
        app.show(rows(0, 4))
        await pilot.press("j")
        for _ in range(2):
            app.show(rows(0, 1) + rows(2, 4))
            assert (app.cursor(), app.table.selected) == ((2, "gone: row-1 x"), None)
        await pilot.press("j")
        assert app.cursor() == (2, "row-2 x")


async def test_only_visible_rows_are_drawn():
    app = OneTable()
    async with app.run_test(size=(40, 10)) as pilot:
        app.show(rows(0, 30_000))
        await pilot.press("end")
        assert app.cursor() == (9, "row-29999 x")
        assert len(set(app.drawn)) < 100


async def test_only_changed_lines_are_repainted(monkeypatch):
    app = OneTable()
    async with app.run_test(size=(40, 10)) as pilot:
        app.show(rows(0, 5))
        await pilot.pause()
        repainted = []
        monkeypatch.setattr(app.table, "refresh", lambda *regions: repainted.append(regions))
        app.show(rows(0, 5))
        assert repainted == []
        app.show([*rows(0, 3), ("row-3", "y"), *rows(4, 5)])
        assert [(region.y, region.height, region.width) for (region,) in repainted] == [(4, 1, 1)]
        monkeypatch.undo()


async def test_lines_that_are_reused_equal_lines_that_are_laid_out_afresh():
    app, chance, shown = OneTable(), random.Random(0), rows(0, 30)
    async with app.run_test(size=(40, 10)):
        for step in range(60):
            index = chance.randrange(len(shown))
            shown = [*shown[:index], (shown[index][0], "y" * chance.randrange(step + 1)), *shown[index + 1 :]]
            app.show(shown)
            app.table.move(chance.randrange(-4, 6))
            reused = app.table.painted
            app.table._layout._laid.clear()
            app.table.redraw()
            assert app.table.painted == reused


async def test_answers_wrap_whole_and_the_cursor_and_clicks_follow_their_rows():
    app = OneTable()
    tall = [(f"row-{n}", " ".join(["because"] * (n % 3 * 4) + [f"end-{n}"])) for n in range(30)]
    columns = [Column("NAME", lambda row: row[0]), Column("WHY", lambda row: row[1], least=8, answer=True)]
    async with app.run_test(size=(40, 10)) as pilot:
        app.table.show(columns, tall)
        for step in (*[1] * 29, *[-1] * 29):
            app.table.move(step)
            text = " ".join(map(plain, app.table.painted))
            assert re.findall(r"row-(\d+)", text) == re.findall(r"end-(\d+)", text)
            assert app.cursor()[1].split()[0] == app.table.selected[0]
        await pilot.click(offset=(5, next(y for y, line in enumerate(app.table.painted) if "end-2" in plain(line))))
        assert app.table.selected == tall[2]
        seen = set()
        for _ in range(15):
            seen.update(re.findall(r"row-\d+", " ".join(map(plain, app.table.painted))))
            await pilot.press("pagedown")
        assert len(seen) == 30
