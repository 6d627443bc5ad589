import io
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.study_file import parse_overrides
from tests.studies.planned import essence, plan_of, refusal

CLEAN = """\
question: Größe?
base: lenet5-modern
set:
  lr: 0.001
  train_size: 1000
  batch_norm: true
grid:
  pooling: [max, average]
  activation: [relu]
metric: validation_error
margin: 0.5
search:
  sampler: random
  space:
    dropout: {low: 0, high: 0.5}
seeds: 3
"""

AS_PEOPLE_SAVE_IT = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "quoted numbers": CLEAN.replace("0.001", '"1e-3"')
    .replace("1000", "'1000'")
    .replace("3\n", '"3"\n'),
    "exponents": CLEAN.replace("0.001", "1e-3").replace("1000", "1e3"),
    "capitals": CLEAN.replace("relu", "ReLU")
    .replace("max", "MAX")
    .replace("lenet5", "LeNet5")
    .replace("random", "Random")
    .replace("validation_e", "Validation_E")
    .replace("true", "Yes"),
    "one value for an axis": CLEAN.replace("[relu]", "relu"),
    "a block list": CLEAN.replace(" [max, average]", "\n    - max\n    - average"),
    "listed seeds": CLEAN.replace("seeds: 3", "seeds: [0,1,2]"),
    "a percent sign": CLEAN.replace("margin: 0.5", "margin: 0.5%"),
    "a merge key": CLEAN.replace("  lr: 0.001", "  <<: {lr: 0.001, train_size: 5}"),
    "document markers": f"---\n{CLEAN}...\n",
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_gives_the_plan_of_the_clean_one(tmp_path, form):
    assert essence(plan_of(tmp_path, AS_PEOPLE_SAVE_IT[form])) == essence(plan_of(tmp_path, CLEAN))


