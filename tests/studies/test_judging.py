import pytest

from tests.studies.planned import plan_of, refusal


@pytest.mark.parametrize(
    ("text", "unused"),
    [
        ("set: {train_size: 1000, validation: 0.5}", 3000),
        ("grid: {train_size: [1000, 2500]}", 1500),
        ("grid: {train_size: [1000, null]}", 0),
    ],
)
def test_unused_images_are_those_that_no_variant_takes(tmp_path, text, unused):
    plan = plan_of(tmp_path, text, test_images="all")
    assert plan.unused_images == unused
    assert len(plan.evaluations()) == (len(plan.runs()) if unused else 0)


def test_judging_on_more_images_leaves_the_ids_of_the_trainings_alone(tmp_path):
    text = "set: {train_size: 100}\n"
    plain = plan_of(tmp_path, text)
    judged = plan_of(tmp_path, text + "test_images: ALL\nprobes: {a: {shift: 1}, b: {shift: 2}}")
    assert [run.id for run in plain.runs()] == [run.id for run in judged.runs()]
    assert (plain.evaluations(), len({run.id for run in judged.evaluations()})) == ([], 30)


@pytest.mark.parametrize(
    ("limit", "rounds"),
    [("", [10, 20, 40, 80, 160]), ("max_seeds: 30", [10, 20, 30]), ("max_seeds: 4", [4])],
)
def test_rounds_double_up_to_max_seeds(tmp_path, limit, rounds):
    plan = plan_of(tmp_path, f"seeds: auto\n{limit}")
    assert [each.seeds for each in plan.rounds()] == [tuple(range(count)) for count in rounds]
    fixed = plan_of(tmp_path, f"seeds: auto\n{limit}", seeds="320")
    assert [len(each.seeds) for each in fixed.rounds()] == [320]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "metric: validation_error\ntest_images: all",
            "study.yaml:2: test_images: all cannot serve",
        ),
        ("test_images: al", 'did you mean "all"'),
        ("probes: {a: {shfit: 1}}", 'did you mean "shift"'),
        ("probes: {a: {noise: 10}}", "noise should be less than or equal to 1"),
        ("probes: {a: {}}", '"a" alters nothing'),
        ("probes: {shift: 3}", "give the probe a name"),
        ("probes:\n  a: {dataset: nowhere.npz}", "study.yaml:2: there is no file or folder"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, text, message):
    assert message in refusal(tmp_path, text)
