import numpy as np

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.figures import probes
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.style import plot_style
from tests.analysis.made_up import evaluated, first, planned, records_of


def test_each_probe_has_its_images_beside_its_errors_and_verdicts(monkeypatch):
    monkeypatch.setattr(probes, "picture", lambda figure, name, caption: figure)
    plan = planned(grid={"pooling": ["max", "average"]}, seeds=2, probes={"noisy": {"noise": 0.5}})
    records = records_of(plan, lambda *_: first(30))
    noisy = evaluated(plan, lambda variant, *_: first(300 if variant.baseline else 100))

    with plot_style():
        unmeasured = list(
            probes.probe_figures(FigureContext(Findings(plan, tabulate(plan, records))))
        )
        (figure,) = probes.probe_figures(
            FigureContext(Findings(plan, tabulate(plan, records | noisy)))
        )

    images, errors = figure.axes[::2], figure.axes[1::2]
    paper = [np.mean(axes.images[0].get_array()) for axes in images]
    assert unmeasured == []
    assert paper[0] > 0.75 and 0.45 < paper[1] < 0.6  # half the pixels are flipped
    assert [[line.get_xdata()[0] for line in axes.lines] for axes in errors] == [[3, 3], [10, 30]]
    assert [[text.get_text() for text in axes.texts] for axes in errors] == [[], ["worse"]]
