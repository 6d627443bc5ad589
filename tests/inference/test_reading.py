import pytest
import torch

from lenet_bench import InputError, build_model
from lenet_bench.inference.importing import reading
from lenet_bench.inference.modules import resolve_base
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.recipes.registry import Registry
from lenet_bench.results.run import Run
from tests.inference.written import HEADER, SMALL, class_of, source

POOLED = "conv 4 5x5 stride 3, pool"
PLAIN = "return s.f(F.max_pool2d(F.relu(s.c(x)), 2).flatten(1))"
NORMED = SMALL + "; s.n = nn.BatchNorm2d(4)"


@pytest.fixture
def read(tmp_path):
    def preset(text, name="Net"):
        registry = Registry()
        (tmp_path / "net.py").write_text(text)
        return registry.presets[resolve_base(f"net.py:{name}", tmp_path, registry)]

    return preset


def through(maps, layers=SMALL):
    return source(f"x = s.c(x)\nreturn s.f(({maps}).flatten(1))", layers)


READABLE = {
    "methods and a counting helper": (
        source(
            "x = torch.max_pool2d(s.c(x.float()).relu_(), 2).contiguous()\n"
            "return s.f(x.reshape(-1, int(np.prod(x.shape[1:]))))"
        ),
        {"layers": POOLED, "activation": "relu", "pooling": "max", "image_size": 28},
    ),
    "a rising activation after max pooling": (
        through("F.max_pool2d(x, 2).tanh()"),
        {"layers": POOLED, "activation": "tanh"},
    ),
    "an activation after average pooling": (
        through("F.avg_pool2d(x, (2, 2)).sigmoid()"),
        {"layers": "conv 4 5x5 stride 3 none, pool activated", "pooling": "average"},
    ),
    "a GELU, which does not pass through max pooling": (
        through("F.gelu(F.max_pool2d(x, 2))"),
        {"layers": "conv 4 5x5 stride 3 none, pool activated", "activation": "gelu"},
    ),
    "three of today's activations": (
        through("nn.SiLU()(s.n(nn.ELU()(F.avg_pool2d(nn.LeakyReLU()(x), 2))))", NORMED),
        {"layers": "conv 4 5x5 stride 3, pool elu, norm silu", "activation": "leaky-relu"},
    ),
    "the papers' tanh": (
        through("F.avg_pool2d(1.7159 * torch.tanh(2 * x / 3), 2)"),
        {"layers": POOLED, "activation": "scaled-tanh"},
    ),
    "a norm before the activation": (
        through("F.max_pool2d(F.relu(s.n(x)), 2)", NORMED),
        {"layers": "conv 4 5x5 stride 3, norm, pool"},
    ),
    "a norm after it": (
        through("F.max_pool2d(s.n(F.relu(x)), 2)", NORMED),
        {"layers": "conv 4 5x5 stride 3, norm none, pool"},
    ),
    "no bias before a norm": (
        through("F.max_pool2d(F.relu(s.n(x)), 2)", NORMED.replace("5, 3", "5, 3, bias=False")),
        {"layers": "conv 4 5x5 stride 3 no-bias, norm, pool"},
    ),
    "dropout of maps before a ReLU, and one whose result is lost": (
        source(
            "x = F.max_pool2d(F.dropout2d(s.c(x), 0.2, s.training), 2).relu()\n"
            "F.dropout(x, 0.9, s.training)\n"
            "if s.training: x = F.dropout(x, p=0.4)\nreturn s.f(x.flatten(1))"
        ),
        {"layers": "conv 4 5x5 stride 3, dropout-maps 0.2, pool, dropout 0.4"},
    ),
    "padding and scaling of its own, and global pooling": (
        source(
            "return s.f(s.d(s.c(F.pad((x - 0.5) / 0.25, [2] * 4)).relu()).relu().mean((2, 3)))",
            "s.c = nn.Conv2d(1, 2, 5, 4); s.d = nn.Conv2d(2, 3, 3, padding='same'); "
            "s.f = nn.Linear(3, 10)",
        ),
        {"layers": "conv 2 5x5 pad 2 stride 4, conv 3 3x3 pad 1, pool global average"}
        | {"background": -2.0, "ink": 2.0, "padding_value": 0},
    ),
    "a residual block, summed in place": (
        source(
            "x = s.c(x).relu()\ny = s.n(s.d(x))\ny += x\n"
            "return s.f(F.avg_pool2d(y.relu_(), y.size(3)).flatten(1))",
            NORMED.replace("64", "4") + "; s.d = nn.Conv2d(4, 4, 3, 1, 1, bias=False)",
        ),
        {
            "layers": "conv 4 5x5 stride 3, add(conv 4 3x3 pad 1 no-bias, norm none | same), "
            "pool global average"
        },
    ),
    "a block that activates first, with a norm's own constants": (
        through(
            "F.max_pool2d(sum([s.d(s.n(x).relu()), x.tanh()]), 2)",
            NORMED.replace("2d(4)", "2d(4, 1e-3, 0.01)") + "; s.d = nn.Conv2d(4, 4, 1)",
        ),
        {
            "layers": "conv 4 5x5 stride 3 none, add(norm epsilon 0.001 momentum 0.01 activated, "
            "conv 4 1x1 none | activation tanh) none, pool"
        },
    ),
    "a dense block that joins all that it has each time": (
        source(
            "h = [s.c(x).relu()]\nfor c in s.d: h.append(c(torch.cat(h, 1)).relu())\n"
            "return s.f(torch.cat(h, dim=1).flatten(2).mean(-1))",
            SMALL.replace("64", "10") + "; s.d = nn.ModuleList(nn.Conv2d(4 + 2 * i, 2, 1) "
            "for i in range(3))",
        ),
        {
            "layers": "conv 4 5x5 stride 3, "
            + 3 * "join(same | conv 2 1x1), "
            + "pool global average"
        },
    ),
    "three branches, of which two share a start": (
        source(
            "y = s.c(x).relu()\n"
            "y = torch.cat([F.avg_pool2d(x, 7, 3, 1), s.a(y).relu(), s.b(y).relu()], 1)\n"
            "return s.f(y.amax(3).amax(2))",
            SMALL.replace("64", "7") + "; s.a = nn.Conv2d(4, 2, (1, 3), padding=(0, 1)); "
            "s.b = nn.Conv2d(4, 4, 3, padding='same', dilation=2, groups=4)",
        ),
        {
            "layers": "join(pool 7x7 pad 1 stride 3 | conv 4 5x5 stride 3, join(conv 2 1x3 pad 0x1"
            " | conv 4 3x3 pad 2 dilation 2 groups 4)), pool global max"
        },
    ),
    "two scales joined once flat": (
        source(
            "x = F.relu6(s.c(x))\n"
            "return s.f(torch.cat([x.flatten(1), F.max_pool2d(x, 2).flatten(1)], -1))",
            SMALL.replace("64", "320"),
        ),
        {"layers": "conv 4 5x5 stride 3, join(same | pool)", "activation": "relu6"},
    ),
    "channels last before flattening, and a head without biases": (
        through("F.max_pool2d(x.relu(), 2).permute(0, 2, 3, 1)", SMALL[:-1] + ", False)"),
        {"layers": POOLED + ", full 10 no-bias", "head": "none"},
    ),
    "no full layer at all": (
        source(
            "return s.d(s.c(x).relu()).relu().mean((2, 3))", SMALL + "; s.d = nn.Conv2d(4, 10, 3)"
        ),
        {"layers": "conv 4 5x5 stride 3, conv 10 3x3 activated, pool global average"},
    ),
    "convolutions for full layers, a class count and several outputs": (
        source(
            "h = s.d(s.c(x).tanh()).relu()\nz = s.e(h).squeeze()\nreturn h, z, z.softmax(1)",
            "s.c = nn.Conv2d(1, 2, 8, 6); s.d = nn.Conv2d(2, 7, 5); "
            "s.e = nn.Conv2d(7, n_classes, 1)",
            ", n_classes",
        ),
        {"layers": "conv 2 8x8 stride 6, full 7", "activation": "tanh", "image_size": 32}
        | {"dense_activation": "relu"},
    ),
    "a lazy function with two poolings, for any size": (
        HEADER + "def Net(num_classes=3): return nn.Sequential(nn.AvgPool2d(2), nn.MaxPool2d(3, 2),"
        "nn.Flatten(), nn.LazyLinear(5), nn.Sigmoid(), nn.Linear(5, num_classes), nn.Sigmoid())",
        {"layers": "pool, pool 3x3 stride 2 max, full 5", "head": "squashed", "image_size": None},
    ),
    "one layer on small images": (
        source("return s.f(x.view(len(x), -1)).log_softmax(-1)", "s.f = nn.Linear(144, 10)"),
        {"layers": None, "architecture": "mlp", "hidden": (), "image_size": 12},
    ),
}


