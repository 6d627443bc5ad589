import re
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

from lenet_bench.data.splits import Splits
from lenet_bench.engines.torch import devices
from lenet_bench.engines.torch.engine import full_precision
from lenet_bench.errors import InputError
from lenet_bench.execution.race import Lane, faster_gpus
from lenet_bench.recipes.presets import make_recipe
from lenet_bench.results.provenance import machine, processor
from lenet_bench.training.loop import train
from tests.engines.torch.stacked import engine_of, images_for, one_epoch

RECIPE = make_recipe("lenet5-modern", epochs=1)


def splits(recipe, count=10):
    return Splits(images_for(recipe, count), None, images_for(recipe, 10), tuple("0123456789"))


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count, driver=True):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices, "_has_driver", lambda: driver)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return pretend


def test_cuda_means_every_gpu_and_an_index_means_one(gpus):
    gpus(2)
    assert devices.check_device("cuda") == ["cuda:0", "cuda:1"]
    assert devices.check_device("cuda:1") == ["cuda:1"]
    with pytest.raises(InputError, match="no GPU cuda:2; this machine has cuda:0, cuda:1"):
        devices.check_device("cuda:2")


@pytest.mark.parametrize(("driver", "cause"), [(False, "no NVIDIA driver"), (True, "CUDA build")])
def test_cuda_without_a_gpu_is_refused_with_the_cause(gpus, driver, cause):
    gpus(0, driver)
    with pytest.raises(InputError, match=f"--device cuda needs a CUDA GPU.*{cause}"):
        devices.check_device("cuda")


@pytest.mark.parametrize(
    ("name", "message"), [("gpu", 'did you mean "cuda"'), ("meta", "cannot use"), ("xla", "cannot")]
)
def test_other_devices_that_cannot_train_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        devices.check_device(name)


