from io import BytesIO
from types import SimpleNamespace

import numpy as np
from matplotlib.image import AxesImage
from PIL import Image

from lenet_bench.data.dataset import Dataset
from lenet_bench.data.splits import Examples
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.reports import specimens
from lenet_bench.reports.layer_maps import draw_layer_maps
from lenet_bench.reports.specimens import class_names, first_layers, training_images
from lenet_bench.reports.style import plot_style


def test_classes_are_numbered_if_no_font_has_them_or_they_would_look_alike():
    unknown = ["\U000e0ffe", "\U000e0fff"]
    with plot_style(unknown):
        assert class_names(["cat", "собака"]) == (["cat", "собака"], "")
        assert class_names(["T-shirt/top", "Ankle boot"])[0] == ["T-shirt/top", "Ankle boot"]
        names, key = class_names(unknown)
        assert names == ["1", "2"] and f"2 is {unknown[1]}" in key
        assert class_names(["terrier_a_small", "terrier_b_small"])[0] == ["1", "2"]


def test_training_images_are_those_of_the_training_set_as_the_recipe_prepares_them(monkeypatch):
    monkeypatch.setattr(specimens, "picture", lambda figure, name, caption: figure)

    def examples(first, second):
        shades = np.array([first, second] * 3, np.uint8)
        return Examples(np.tile(shades[:, None, None, None], (1, 1, 8, 8)), np.arange(6) % 2)

    dataset = Dataset("greys", ("dark", "light"), examples(60, 200), examples(1, 2))
    with plot_style():
        (figure,) = training_images({"base": (dataset, make_recipe("lenet5"))})

    (image,) = figure.findobj(AxesImage)
    shades, counts = np.unique(image.get_array().data[..., 0], return_counts=True)
    assert list(shades) == [0, 60, 200, 255]
    assert list(counts[:3]) == [6 * (32 * 32 - 64), 3 * 64, 3 * 64]


def test_a_drawing_of_layers_leaves_out_those_that_change_nothing():
    seen, maps = np.zeros((1, 4, 4)), np.ones((2, 3, 3))

    def drawn(layers):
        return draw_layer_maps("a.png", seen, layers, {"0": 0.9, "1": 0.1}, "0")

    assert drawn({"C1": maps, "C1-dropout": maps}) == drawn({"C1": maps})


def test_a_positive_kernel_is_red_and_a_net_without_kernels_shows_its_first_weights():
    weights = {"F1.weight": np.ones((2, 16)), "F1.bias": np.zeros(2)}
    record = SimpleNamespace(weights=lambda: weights, input_shape=(1, 4, 4), seed=0)
    with plot_style():
        (picture,) = first_layers({"mlp": record}, "kernels")

    red, _, blue = np.asarray(Image.open(BytesIO(picture.png)).convert("RGB"), int).T
    assert (red > blue + 50).mean() > 0.05 and not (blue > red + 50).any()
