"""A model gives the same scores once exported."""

import io
import os

import numpy as np
import pytest
import torch

from lenet_bench import InputError, build_model

pytestmark = pytest.mark.filterwarnings("ignore")

EVERY_LAYER = {
    "layers": "conv 4 3x3 pad 1, norm, pool 3x3 stride 2, dropout-maps 0.5, "
    "add(conv 4 1x3 pad 0x2 dilation 2 groups 2 no-bias relu6 | same), "
    "join(pool 3x3 pad 1 stride 2 max | pool 3x3 pad 1 stride 2 average), "
    "join(pool global average | pool to 2x2 max), full 84 no-bias",
    "batch_size": 2,
    "optimizer": "sgd",
}


def exports_alike(model, dynamo):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = pytest.importorskip("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    x = torch.rand(5, *model.input_shape, generator=torch.Generator().manual_seed(0))
    if dynamo:
        program = torch.export.export(model, (x[:2],), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
        torch.testing.assert_close(program.module()(x), model(x))
        data = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    else:
        scripted = torch.jit.script(model)
        for batch in (x, x[:1]):
            torch.testing.assert_close(scripted(batch), model(batch))
        file, axes = io.BytesIO(), {"images": {0: "n"}}
        torch.onnx.export(
            model, (x[:2],), file, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
        data = file.getvalue()
    (scores,) = runtime.InferenceSession(data, options).run(None, {"images": x.numpy()})
    np.testing.assert_allclose(scores, model(x).detach(), rtol=1e-4, atol=1e-5)


# Between them: subsampling with copies, tables, local wiring, padding, strides and per-unit biases.
@pytest.mark.parametrize("preset", ["lenet4", "net4"])
def test_torchscript_and_onnx_runtime_give_a_presets_scores(preset):
    exports_alike(build_model(preset).eval(), dynamo=False)


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters_give_the_scores_of_every_kind_of_layer(dynamo):
    exports_alike(build_model("lenet5", **EVERY_LAYER).eval(), dynamo)


def test_scripting_does_not_freeze_training_mode_in_silence():
    with pytest.raises(InputError, match=r"model\.eval\(\)"):
        torch.jit.script(build_model("lenet5", **EVERY_LAYER))