@pytest.mark.parametrize("idiom", READABLE)
def test_an_idiom_is_read_and_its_class_takes_our_weights(read, idiom):
    text, expected = READABLE[idiom]
    preset = read(text)
    assert {name: preset.settings.get(name) for name in expected} == expected, preset.description
    ours = build_model("lenet5-modern", seed=1, **preset.settings)
    x = torch.rand(4, *ours.input_shape)
    ours(x)  # moves the norms' statistics
    Net = class_of(text)
    theirs = ours.eval().into(Net(10) if "_classes" in text else Net())(x)
    theirs = theirs[1] if isinstance(theirs, tuple) else theirs
    torch.testing.assert_close(theirs.log_softmax(1), ours(x).log_softmax(1))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (through("F.max_pool2d(F.leaky_relu(x, 0.2), 2)"), "negative_slope=0.2"),
        (through("F.max_pool2d(x, 3, 2, ceil_mode=True)"), "ceil_mode"),
        (through("F.max_pool2d(x, 2).detach()"), '"detach" has no counterpart'),
        (through("F.max_pool2d(x, 2) * 1.0001"), '"mul" has no counterpart'),
        (through("F.max_pool2d(F.dropout(x), 2)"), "dropout stays on in evaluation"),
        (through("F.max_pool2d(x if x.max() < 99 else -x, 2)"), "act on the values"),
        (through("F.max_pool2d(x if random.random() < 1 else -x, 2)"), "draws random numbers"),
        (through("F.max_pool2d(x if np.random.rand() < 1 else -x, 2)"), "draws random numbers"),
        (
            through("F.max_pool2d(x if r.random() < 1 else -x, 2)") + "r = random.Random(0)",
            "changes from call to call",
        ),
        (source("s.k += 1\n" + PLAIN, SMALL + "; s.k = 0"), "changes from call to call"),
        (through("F.max_pool2d(x.relu() if s.training else x, 2)"), "other results than it in ev"),
        (through("F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)"), "count_include_pad=False"),
        (through("F.max_pool2d(x.transpose(2, 3), 2)"), "is given reordered maps"),
        (through("F.max_pool2d(x + x.mean((2, 3), True), 2)"), "branches of unlike shapes"),
        (through("F.max_pool2d(torch.add(x, x.relu(), alpha=2), 2)"), "alpha=2"),
        (through("F.max_pool2d(x * x.sigmoid(), 2)"), '"mul" has no counterpart'),
        (through("F.max_pool2d(torch.cat([x, x.relu()], 2), (4, 2))"), "does not stack maps"),
        (source("x = s.c(x); a = x.tanh(); b = a.relu() + x\n"
                "return s.f(F.max_pool2d(b.tanh() + a, 2).flatten(1))"), "branches cross"),
        (source("x = (9 * x).to(torch.uint8).float()\n" + PLAIN), "values to torch.uint8"),
        (source("x = x.type(torch.LongTensor).float()\n" + PLAIN), "casts its values"),
        (source("with torch.autocast('cpu'): " + PLAIN), "autocast"),
        (source(PLAIN, SMALL + "; s.f.register_full_backward_hook(lambda *_: None)"), "hook"),
        (through("F.max_pool2d(x.register_hook(lambda g: g) and x if x.requires_grad else x, 2)"),
         "hook"),
        (source("x[:, :, 0] = 0\n" + PLAIN), '"setitem" has no counterpart'),
        (source("x.view(-1).mul_(2)\n" + PLAIN), "overwritten in place"),
        (source("with torch.no_grad(): x = F.max_pool2d(s.c(x), 2)\nreturn s.f(x.flatten(1))"),
         "without gradients"),
        (source(PLAIN + ".log_softmax(0)"), "over the batch"),
        (source(PLAIN, SMALL + "; s.c.requires_grad_(False)"), "frozen or computed"),
        (source(PLAIN, SMALL + "; s.c.weight.register_hook(lambda g: 2 * g)"), "hook"),
        (source("s.c.weight.data.clamp_(-9, 9)\n" + PLAIN), "works on its weights (net.py:11)"),
        (source(PLAIN, SMALL.replace("5, 3", "7, 3, 1, padding_mode='reflect'")), "reflect"),
        (through("s.n(F.max_pool2d(x, 2).flatten(1))", SMALL + "; s.n = nn.BatchNorm1d(64)"),
         "batch_norm"),
        (source("return s.f(s.f(s.c(x.flatten(1))))", "s.c = nn.Linear(784, 10); "
                "s.f = nn.Linear(10, 10)"), "share their weights"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)  # fmt: skip
