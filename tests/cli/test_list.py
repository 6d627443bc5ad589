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


@pytest.mark.parametrize("command", ["list", "describe lenet5"])
def test_a_pipe_that_has_no_greek_gets_the_rest(command, tmp_path):
    result = lenet_bench(*command.split(), cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert "subsample" in result.stdout
