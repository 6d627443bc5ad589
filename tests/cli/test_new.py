import re

import pytest

from lenet_bench.studies.shipped import shipped_studies
from tests.commands import invoke


def test_the_starter_study_is_valid_and_its_schema_lies_beside_it(tmp_path):
    assert (
        "lenet-bench run 'my ideas/first.yaml'"
        in invoke("new", "my ideas/first", cwd=tmp_path).stdout
    )
    study = tmp_path / "my ideas/first.yaml"
    assert study.with_name(re.search(r"\$schema=(\S+)", study.read_text())[1]).is_file()
    assert "activation=scaled-tanh" in invoke("run", study, "--dry-run", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("key", "shows"),
    [("variants", "original"), ("ablate", "dropout=0.25"), ("ladder", "wider")],
)
def test_each_commented_example_in_the_starter_works(tmp_path, key, shows):
    invoke("new", cwd=tmp_path)
    study = tmp_path / "study.yaml"
    example = re.search(rf"# {key}:.*\n(#   .*\n)+", study.read_text())[0]
    study.write_text(study.read_text() + example.replace("\n# ", "\n").removeprefix("# "))
    assert shows in invoke("run", study, "--dry-run", "--json", cwd=tmp_path).stdout


def test_a_shipped_study_can_be_the_start(tmp_path):
    invoke("new", "mine.yaml", "--from", "head", cwd=tmp_path)
    assert (tmp_path / "mine.yaml").read_bytes() == shipped_studies()["head"].read_bytes()
    assert 'did you mean "head"' in invoke("new", "--from", "haed", cwd=tmp_path, status=2).stderr


def test_an_existing_file_is_never_overwritten(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert "File exists" in invoke("new", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "study.yaml").read_text() == "mine"
