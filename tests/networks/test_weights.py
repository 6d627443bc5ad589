import numpy as np
import pytest
from scipy import stats

from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.presets import make_recipe


def weights(seed=0, **settings):
    recipe = make_recipe("lenet5", **settings)
    return initial_weights(build_network(recipe), recipe, seed)


def uniform(bound):
    return stats.uniform(-bound, 2 * bound)


@pytest.mark.parametrize(
    ("init", "law"),
    [
        ("paper", uniform(2.4 / 400)),
        ("paper-sqrt", uniform(2.4 / 20)),
        ("lush", uniform(1 / 20)),
        ("torch", uniform(1 / 20)),
        ("lecun", uniform(3**0.5 / 20)),
        ("xavier", uniform((6 / 520) ** 0.5)),
        ("he", stats.norm(0, 2**0.5 / 20)),
        ("truncated-normal", stats.truncnorm(-2, 2, scale=0.1)),
    ],
)
def test_c5s_weights_follow_each_schemes_law(init, law):
    assert stats.kstest(weights(init=init)["C5.weight"].ravel(), law.cdf).pvalue > 0.001


def test_each_c3_map_is_scaled_by_its_own_fan_in():
    c3 = weights(init="paper")["C3.weight"].reshape(16, -1)
    fan_in = np.array([75] * 6 + [100] * 9 + [150])
    assert (c3 != 0).sum(axis=1).tolist() == fan_in.tolist()
    np.testing.assert_allclose(np.abs(c3).max(axis=1), 2.4 / fan_in, rtol=0.1)


def test_biases_start_at_zero_unless_asked():
    assert not weights()["C5.bias"].any()
    for settings in ({"init": "torch"}, {"init": "paper", "bias_init": "torch"}):
        assert np.abs(weights(**settings)["C5.bias"]).max() == pytest.approx(1 / 20, rel=0.1)
    assert (weights(head="linear", output_bias=-1)["output.bias"] == -1).all()


def test_variants_of_one_seed_share_the_weights_that_they_have_in_common():
    faithful, simple = weights(), weights(pooling="max", connections="dense", head="linear")
    np.testing.assert_array_equal(faithful["F6.weight"], simple["F6.weight"])
    np.testing.assert_array_equal(faithful["C3.weight"][15], simple["C3.weight"][15])
    assert not np.array_equal(faithful["F6.weight"], weights(seed=1)["F6.weight"])