def test_what_we_could_not_train_exactly_so_trains_whole_with_the_reason(read, text, why):
    preset = read(text)
    assert preset.settings["architecture"] == "net.py:net"
    assert why in preset.warnings[0]


def test_the_proof_catches_a_wrong_reading(read, monkeypatch):
    monkeypatch.setattr(reading, "_RISING", ("tanh",))
    monkeypatch.setitem(reading._ACTIVATIONS, "sigmoid", ("tanh", {}))
    assert "give other results" in read(through("F.max_pool2d(x, 2).sigmoid()")).description


@pytest.mark.parametrize(
    ("forward", "said"),
    [
        (PLAIN + ".softmax(1)", ["a softmax, a classic mistake", "It was left out"]),
        (PLAIN + ".relu().log_softmax(1)", ["a ReLU, a classic mistake", "It was left out"]),
        ("x = x * x\n" + PLAIN + ".softmax(1)", ["a softmax, a classic mistake", "It is kept"]),
        (PLAIN + ".softmax(1).log()", []),
    ],
)
def test_a_last_softmax_or_relu_gets_a_warning_with_its_fate(read, forward, said):
    warnings = read(source(forward)).warnings
    assert bool(warnings) == bool(said) and all(words in warnings[-1] for words in said)


def test_what_is_not_taken_over_is_said(read):
    assert "initial" not in " ".join(read(source(PLAIN)).departures)
    layers = SMALL + "; nn.init.zeros_(s.c.bias); s.spare = nn.Linear(2, 3)"
    text = source(PLAIN, layers) + "def fit(net): torch.optim.SGD(net.parameters(), lr=0.05)"
    said = " ".join(read(text).departures)
    assert "own initial weights" in said and "9 of its parameters" in said
    assert "torch.optim.SGD(net.parameters(), lr=0.05)" in said