def test_values_are_read_as_their_settings_need(tmp_path):
    plan = plan_of(tmp_path, "name: 1.10\nset: {lr: 1e-3}\nvariants: {no: , 1.10: {epochs: 010}}")
    assert plan.name == "1.10"
    assert [(v.label, v.recipe.lr, v.recipe.epochs) for v in plan.variants] == [
        ("no", 0.001, 20),
        ("1.10", 0.001, 10),
    ]


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        (
            "grid:\n  epochs: 1\n  poolin: [max]",
            3,
            'unknown setting "poolin"; did you mean "pooling"?',
        ),
        ("grid:\n  pooling:\n    - max\n    - averge", 4, 'did you mean "average"?'),
        ("seeds: 2\ngird: {}", 2, 'did you mean "grid"?'),
        ("seeds: 2\nbase: lenet-5", 2, 'did you mean "lenet5"?'),
        ("seeds: 2\nmetric: test-error", 2, 'did you mean "test_error"?'),
        ("seeds: 2\nepochs: 3", 2, "indent it under set:"),
        ("set:\n  lr: 1\n  lr: 2", 3, 'duplicate key "lr", as on line 2'),
        ("set:\n  epochs: many", 2, "epochs should be a valid integer"),
        ("set:\n  epochs: true", 2, "epochs should be a valid integer"),
        ("set:\n  epochs: 2.5", 2, "epochs should be a valid integer"),
        ("set:\n  epochs: 1e9", 2, "less than or equal to 10000"),
        ("set:\n  lr: nan", 2, "finite"),
        ("set:\n  lr: [1, 2]", 2, "list them in grid:"),
        ("set:\n  lr:", 2, "lr has no value"),
        ("set:\n\tlr: 1", 2, "no tab"),
        ("set:\n\xa0\xa0lr: 1", 2, "no-break space"),
        ("set:\n  lr:\xa01", 2, "no-break space"),
        ("set:\n  lr: 0,01", 2, "decimal point"),
        ("seeds: 2\nset: {lr: 0,5}", 2, "decimal point"),
        ("grid:\n  lr: [1,5, 2,5]", 2, "decimal point"),
        ("grid:\n  lr: [1,05]", 2, "decimal point"),
        ("set:\n  train_size: 1.000", 2, "thousands separator"),
        ("set:\n  train_size: 1,000", 2, "thousands separator"),
        ("seeds: 2\nset: {epochs:3}", 2, 'write "epochs: 3"'),
        ("grid:\n  pooling: max, average", 2, "[max, average]"),
        ("grid:\n  pooling: [max, MAX]", 2, "lists max twice"),
        ("grid:\n  pooling: []", 2, "no values"),
        ("grid:\n  - pooling", 1, '"name: value" pairs'),
        ("seeds: 2\nquestion: Pooling: does it matter?", 2, "put quotes round"),
        ("seeds: 2\ngrid: {pooling: [max}", 2, "not valid YAML"),
        ("base: net1\nseeds: 0", 2, "greater than or equal to 1"),
        ("base: net1\nseeds: [1, 1]", 2, "lists 1 twice"),
        ("base: net1\nseeds: [-1]", 2, "greater than or equal to 0"),
        ("ablate: {lr: 1}\nladder: {a: {lr: 2}}", 2, "cannot be combined"),
        ("seeds: 2\nmetric: samples_to_target", 2, "needs target:"),
        ("seeds: 2\ntarget: 5", 2, "needs metric: samples_to_target"),
        ('variants:\n  "a\\nb": {}', 2, "one line"),
        ("seeds: 2\nsearch: {trials: 3}", 2, "search needs space:"),
        ("search:\n  space:\n    lr: {low: 1, hihg: 2}", 3, 'did you mean "high"?'),
        ("search:\n  space:\n    lr: {low: 2, high: 1}", 3, "below its high"),
        ("search:\n  space:\n    dropout: {low: 0, high: .5, log: true}", 3, "above 0"),
        ("search:\n  space:\n    pooling: {low: 0, high: 1}", 3, "list its values"),
        ("search:\n  space:\n    split_seed: [1, 2]", 3, "cannot be tuned"),
        ("seeds: 2\nquestion: !!python/object/apply:print [x]", 2, "plain values only"),
        ("seeds: 2\nquestion: Größe".encode("cp1252"), 2, "UTF-8"),
        ("seeds: 2\nplugins: [absent.py]", 2, "absent.py"),
        ("", 1, "a study is a mapping"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(tmp_path, text, line, says):
    message = refusal(tmp_path, text)
    assert message.startswith(f"study.yaml:{line}: ")
    assert says in message


def alias_bomb():
    levels = (f"{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9))
    return "\n".join(["0: &a0 x", *levels])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        pytest.param(alias_bomb(), "200,000 values", id="alias bomb"),
        pytest.param("set: &a {lr: *a}", "at most 12 deep", id="cycle"),
        pytest.param("set: " + "[" * 50_000, "at most 12 deep", id="nesting"),
        pytest.param("#" * 200_000, "at most 128 KiB", id="huge file"),
        pytest.param("seeds: 1e12", "100000", id="seeds"),
        pytest.param("set: {architecture: mlp, hidden: [9999, 9999]}", "50,000,000", id="network"),
    ],
)
def test_input_past_a_limit_is_refused_with_the_limit(tmp_path, text, says):
    assert says in refusal(tmp_path, text)


def test_json_is_a_study_file_too(tmp_path):
    plan = plan_of(tmp_path, json.dumps({"question": "Two\nlines?", "variants": {"快 🚀": {}}}))
    assert (plan.question, plan.variants[0].label) == ("Two lines?", "快 🚀")


def test_a_mapping_gives_the_plan_of_the_same_file(tmp_path):
    text = "set: {lr: 0.5, batch_norm: true}\ngrid: {epochs: [1, 2]}\nseeds: [0, 1, 2]"
    study = {
        "set": {"lr": np.float32(0.5), "batch_norm": True},
        "grid": {"epochs": np.arange(1, 3)},
        "seeds": range(3),
    }
    assert essence(plan_study(study, data=DataOptions())) == essence(plan_of(tmp_path, text))


