import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, rotate, shift
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Examples, Splits
from lenet_bench.methods.classifier import Classifier, ParentResult, pixels, plus_minus
from lenet_bench.methods.least_squares import linear, pairwise, pca_quadratic, rbf_network
from lenet_bench.methods.neighbours import local_linear, nearest_neighbours, vote
from lenet_bench.methods.networks import disputed, half_wrong, trained, with_head
from lenet_bench.methods.reduced_set import reduce
from lenet_bench.methods.svm import Kernel, solve, svm, unit_rows, virtual_svm
from lenet_bench.methods.tangent import tangent_distances, tangent_planes
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.presets import make_recipe


@pytest.fixture(scope="module")
def data():
    digits = load_dataset("mnist-5k", DataOptions())
    train = Examples(digits.train.images[:400], digits.train.labels[:400])
    test = Examples(digits.test.images[:200], digits.test.labels[:200])
    return Splits(train, None, test, digits.classes)


@pytest.fixture(scope="module")
def machine(data):
    targets = plus_minus(data.train.labels, 10)
    return solve(unit_rows(data.train.images), targets, Kernel(4, 1), 10, chunk=60)[0]


def test_the_linear_methods_have_the_sizes_that_the_paper_gives(data):
    assert linear(data, ridge=1).memory == 7850
    assert pairwise(data, ridge=1, gain=1).memory == 45 * 785
    quadratic = pca_quadratic(data, components=40, lowest_degree=2, ridge=1)
    assert quadratic.memory == 784 + 40 * 784 + 821 * 10
    assert rbf_network(data, seed=0, per_class=5, width=4, ridge=1).memory == 50 * 784 + 510


def test_nearest_neighbours_agree_with_scikit_learn_wherever_the_vote_is_not_tied(data):
    theirs = KNeighborsClassifier(3).fit(pixels(data.train.images), data.train.labels)
    shares = theirs.predict_proba(pixels(data.test.images))
    clear = shares.max(axis=1) > 0.5
    ours = nearest_neighbours(data, k=3).scores(data.test.images).argmax(axis=1)
    assert clear.mean() > 0.8
    assert (ours[clear] == shares.argmax(axis=1)[clear]).all()


def test_a_tied_vote_goes_to_the_nearest_neighbour():
    assert vote(np.array([[1.0, 2.0, 3.0]]), np.array([[7, 2, 4]]), 3, 10).argmax() == 7


def test_the_local_head_is_a_ridge_regression_on_the_neighbours(data):
    def features(images):
        return pixels(images)[:, 300:340]

    stored, query = features(data.train.images), features(data.test.images[:1])
    near = np.linalg.norm(stored - query, axis=1).argsort()[:50]
    theirs = Ridge(2).fit(stored[near], plus_minus(data.train.labels[near], 10)).predict(query)
    ours = local_linear(data, k=50, ridge=2, features=features).scores(data.test.images[:1])
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_tangent_distance_is_the_least_squares_distance_between_two_planes(data):
    planes = tangent_planes(data.train.images[:6], 0.75)
    expected = [
        np.linalg.lstsq(np.vstack([planes[0, 1:], other[1:]]).T, other[0] - planes[0, 0])[1][0]
        for other in planes[1:]
    ]
    np.testing.assert_allclose(tangent_distances(planes[0], planes[1:]) ** 2, expected, rtol=1e-3)


@pytest.mark.parametrize(
    "move",
    [lambda image: shift(image, (0.4, -0.5)), lambda image: rotate(image, 5, reshape=False)],
    ids=["shift", "rotation"],
)
def test_tangent_distance_all_but_ignores_a_small_movement(data, move):
    image = gaussian_filter(data.train.images[0, 0].astype(float), 1)
    planes = tangent_planes(np.stack([image, move(image)])[:, None], 0.75)
    euclidean = np.linalg.norm(planes[0, 0] - planes[1, 0])
    assert tangent_distances(planes[0], planes[1:])[0] < euclidean / 5


