"""Records are found by run id, so what an id stands for must not change. Nor may a name go."""

import pytest

from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.recipe import Recipe
from lenet_bench.training.outcome import NUMERICS_REVISION
from tests.released import observed
from tests.released.observed import ENGINES, released

NETS, TRAININGS = released("nets"), released("trainings")


def test_no_default_has_changed():
    assert Recipe().settings().items() >= NETS["defaults"].items()


@pytest.mark.parametrize("preset", NETS["presets"])
def test_a_preset_has_its_released_run_id_and_network(preset):
    assert observed.net(make_recipe(preset)) == NETS["presets"][preset]


def test_every_architecture_has_its_released_run_id_and_network():
    for case in NETS["architectures"]:
        assert observed.net(Recipe(**case["settings"])) == case["net"], case["settings"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("preset", TRAININGS["presets"])
def test_a_short_training_moves_only_with_the_numerics_revision(preset, engine):
    assert TRAININGS["revision"] == NUMERICS_REVISION, "run python -m tests.released.observed"
    expected = TRAININGS["presets"][preset][engine]
    assert observed.training(preset, engine) == pytest.approx(expected, rel=1e-3)


def test_no_flag_parameter_key_or_choice_has_gone():
    now = observed.surface()
    gone = {place: set(names) - set(now[place]) for place, names in released("surface").items()}
    assert {place: names for place, names in gone.items() if names} == {}