SCRIPT = """
import argparse
import not_installed
parser = argparse.ArgumentParser()
parser.add_argument("--maps", type=int, default=3)
args = parser.parse_args()
sizes = [5]
sizes.append(6)
def widen(list_): list_[0] = 7
widen(sizes)
x = open("absent.csv")
def build():
    x = [nn.Flatten(), nn.Linear(784, args.maps)]
    return nn.Sequential(*x, *(nn.LazyLinear(n) for n in [*sizes, 10]))
model = build()
for n, (x, y) in enumerate(not_installed.batches()):
    torch.set_grad_enabled(True)
    model.train()
    model(x)
if __name__ == "__main__":
    sizes = [1]
"""


@pytest.mark.parametrize("name", ["build", "model"])
def test_a_script_runs_only_as_far_as_its_network_needs(read, name):
    assert read(HEADER + SCRIPT, name).settings["layers"] == "full 3, full 7, full 6"


@pytest.mark.parametrize("forward", [PLAIN, "x = x * x\n" + PLAIN], ids=["read", "whole"])
def test_ids_follow_the_net_and_not_the_rest_of_its_file(tmp_path, forward):
    def run_id(text):
        (tmp_path / "net.py").write_text(text)
        preset = resolve_base("net.py:Net", tmp_path, registry := Registry())
        return Run(make_recipe(preset, registry), 0, "data").id

    first = run_id(source(forward))
    assert run_id("# mine\n" + source(forward) + "def train(): print('hello')") == first
    assert run_id(source(forward.replace("relu", "tanh"))) != first


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (source(PLAIN), "Nett", "net.py has no such class.* choose from Net"),
        ("def f(:", "Net", "net.py:1: SyntaxError"),
        ("import absent\nNet = absent.Net", "Net", "net.py:1: ModuleNotFoundError"),
        ("def Net(): return 3", "Net", "must give an nn.Module, not int"),
        (source(PLAIN, arguments=", depth"), "Net", 'needs the argument "depth"'),
        ("import torch\nNet = torch.nn.Linear(2, 2).to('cuda:99')", "Net", "Name the module's cl"),
        (source(PLAIN, SMALL + "; 1 / 0"), "Net", "net.py:9: ZeroDivisionError"),
        (
            source("return s.f(x.gone)", "s.f = nn.Linear(1, 1)"),
            "Net",
            "nor any square .* net.py:11: Att",
        ),
    ],
)
def test_a_module_that_cannot_be_used_is_refused_with_its_line(tmp_path, text, name, message):
    (tmp_path / "net.py").write_text(text)
    with pytest.raises(InputError, match=message):
        build_model(f"{tmp_path}/net.py:{name}")


def test_a_notebook_is_refused_with_what_to_do():
    with pytest.raises(InputError, match=r"is a notebook. Call run_study\(Net\) inside it"):
        build_model("mine.ipynb:Net")