def test_looking_for_gpus_imports_no_torch_without_a_driver():
    code = (
        "import sys; from lenet_bench.execution import race; "
        "from lenet_bench.engines.torch import devices as d; "
        "d.cuda_devices(); assert d._has_driver() or 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="from PyTorch 2.9")
def test_tf32_is_turned_off_and_back_on_for_a_user_who_has_set_fp32_precision():
    kinds = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    with full_precision():  # which also undoes what the user does here
        for kind in kinds:
            kind.fp32_precision = "tf32"
        with full_precision():
            assert [kind.fp32_precision for kind in kinds] == ["ieee", "ieee"]
        assert [kind.fp32_precision for kind in kinds] == ["tf32", "tf32"]


PRECISION = """
import sys
import torch
from lenet_bench.engines.torch.engine import full_precision

backends, cudnn, matmul = torch.backends, torch.backends.cudnn, torch.backends.cuda.matmul
new = (cudnn.conv, cudnn.rnn, matmul) if hasattr(backends, "fp32_precision") else ()

def read(switch):
    try:
        return switch()
    except RuntimeError:
        return "raises"

def switches():
    old = lambda: cudnn.allow_tf32, lambda: matmul.allow_tf32, torch.get_float32_matmul_precision
    return [*map(read, old), cudnn.benchmark, *(kind.fp32_precision for kind in new)]

for choice in sys.argv[1:]:
    exec(choice)
    before = switches()
    with full_precision():
        for _ in range(2):
            assert switches() == [False, False, "highest", False, *["ieee"] * len(new)], choice
            with cudnn.flags(enabled=False):
                pass
    assert all(was in (now, "raises") for was, now in zip(before, switches())), choice
"""


def test_with_tf32_off_a_module_can_use_cudnn_flags_and_the_users_switches_come_back():
    choices = [
        "",
        "cudnn.benchmark = matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('medium')",
    ]
    if hasattr(torch.backends, "fp32_precision"):
        choices += ["backends.fp32_precision = 'tf32'", "cudnn.conv.fp32_precision = 'ieee'"]
    subprocess.run([sys.executable, "-c", PRECISION, *choices], check=True)


@pytest.mark.parametrize("kind", ["mps", "xpu", "cuda"])
def test_a_devices_own_generator_follows_the_seed_and_is_put_back(monkeypatch, kind):
    """A generator on the CPU stands in for the device's, so no such device is used."""
    backend, generator, chosen = getattr(torch, kind), torch.Generator(), []
    monkeypatch.setattr(backend, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(backend, "get_rng_state", lambda _: generator.get_state())
    monkeypatch.setattr(backend, "set_rng_state", lambda state, _: generator.set_state(state))
    if kind != "mps":
        monkeypatch.setattr(backend, "device", lambda device: nullcontext(chosen.append(device)))
    device, before = torch.device(kind, 0), generator.get_state()

    def draws(seed, epoch):
        engine = engine_of([(RECIPE, seed)], images_for(RECIPE, 2))
        engine.device = device
        with engine._repeatable(epoch):
            return torch.rand(3, generator=generator).tolist()

    assert draws(0, 0) == draws(0, 0) and draws(0, 1) != draws(0, 0) != draws(1, 0)
    assert torch.equal(generator.get_state(), before)
    assert set(chosen) == (set() if kind == "mps" else {device})


@pytest.mark.parametrize(
    ("device", "hardware"),
    [("mps", "MPS device"), ("xpu:1", "Arc at xpu:1"), ("cuda:0", "no GPU"), ("cpu", processor())],
)
def test_a_record_names_the_device_that_trained_it(monkeypatch, device, hardware):
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    monkeypatch.setattr(torch.xpu, "get_device_name", "Arc at {}".format)
    assert machine.__wrapped__("torch", device)["hardware"] == hardware


def test_the_stack_grows_with_free_memory_and_shrinks_with_the_batch():
    data = splits(RECIPE)
    small, large = (devices.stack_size(RECIPE, data, free) for free in (8e9, 80e9))
    assert devices.stack_size(RECIPE, data, 0) == 1
    assert large >= 64 and large // 10 == small
    assert devices.stack_size(RECIPE.with_settings({"batch_size": 1280}), data, 80e9) == small


def stacks_tried(monkeypatch, count, planned, fits, error):
    monkeypatch.setattr(devices, "stack_size", lambda *_: planned)
    tried = []

    def pretend(places):
        tried.append(len(places))
        if len(places) > fits:
            raise error
        return list(places)

    assert devices.in_stacks(RECIPE, count, splits(RECIPE), "cpu", pretend) == list(range(count))
    return tried


def test_runs_are_split_into_even_stacks_that_fit(monkeypatch):
    assert stacks_tried(monkeypatch, 10, 9, 9, None) == [5, 5]


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_running_out_of_memory_halves_the_stack_and_loses_no_run(monkeypatch, capsys, error):
    assert stacks_tried(monkeypatch, 12, 12, 4, error) == [12, 6, 3, 3, 3, 3]
    assert "ran out of memory with 12 runs at once; trying 6" in capsys.readouterr().err


@pytest.mark.parametrize(("fits", "words"), [(0, "out of memory"), (2, "another fault")])
def test_other_errors_and_a_single_run_that_does_not_fit_are_raised(monkeypatch, fits, words):
    with pytest.raises(RuntimeError, match=words):
        stacks_tried(monkeypatch, 4, 4, fits, RuntimeError(words))


@pytest.mark.parametrize(("gpu_rate", "winner"), [(9000, "GPU"), (900, "CPU")])
def test_auto_takes_the_faster_of_all_gpus_and_all_cores_and_says_so(capsys, gpu_rate, winner):
    lanes = []

    def measure(heat, lane):
        lanes.append(lane)
        return 1000 if lane.device == "cpu" else gpu_rate / 2

    recipes = [RECIPE.with_settings({"lr": lr}) for lr in (0.1, 0.2) for _ in range(10)]
    faster = faster_gpus(recipes, splits, ["cuda:0", "cuda:1"], 8, measure=measure)
    assert faster == (["cuda:0", "cuda:1"] if winner == "GPU" else [])
    cards = {Lane("torch", f"cuda:{index}", 1, 10) for index in range(2)}
    assert set(lanes) == {Lane("native", "cpu", 8, 1), *cards}
    said = f"2 GPUs: {gpu_rate:,} samples a second; 8 CPU cores: 1,000; using the {winner}"
    assert said in capsys.readouterr().err


def test_auto_weighs_each_shape_by_its_share_of_the_work():
    def measure(heat, lane):  # the GPU is thrice as fast in batches, and half as fast per-sample
        return 1 if lane.device == "cpu" else 3 if heat.recipe.batch_size > 1 else 0.5

    per_sample = RECIPE.with_settings({"batch_size": 1})
    assert faster_gpus([RECIPE] * 9 + [per_sample], splits, ["cuda:0"], 2, measure=measure)
    assert not faster_gpus([RECIPE, per_sample], splits, ["cuda:0"], 2, measure=measure)


@pytest.mark.parametrize("bad", ["cuda:0", "cuda:1"])
def test_auto_times_every_card_and_leaves_out_one_that_fails(capsys, bad):
    def measure(heat, lane):
        if lane.device == bad:
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        return 1 if lane.device == "cpu" else 2

    cards = ["cuda:0", "cuda:1"]
    chosen = faster_gpus([RECIPE] * 4, splits, cards, 2, measure=measure)
    assert chosen == [card for card in cards if card != bad]
    assert "1 GPU: 2 samples a second" in capsys.readouterr().err


def test_a_gpu_that_fails_the_real_timing_gives_a_warning_and_the_cpu(capsys):
    assert not faster_gpus([make_recipe("net1")], splits, ["cuda:99"], 1, "torch")
    warning = capsys.readouterr().err
    assert re.search("cuda:99 could not be timed .*(CUDA|NVIDIA|device).*\n.*the CPU", warning)


@pytest.mark.gpu
def test_the_real_race_times_both(capsys):
    faster_gpus([RECIPE] * 8, splits, devices.cuda_devices(), 2)
    assert "samples a second" in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["lenet5", "lenet5-modern", "caffe"])
def test_a_stack_takes_no_more_memory_than_was_planned(preset):
    recipe = make_recipe(preset, epochs=1, augment="elastic")
    data = splits(recipe, 1024)
    size = devices.stack_size(recipe, data, 2e9)
    devices.free_memory("cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    train([(recipe, seed) for seed in range(size)], data, engine="torch", device="cuda")
    assert torch.cuda.max_memory_reserved() - before < 2e9


@pytest.mark.gpu
def test_a_real_out_of_memory_error_shrinks_the_stack(capsys):
    data = splits(RECIPE, 256)

    def some(places):
        runs = [(RECIPE, place) for place in places]
        return list(one_epoch(engine_of(runs, data.train, "cuda", torch.float32), runs, 256).loss)

    torch.cuda.set_per_process_memory_fraction(4e8 / torch.cuda.mem_get_info()[1])
    try:
        assert len(devices.in_stacks(RECIPE, 32, data, "cuda", some)) == 32
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in capsys.readouterr().err
