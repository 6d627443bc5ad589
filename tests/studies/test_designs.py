import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.studies.planning import plan_study
from tests.studies.planned import baselines, plan_of, refusal


def test_a_grid_is_every_combination_compared_with_the_base(tmp_path):
    plan = plan_of(tmp_path, "grid: {pooling: [average, max], activation: [tanh, relu]}")
    base = "pooling=max, activation=relu"
    assert baselines(plan) == {
        "pooling=average, activation=tanh": base,
        "pooling=average, activation=relu": base,
        "pooling=max, activation=tanh": base,
        base: None,
    }
    assert plan.seeds == tuple(range(10))


def test_without_the_base_the_first_variant_is_the_baseline(tmp_path):
    plan = plan_of(tmp_path, "grid: {lr: [1e-2, 1]}")
    assert baselines(plan) == {"lr=0.01": None, "lr=1": "lr=0.01"}


def test_baseline_names_another_variant(tmp_path):
    text = "grid: {pooling: [max, average]}\nbaseline: pooling="
    assert baselines(plan_of(tmp_path, text + "Average"))["pooling=max"] == "pooling=average"
    assert refusal(tmp_path, text + "avg").endswith('did you mean "pooling=average"?')


@pytest.mark.parametrize("named", [None, "activation=tanh", "dataset=usps, activation=tanh"])
def test_comparisons_stay_within_a_data_set(tmp_path, named):
    text = "grid: {dataset: [mnist-5k, usps], activation: [tanh, relu]}"
    base, other = ("tanh", "relu") if named else ("relu", "tanh")
    found = baselines(plan_of(tmp_path, text + (f"\nbaseline: {named}" if named else "")))
    assert {label: baseline for label, baseline in found.items() if baseline} == {
        f"dataset={name}, activation={other}": f"dataset={name}, activation={base}"
        for name in ("mnist-5k", "usps")
    }


def test_data_sets_are_compared_when_nothing_else_varies(tmp_path):
    plan = plan_of(tmp_path, "grid: {dataset: [mnist-5k, usps], epochs: [1]}")
    assert baselines(plan)["dataset=usps, epochs=1"] == "dataset=mnist-5k, epochs=1"


def test_no_design_is_the_base_alone(tmp_path):
    assert baselines(plan_of(tmp_path, "base: lenet1")) == {"base": None}


@pytest.mark.parametrize(
    ("axis", "sizes"), [("[300, 100]", [(300,), (100,)]), ("[[300, 100]]", [(300, 100)])]
)
def test_a_list_of_sizes_is_an_axis_and_a_nested_list_is_one_network(tmp_path, axis, sizes):
    plan = plan_of(tmp_path, f"set: {{architecture: mlp}}\ngrid: {{hidden: {axis}}}")
    assert [variant.recipe.hidden for variant in plan.variants] == sizes


def test_settings_rise_from_preset_to_set_to_override_to_design(tmp_path):
    text = """
        base: lenet5
        set: {epochs: 2, mu: 3, lr: 4}
        variants: {old: {base: lenet1, lr: 5}, new: }
    """
    old, new = plan_of(tmp_path, text, overrides={"mu": 6}).variants
    chosen = [
        (v.preset, v.recipe.architecture, v.recipe.epochs, v.recipe.mu, v.recipe.lr)
        for v in (old, new)
    ]
    assert chosen == [("lenet1", "lenet1", 2, 6, 5), ("lenet5", "lenet5", 2, 6, 4)]
    assert old.baseline == "new"


def test_ablate_changes_one_setting_at_a_time(tmp_path):
    plan = plan_of(tmp_path, "ablate: {pooling: [max, average], activation: tanh}")
    assert [
        (v.label, v.baseline, v.recipe.pooling, v.recipe.activation) for v in plan.variants
    ] == [
        ("base", None, "max", "relu"),
        ("pooling=average", "base", "average", "relu"),
        ("activation=tanh", "base", "max", "tanh"),
    ]


def test_a_ladder_piles_up_its_changes_and_compares_neighbours(tmp_path):
    plan = plan_of(tmp_path, "ladder: {a: {lr: 1}, b: {epochs: 2}, c: {lr: 3}}")
    assert [(v.label, v.baseline, v.recipe.lr, v.recipe.epochs) for v in plan.variants] == [
        ("base", None, 0.001, 20),
        ("a", "base", 1, 20),
        ("b", "a", 1, 2),
        ("c", "b", 3, 2),
    ]


