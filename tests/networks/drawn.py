"""Values of `layers`, drawn at random."""

from lenet_bench.recipes.choices import CHOICES


def random_layers(
    rng, side, activations=tuple(CHOICES["activation"]), poolings=("max", "average", "subsample")
):
    """Layers in any order that fit `side` × `side` images, under any `pooling` but `stride`.

    `rng` is a `random.Random`. A layer that names its own choices takes them from those given.
    """

    def own(names):
        return f" {rng.choice(names)}" if rng.random() < 0.3 else ""

    layers = []
    for word in rng.choices(
        ["conv", "pool", "norm", "dropout", "dropout-maps"], [5, 3, 1, 1, 1], k=rng.randint(1, 5)
    ):
        if word == "conv":
            padding, stride = rng.choice([0, 0, 1, 2]), rng.choice([1, 1, 2, 3])
            size = rng.randint(1, min(5, side + 2 * padding))
            side = (side + 2 * padding - size) // stride + 1
            maps = rng.choice([1, 3, 8, 17])
            layers.append(
                f"conv {maps} {size}x{size} pad {padding} stride {stride}{own(activations)}"
            )
        elif word == "pool":
            size, stride = min(side, rng.choice([2, 2, 3])), rng.choice([1, 2, 2, 3])
            side = (side - size) // stride + 1
            layers.append(f"pool {size}x{size} stride {stride}{own(poolings)}{own(activations)}")
        else:
            layers.append(f"norm{own(activations)}" if word == "norm" else f"{word} 0.25")
    for _ in range(rng.randint(0, 2)):
        layers.append(f"full {rng.choice([5, 16, 33])}{own(activations)}")
        layers += rng.choice([[], [], ["norm"], ["dropout 0.5"]])
    return ", ".join(layers)