def test_chunking_finds_the_machines_that_libsvm_finds_at_once(data, machine):
    rows, queries = unit_rows(data.train.images), unit_rows(data.test.images)
    ours = machine.decisions(queries)
    for digit in (0, 3, 8):
        theirs = SVC(C=10, kernel="poly", degree=4, gamma=0.5, coef0=0.5)
        theirs.fit(rows, data.train.labels == digit)
        np.testing.assert_allclose(ours[:, digit], theirs.decision_function(queries), atol=0.02)


def test_the_kernel_matrix_is_held_once_and_in_the_type_that_libsvm_reads():
    rows = unit_rows(np.random.default_rng(0).integers(256, size=(4000, 1, 4, 4), dtype=np.uint8))
    tracemalloc.start()
    matrix = Kernel(9, 1).gram(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert matrix.dtype == np.float64
    assert peak < 1.4 * matrix.nbytes
    np.testing.assert_allclose(matrix[::37], ((rows[::37] @ rows.T + 1) / 2) ** 9, rtol=1e-4)


def test_the_virtual_machine_copes_better_with_shifted_digits(data):
    kernel = {"degree": 5, "offset": 0, "c": 10}
    few = Splits(
        Examples(data.train.images[:150], data.train.labels[:150]), None, None, data.classes
    )
    plain = svm(few, **kernel)
    virtual = virtual_svm(few, weights=plain.weights, **kernel)
    moved = np.roll(data.test.images, 2, axis=3)
    plain_misses, virtual_misses = (
        (each.scores(moved).argmax(axis=1) != data.test.labels).sum() for each in (plain, virtual)
    )
    assert virtual_misses < 0.8 * plain_misses


def test_descent_brings_the_reduced_set_closer_to_the_machine_in_feature_space(machine):
    def distance(other):
        vectors = np.vstack([machine.vectors, other.vectors]).astype(float)
        weights = np.vstack([machine.coefficients, -other.coefficients])
        return np.trace(weights.T @ ((vectors @ vectors.T + 1) / 2) ** 4 @ weights)

    start, end = (reduce(machine, 30, steps, 0.01) for steps in (0, 40))
    assert len(end.vectors) == 30
    assert distance(end) < 0.6 * distance(start)


def test_a_head_reads_the_states_that_the_output_layer_read():
    recipe = make_recipe("lenet4", train_size=20)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    weights = initial_weights(build_network(recipe), recipe, 0)
    net = trained(ParentResult(recipe.settings(), 0, weights), data)
    states = with_head(net, lambda _, features: Classifier(features, 0, 0)).scores(
        data.train.images
    )
    sums = states @ weights["output.weight"].T + weights["output.bias"]
    assert states.shape == (20, 120)
    np.testing.assert_allclose(1.7159 * np.tanh(2 * sums / 3), net(data.train.images), atol=1e-5)


def numbered_stream():
    """Passes of 100 patterns, all of class 0, whose one pixel is their place in the pass."""
    part = Examples(np.arange(100, dtype=np.uint8).reshape(-1, 1, 1, 1), np.zeros(100, np.int64))
    return iter([part] * 5)


def wrong_below(limit):
    return lambda images: np.eye(2)[(images.ravel() < limit).astype(int)]


@pytest.mark.parametrize(("size", "found"), [(50, 50), (400, 100)])
def test_the_second_net_gets_a_set_of_which_the_first_gets_half_wrong(size, found):
    patterns = half_wrong(numbered_stream(), wrong_below(10), size)
    assert len(patterns) == found
    assert (patterns.images < 10).sum() == found // 2


def test_the_third_net_gets_only_patterns_on_which_the_others_disagree():
    patterns = disputed(numbered_stream(), wrong_below(10), wrong_below(14), 10)
    assert patterns.images.ravel().tolist() == [10, 11, 12, 13, 10, 11, 12, 13, 10, 11]


def test_the_kinds_of_run_can_be_imported_without_any_methods_libraries():
    code = (
        "import sys, lenet_bench.methods.run, lenet_bench.methods.evaluation; "
        "sys.exit(sorted({'sklearn', 'numba', 'torch'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
