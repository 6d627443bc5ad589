"""What we found where we miss a published figure. A row's id in braces stands for its result."""

_LEAST_SQUARES = "This is the least-squares fit. With squashed units, which the paper also allows, "
_FOLLOWS = "Rejection follows the test error."
_HALF = "The paper's figure may include a factor of one half: see that form of it."
_LOOSE_FIT = "η and μ were chosen for validation error, and fit the training set less closely."
_SUBSET = "The source trained on another subset of MNIST."
_ZERO = "A published zero has no tolerance, so a single image misses it."
_VECTORS = "Our virtual SVM keeps more support vectors."

MISSES = {
    "lecun1989": {
        ("lenet1989", "train_error"): _LOOSE_FIT,
        ("lenet1989", "test_mse"): _HALF,
        ("lenet1989", "train_mse"): _LOOSE_FIT,
        ("lenet1989", "train_half_mse"): _LOOSE_FIT,
        ("mlp-40", "rejected_for_1"): "The paper does not say how this net was trained.",
    },
    "lecun1998": {
        ("linear", "test_error"): _LEAST_SQUARES + "{linear-squashed}.",
        ("linear-deslanted", "test_error"): _LEAST_SQUARES + "{linear-squashed-deslanted}.",
        ("pca-quadratic", "test_error"): (
            "The paper's 821 inputs leave no room for linear terms. With them, "
            "{pca-quadratic-full}."
        ),
        ("svm-reduced", "test_error"): (
            "On regular digits its parent {svm-5}, and 820 vectors lose more. On deslanted "
            "digits, at the same cost, {svm-reduced-deslanted}."
        ),
        ("svm-virtual", "multiply_adds"): _VECTORS,
        ("svm-virtual", "memory"): _VECTORS,
        ("mlp-300-deslanted", "test_error"): (
            "It underfits, as μ = 0.02 damps its steps. With μ = 0.0005, "
            "{mlp-300-deslanted-small-mu}."
        ),
        ("mlp-300-deslanted", "rejected_for_0.5"): _FOLLOWS,
        ("lenet4", "test_error"): (
            "On validation data no rate from 0.00005 to 0.001 does better, and none of four other "
            "wirings that fit its counts clearly does. Its output layer is the weak part: from "
            "the same hidden states, {lenet4-knn}."
        ),
        ("lenet4", "rejected_for_0.5"): _FOLLOWS,
        ("lenet5-mse", "test_error"): (
            "The paper does not say which loss it used. With equation 9, which was tried after "
            "this miss, {lenet5}."
        ),
        ("lenet5-as-printed", "test_error"): (
            "The printed init leaves the lower layers almost no curvature, so their steps sit at "
            "the ceiling η / μ and the units saturate: see “The printed LeNet-5”."
        ),
    },
    "lecun1998-curves": {("size-15000", "running_error"): _SUBSET},
    "modern": {
        ("karpathy-1989", "train_error"): _SUBSET,
        ("karpathy-cross-entropy", "train_error"): _ZERO,
        ("karpathy-adamw", "train_error"): _ZERO,
        ("simard-elastic", "test_error"): (
            "It underfits: after 300 epochs it still gets more of the undistorted training images "
            "wrong than the paper's did of the test set. We have not found why. With affine "
            "distortions the same recipe fits them, and {simard-affine}."
        ),
    },
}
"""For each table, by row and metric."""