def test_a_mistake_in_a_mapping_is_placed_by_its_keys():
    with pytest.raises(InputError, match=r'^grid\.poolin: unknown setting "poolin"'):
        plan_study({"grid": {"poolin": ["max"]}}, data=DataOptions())


def test_the_resolved_study_gives_the_same_plan_again(tmp_path):
    text = CLEAN + "exclude: {pooling: max}\nvariants: {a: {hidden: [3, 4]}, b: {image_size: ~}}"
    plan = plan_of(tmp_path, text, overrides={"epochs": "2", "base": "caffe"}, seeds=2)
    saved = io.BytesIO()
    YAML().dump(plan.resolved, saved)
    assert essence(plan_of(tmp_path, saved.getvalue())) == essence(plan)


def test_overrides_are_spelled_as_in_a_file():
    typed = ["lr=1e-3", "hidden=[300, 100]", "train_size = null", "dataset=my digits #2=b"]
    assert parse_overrides(typed) == {
        "lr": 0.001,
        "hidden": [300, 100],
        "train_size": None,
        "dataset": "my digits #2=b",
    }


@pytest.mark.parametrize(
    ("typed", "says"),
    [(["lr"], "KEY=VALUE"), (["lr=0,1"], "decimal point"), (["lr=1", "lr=2"], "twice")],
)
def test_a_bad_override_is_refused(typed, says):
    with pytest.raises(InputError, match=says):
        parse_overrides(typed)


def plans_or_refuses(plan):
    try:
        assert plan().variants
    except InputError as error:
        assert str(error)


SPLINTERS = [bytes([byte]) for byte in b"[]{}:,-?&*!|>'\"%@#\t\n\r \\0.\x00\xff"]
SPLINTERS += [
    b"&a ",
    b"*a",
    b"<<: ",
    b"!!binary ",
    b'"\\U99999999"',
    b'"\\ud800"',
    b"%YAML 1.9\n---\n",
]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 250), st.integers(0, 9), st.sampled_from(SPLINTERS))))
@example([])
def test_a_damaged_file_gives_a_plan_or_a_clean_error_and_a_sound_one_its_plan(tmp_path, edits):
    content = CLEAN.encode()
    for at, length, splinter in edits[:3]:
        content = content[:at] + splinter + content[at + length :]
    if content == CLEAN.encode():
        recipes = [variant.recipe for variant in plan_of(tmp_path, content).variants]
        assert [(r.pooling, r.train_size) for r in recipes] == [("max", 1000), ("average", 1000)]
    else:
        plans_or_refuses(lambda: plan_of(tmp_path, content))


KEYS = "name question base set grid variants ablate ladder attribute exclude baseline metric target"
KEYS += " margin search seeds plugins"
WORDS = "space low high log trials lr hidden base pooling train_size dataset validation max net1"
words = st.sampled_from(WORDS.split())
scalars = words | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
trees = st.recursive(
    scalars, lambda tree: st.lists(tree, max_size=2) | st.dictionaries(words, tree, max_size=2)
)


SOUND = {"base": "net1", "grid": {"lr": [0.5, 0.25]}}


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS.split()), trees, min_size=1, max_size=2))
@example(SOUND)
def test_any_tree_of_values_gives_a_plan_or_a_clean_error_and_a_sound_one_its_plan(tmp_path, study):
    def plan():
        return plan_study(study, data=DataOptions(base=tmp_path, download=False))

    if study == SOUND:
        recipes = [variant.recipe for variant in plan().variants]
        assert [(r.architecture, r.lr) for r in recipes] == [("net1", 0.5), ("net1", 0.25)]
    else:
        plans_or_refuses(plan)
