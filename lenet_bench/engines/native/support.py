"""The choices that the native engine has kernels for. Importing this does not import Numba."""

_ACTIVATIONS = frozenset(
    {"scaled-tanh", "tanh", "sigmoid", "relu", "relu6", "leaky-relu", "elu", "gelu", "silu", "none"}
)

SUPPORTED: dict[str, frozenset[str]] = {
    "activation": _ACTIVATIONS,
    "dense_activation": _ACTIVATIONS,
    "pooling": frozenset({"subsample", "average", "max", "stride"}),
    "head": frozenset({"rbf", "linear", "squashed", "none"}),
    "targets": frozenset({"plus-minus", "one-hot"}),
    "loss": frozenset({"mse", "map", "cross-entropy"}),
    "optimizer": frozenset({"sgd", "momentum", "adam", "adamw", "rmsprop", "sdlm"}),
    "augment": frozenset({"none", "flip", "shift", "affine", "elastic", "cutout"}),
}
"""Built-in values, by setting. The other settings reach an engine as layers, weights or rates."""
