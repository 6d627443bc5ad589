import pytest

from lenet_bench.errors import SettingError
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.results.run import Run


def test_values_are_read_as_people_type_them():
    typed = make_recipe(
        "LeNet5", pooling=" Max", lr="1e-3", epochs="4", hidden=30, train_size="None"
    )
    assert typed == make_recipe("lenet5", pooling="max", lr=0.001, epochs=4, hidden=[30])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"poolin": "max"}, 'unknown setting "poolin"; did you mean "pooling"'),
        ({"learning_rate": 1}, 'unknown setting "learning_rate"; did you mean "lr"'),
        ({"Kernel-Size": 3}, 'did you mean "kernel"'),
        ({"pooling": "maxx"}, 'unknown pooling "maxx"; did you mean "max"'),
        ({"epochs": True}, "epochs cannot be true or false"),
        ({"epochs": 2.5}, "epochs should be a valid integer"),
        ({"lr": float("nan")}, "lr should be a finite number"),
        ({"lr": 0}, "lr should be greater than 0"),
    ],
)
def test_a_bad_value_is_refused_by_name(settings, message):
    with pytest.raises(SettingError, match=message):
        make_recipe("lenet5", **settings)


def test_a_setting_added_later_leaves_ids_as_they_are(monkeypatch):
    from lenet_bench.networks import effective

    class Later(Recipe):
        novelty: float = 0.5

    before = Run(Recipe(lr=0.1), 0, "data").id
    monkeypatch.setattr(effective, "_DEFAULTS", Later().settings())
    assert Run(Later(lr=0.1), 0, "data").id == before != Run(Later(lr=0.1, novelty=1), 0, "data").id


def test_distortions_combine_in_one_order_however_they_are_typed():
    assert Recipe(augment="Cutout+shift  + flip").augment == "flip + shift + cutout"
    for text, message in (
        ("flip + shfit", 'mean "shift"'),
        ("flip + flip", "twice"),
        ("flip +", '""'),
    ):
        with pytest.raises(SettingError, match=message):
            Recipe().with_settings({"augment": text})
