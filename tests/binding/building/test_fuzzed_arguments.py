"""Invalid arguments to a config, a profile, a timing cache or the parser neither crash nor cause an internal error."""

from tests.support.processes import run_python

SCRIPT = """
    import sys, trtsharp as trt
    from tests.support import dense
    from tests.support.fuzz_arguments import fuzz_arguments
    builder = trt.Builder()
    network, config = dense.prepare_build(builder)
    arguments = network, network.get_layer(0), builder.create_optimization_profile(), config.create_timing_cache()
    fuzz_arguments(builder.create_builder_config, *arguments)
    fuzz_arguments(builder.create_optimization_profile)
    fuzz_arguments(config.create_timing_cache, trt.TimingCacheKey(bytes(16)), trt.TimingCacheValue(1, 1.0), *arguments)
    model = dense.create_model()
    fuzz_arguments(lambda: trt.OnnxParser(builder.create_network()), config, model, model[:-9])
"""


def test_members_with_invalid_arguments_do_not_crash(tmp_path):
    lines = run_python(SCRIPT, cwd=tmp_path)
    assert [line for line in lines if not line.isdecimal()] == []
    assert len(lines) == 4 and all(int(count) > 100 for count in lines)
