"""Objects of two libraries in one process."""

from tests import fakes
from tests.support.processes import ROOT, run_python


def test_two_libraries_reject_mixed_objects_and_share_error_recorder():
    directory = fakes.build(ROOT / "build" / "fakes")
    script = """
        import sys
        import trtsharp as trt
        from tests.support.sample_networks import create_relu_network

        old, new = (trt.Builder(trt.Logger(library=path)) for path in sys.argv[1:])
        (old_network, old_config), (new_network, new_config) = create_relu_network(old), create_relu_network(new)
        for mix in (
            lambda: new.build_serialized_network(old_network, new_config),
            lambda: new.is_network_supported(new_network, old_config),
            lambda: new_network.add_identity(old_network.get_input(0)),
        ):
            try:
                mix()
            except trt.InputError as error:
                print(str(error).partition("this ")[2])
        recorder = trt.ErrorRecorder()
        for builder in (old, new):
            builder.set_error_recorder(recorder)
        old.set_max_threads(0), new.set_max_threads(0)
        print(recorder.num_errors())
    """
    variables = {"LD_LIBRARY_PATH": directory / "driver", "CUDA_VISIBLE_DEVICES": None}
    assert run_python(script, directory / "8", directory / "11", **variables) == [
        *(
            f"{name} is from TensorRT 8.6.1, not from TensorRT 11.1.1"
            for name in ("NetworkDefinition", "BuilderConfig", "Tensor")
        ),
        "2",
    ]
