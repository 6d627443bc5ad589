"""Values of `layers`, drawn at random."""

from math import prod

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


class GraphDrawer:
    """Draws `layers` with every kind of convolution and window, and with branches if asked.

    Each method takes the (maps, height, width) below, and returns a text and the shape above.
    What is `steady` keeps the height and width.
    """

    def __init__(self, rng, activations, poolings, branches):
        self.rng, self.activations, self.poolings = rng, activations, poolings
        self.branches = branches

    def network(self, shape, headless):
        rng = self.rng
        text, shape = self.sequence(shape, depth=0, steady=False)
        if self.branches:
            merge, shape = self.merge(shape, depth=1, steady=False)
            text += f", {merge}"
        if headless and shape[1:] != (1, 1):
            return f"{text}, conv 10 1x1, pool global {rng.choice(self.poolings)}"
        ends = ["", ", full 7 no-bias"]
        if self.branches:
            ends += [", full 9, add(full 9 | same)", ", join(full 3 | same | full 17)"]
        return text + rng.choice(ends) + ", full 10" * headless

    def sequence(self, shape, depth, steady):
        kinds = [self.convolution, self.pooling, self.elementwise, self.merge]
        odds, texts = [6, 2, 2, 2 * (self.branches and depth < 2)], []
        for kind in self.rng.choices(kinds, odds, k=self.rng.randint(1, 2 if depth else 4)):
            text, shape = kind(shape, depth + 1, steady)
            texts.append(text)
        return ", ".join(texts), shape

    def convolution(self, shape, depth, steady):
        rng = self.rng
        groups = rng.choice([1, shape[0], rng.choice(_divisors(shape[0]))])
        maps = groups * rng.choice([1, 3, 8, 12, 17] if groups == 1 else [1, 1, 2])
        size, pad, stride, dilation, sides = zip(
            *(self.axis(side, steady, rng.choice([1, 1, 2, 3]), 3) for side in shape[1:]),
            strict=True,
        )
        words = "conv {} {}x{} pad {}x{} stride {}x{} dilation {}x{} groups {}"
        text = words.format(maps, *size, *pad, *stride, *dilation, groups)
        return text + rng.choice(["", " no-bias"]) + self.activation(), (maps, *sides)

    def pooling(self, shape, depth, steady):
        choices = f" {self.rng.choice(self.poolings)}{self.activation()}"
        if not steady and self.rng.random() < 0.15:
            return f"pool global{choices}", (shape[0], 1, 1)
        size, pad, stride, _, sides = zip(
            *(self.axis(side, steady, 1, 1) for side in shape[1:]), strict=True
        )
        text = "pool {}x{} pad {}x{} stride {}x{}".format(*size, *pad, *stride)
        return text + choices, (shape[0], *sides)

    def axis(self, side, steady, dilation, widest_pad):
        """The size, padding, stride and dilation along one axis, and the side that they give."""
        if steady:
            half = self.rng.choice([0, 1, 1])
            return 2 * half + 1, half * dilation, 1, dilation, side
        size = self.rng.randint(1, min((side - 1) // dilation + 1, 4))
        pad = self.rng.randint(0, widest_pad * size // 2 if size < 3 else 1)
        stride = self.rng.choice([1, 1, 1, 2, 2, 3])
        reach = dilation * (size - 1) + 1
        return size, pad, stride, dilation, (side + 2 * pad - reach) // stride + 1

    def elementwise(self, shape, depth, steady):
        own = self.activation()
        texts = [f"norm{own}", f"norm epsilon 0.01 momentum 0.3{own}", f"activation{own}"]
        return self.rng.choice([*texts, "dropout 0.25"]), shape

    def merge(self, shape, depth, steady):
        rng, word = self.rng, self.rng.choice(["add", "join"])
        flattens = word == "join" and not steady and depth == 1 and rng.random() < 0.3
        branches = [
            ("same", shape) if rng.random() < 0.3 else self.sequence(shape, depth, not flattens)
            for _ in range(rng.choice([2, 2, 3]))
        ]
        texts, shapes = zip(*branches, strict=True)
        if word == "add":
            shape = shapes[-1]
            texts = [text + f", conv {shape[0]} 1x1" * (other != shape) for text, other in branches]
        elif len({other[1:] for other in shapes}) > 1:
            shape = (sum(map(prod, shapes)), 1, 1)
        else:
            shape = (sum(maps for maps, _, _ in shapes), *shapes[0][1:])
        return f"{word}({' | '.join(texts)}){self.activation()}", shape

    def activation(self):
        return f" {self.rng.choice(self.activations)}" if self.rng.random() < 0.3 else ""


def _divisors(number):
    return [n for n in range(1, number + 1) if number % n == 0]
