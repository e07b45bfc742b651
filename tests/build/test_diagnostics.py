"""The log and the errors of a whole build, on a real builder."""

import numpy as np
import pytest

import trtsharp
from tests.onnx_text import create_model

POSITIONS = create_model(
    "(float[length,4] x) => (float[] y) { n = Shape<end = 1>(x) p = Slice(table, zero, n, zero) y = Add(x, p) }",
    table=np.ones((8, 4), np.float32),
    zero=[0],
).SerializeToString()


@pytest.mark.requires("rtx")
@pytest.mark.parametrize(("sizes", "bound"), [((1, 2, 16), "maximum"), ((1, 16, 16), "optimum")])
def test_build_with_size_that_the_model_cannot_take_names_the_dimension(sizes, bound, caplog):
    with pytest.raises(trtsharp.BuildError, match=rf"{bound} shapes \(length=16\).*\n.*dims="):
        trtsharp.build(POSITIONS, dims={"length": sizes})
    assert caplog.messages == []


def test_build_with_int64_input_does_not_warn_about_its_binding(caplog):
    trtsharp.build(create_model("(int64[4] x) => (float[4] y) { y = Cast<to = 1>(x) }").SerializeToString())
    assert "Int64 binding" not in caplog.text
