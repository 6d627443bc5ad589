import pytest

from tests.commands import invoke, lenet_bench


def test_list_shows_every_kind_of_thing(tmp_path):
    text = invoke("list", cwd=tmp_path).stdout
    for name in ("lenet5-as-printed", "subsample", "fashion-mnist", "batch-size", "lecun1998"):
        assert name in text


def test_list_can_show_one_section(tmp_path):
    text = invoke("list", "datasets", cwd=tmp_path).stdout
    assert "usps" in text
    assert "lenet5" not in text
    assert 'did you mean "presets"' in invoke("list", "preset", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_looking_around_imports_nothing_heavy(argument, tmp_path):
    log = lenet_bench(argument, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "pandas", "numba", "optuna"}