def test_attribute_runs_every_subset(tmp_path):
    plan = plan_of(tmp_path, "attribute: {a: {lr: 1}, b: {epochs: 2}, c: {dropout: 0.5}}")
    assert len({variant.changes for variant in plan.variants}) == len(plan.variants) == 8
    for variant in plan.variants:
        recipe = variant.recipe
        has = {"a": recipe.lr == 1, "b": recipe.epochs == 2, "c": recipe.dropout == 0.5}
        assert variant.changes == tuple(change for change in has if has[change])


def test_comparisons_stay_within_each_cell_of_a_crossing_grid(tmp_path):
    plan = plan_of(tmp_path, "grid: {base: [lenet1, lenet5]}\nablate: {pooling: max}")
    assert baselines(plan) == {
        "base, base=lenet1": None,
        "pooling=max, base=lenet1": "base, base=lenet1",
        "base, base=lenet5": None,
        "pooling=max, base=lenet5": "base, base=lenet5",
    }


HEADS = "grid:\n  head: [rbf, linear]\n  loss: [mse, map]\n"


def test_an_impossible_cell_is_refused_until_it_is_excluded(tmp_path):
    message = refusal(tmp_path, HEADS)
    assert message.startswith('study.yaml:3: in "head=linear, loss=map", loss: map needs head: rbf')
    assert "exclude:" in message
    plan = plan_of(tmp_path, HEADS + "exclude: [{head: Linear, loss: map}, {pooling: stride}]")
    assert [tuple(v.cell.values()) for v in plan.variants] == [
        ("rbf", "mse"),
        ("rbf", "map"),
        ("linear", "mse"),
    ]
    assert plan.warnings == ("exclude matches no variant with pooling=[stride]",)


def test_attribute_says_which_changes_to_group(tmp_path):
    text = "attribute:\n  rate: {lr: 1}\n  loss: {loss: map}\n  head: {head: rbf}"
    message = refusal(tmp_path, text)
    assert message.startswith("study.yaml:3: ")
    assert 'group "loss" and "head" as one change' in message


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("grid: {lr: [1, 2]}\nablate: {lr: 3}", 2, "both vary lr"),
        ("attribute:\n  a: {lr: 1}\n  b: {lr: 2}", 3, '"a" and "b" both change lr'),
        ("attribute: {a: {lr: 1}, b: {mu: 2}}\nexclude: {lr: 1}", 2, "every subset"),
        ("ladder:\n  base: {lr: 1}", 2, 'two variants are labelled "base"'),
        ("grid: {lr: [1, 2]}\nexclude: {lr: [1, 2]}", 2, "leaves no variant"),
        ("grid: {lr: [1, 2]}\nsearch: {space: {lr: [3, 4]}}", 2, "both compares and tunes lr"),
        ("seeds: 1\nset: {train_size: 4001}", 2, "only 4,000 training images"),
        ("metric: validation_error\nset: {validation: 0}", 2, "validation above 0"),
        (
            "set: {batch_norm: on}\nsearch: {space: {batch_size: {low: 1, high: 8}}}",
            2,
            "batch_size=1",
        ),
    ],
)
def test_a_design_that_cannot_run_is_refused_with_its_line(tmp_path, text, line, says):
    message = refusal(tmp_path, text)
    assert message.startswith(f"study.yaml:{line}: ")
    assert says in message


@pytest.mark.parametrize("axis", ["train_size", "split_seed"])
@pytest.mark.parametrize("baseline", [None, "width=2", "width=2, {}=50"])
def test_what_is_trained_on_repeats_a_comparison_but_not_in_a_study_of_release_1_1(axis, baseline):
    study = {"set": {"label_noise": 0.1}, "grid": {"width": [2, 3], axis: [50, 60]}}
    named = {"baseline": baseline.format(axis)} if baseline else {}
    plan = plan_study(study | named, data=DataOptions())
    assert [v.baseline for v in plan.variants if v.baseline] == [
        f"width=2, {axis}={n}" for n in (50, 60)
    ]
    former = plan_study(study, data=DataOptions(), former=True)
    assert {v.baseline for v in former.variants} == {None, f"width=2, {axis}=50"}
