from itertools import pairwise

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.style import WIDTH, legend_below, picture, plot_style, row_figure
from tests.analysis.made_up import by_label, planned, tabulated
from tests.reports.reported import AWKWARD


def names(labels):
    plan = planned(variants=by_label(dict.fromkeys(labels))[1], seeds=1)
    with plot_style(labels):
        return list(FigureContext(Findings(plan, tabulate(plan, {}))).names.values())


def test_sixty_awkward_labels_stay_inside_the_figure_and_clear_of_each_other():
    labels = [*AWKWARD, *(f"lr={i}e-4, batch_size=128, pooling=average" for i in range(52))]

    with plot_style(labels):
        figure, axes, rows = row_figure(labels)
        legend_below(figure, axes.plot(rows, rows) * len(AWKWARD), AWKWARD)
        picture(figure, "rows", "")
        ticks = axes.get_yticklabels()
        boxes = [artist.get_window_extent() for artist in (*ticks, figure.legends[0])]

    assert [tick.get_text() for tick in ticks[:5]] == list(AWKWARD[:5])
    assert all(box.x0 >= 0 and box.x1 <= WIDTH * figure.dpi for box in boxes)
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))
    assert axes.get_position().width > 0.4


def test_a_figure_drawn_on_another_day_has_the_same_bytes(monkeypatch):
    def drawn(time):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", time)  # Matplotlib's and fontTools' clock
        with plot_style():
            figure, axes, rows = row_figure(["a", "b"])
            axes.plot([1, 2], rows)
            return picture(figure, "rows", "")

    assert drawn("1000000000") == drawn("2000000000")


def test_variants_are_numbered_only_if_a_label_may_be_cut_or_has_no_font():
    assert names(["a", "б"]) == ["a", "б"]
    assert names(["a", "b" * 70]) == ["1. a", "2. " + "b" * 70]
    assert names(["a", "\U000e0fff"]) == ["1. a", "2. \U000e0fff"]


def test_with_many_variants_the_baseline_and_the_best_get_the_colours():
    make, variants = by_label({f"v{i}": 60 - 5 * i for i in range(10)})

    context = FigureContext(Findings(*tabulated(make, variants=variants, seeds=2)))

    assert context.coloured == ["v0", "v4", "v5", "v6", "v7", "v8", "v9"]
    assert len({context.look(label)["color"] for label in context.coloured}) == 7
