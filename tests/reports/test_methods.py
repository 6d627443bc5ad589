import re
import shutil
import subprocess

import pytest

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.methods import methods
from lenet_bench.reports.study.recipes import recipe_blocks
from tests.analysis.made_up import first, planned, records_of
from tests.reports.typeset import needs_latex, typeset


def methods_of(make, **study):
    plan = planned(**study)
    records = records_of(plan, make)
    return methods(Findings(plan, tabulate(plan, records), records))


def test_the_paragraph_states_what_the_records_hold_and_cites_what_it_names():
    text, files = methods_of(
        lambda variant, run: None if run.seed == 3 and variant.baseline else 3,
        set={"epochs": 2, "optimizer": "adamw", "lr": 0.02, "deslant": True},
        variants={"plain": {}, "wide": {"width": 2}},
        seeds=4,
    )

    for fact in (
        *("LeNet-5 (LeCun et al., 1998)", "60,000 parameters", "6 maps of 28×28"),
        *("4,000 images", "2 epochs", "AdamW (Loshchilov and Hutter, 2019)", "rate of 0.02"),
        *("deslant=true", "“wide” (width=2)", "Nothing was tuned", "3 to 4 seeds"),
        *("1,000 test images", "Holm", "Python 3.11", "Abacus"),
    ):
        assert fact in text
    assert "@" not in text + files["methods.tex"].decode()
    cited = set(re.findall(r"\\cite{([\w-]+)}", files["methods.tex"].decode()))
    assert cited == set(re.findall(r"@\w+{([\w-]+),", files["methods.bib"].decode()))
    assert len(cited) == 4 and files["methods.bib"] in files["methods.md"]


def test_it_says_that_the_seeds_stopped_at_their_cap_only_if_a_comparison_was_still_open():
    def text(spread):
        def make(variant, run):
            return first(100 + spread * (run.seed % 2 - 0.5) if variant.baseline else 50)

        return methods_of(make, grid={"pooling": ["max", "average"]}, seeds="auto", max_seeds=10)[0]

    assert "They stopped at that cap, with 1 comparison still open." in text(150)
    assert "stopped" not in text(0)


def test_there_is_no_paragraph_before_any_run_has_finished():
    assert methods_of(lambda *_: None) == ("", {})


@pytest.mark.parametrize(
    ("design", "against"), [("ladder", "the net just before it"), ("attribute", "the baseline")]
)
def test_it_says_what_each_change_is_and_what_it_is_compared_with(design, against):
    changes = {"wide": {"width": 2}, "smooth": {"activation": "tanh"}}

    text, _ = methods_of(lambda *_: 3, seeds=2, **{design: changes})

    assert "“wide” (width=2) and “smooth” (activation=tanh)." in text
    assert f"is compared with {against}." in text


@needs_latex
@pytest.mark.skipif(not shutil.which("bibtex"), reason="bibtex is not on PATH")
def test_two_studies_go_into_one_paper_which_lists_each_source_once(tmp_path):
    for name, optimizer in (("a", "adam"), ("b", "adamw")):
        _, files = methods_of(lambda *_: 3, name=name, set={"optimizer": optimizer}, seeds=1)
        for suffix in ("tex", "bib"):
            (tmp_path / f"{name}.{suffix}").write_bytes(files[f"methods.{suffix}"])

    typeset(tmp_path, r"\input{a}\input{b}\bibliographystyle{plain}\bibliography{a,b}")
    subprocess.run(["bibtex", "paper"], cwd=tmp_path, check=True, capture_output=True)

    listed = re.findall(r"\\bibitem{([a-z]+)", (tmp_path / "paper.bbl").read_text("utf-8"))
    assert listed == ["kingma", "lecun", "loshchilov"]


def test_a_setting_that_one_variant_has_is_not_listed_as_shared():
    plan = planned(variants={"plain": {}, "wide": {"width": 2}}, seeds=1)
    records = records_of(plan, lambda *_: 3)
    differing, shared, *_ = recipe_blocks(Findings(plan, tabulate(plan, records), records))
    assert "width" in repr(differing) and "width" not in repr(shared)
