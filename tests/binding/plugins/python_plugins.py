"""Python plugins in the style of scripts for NVIDIA's package. Each repeats its input `times` times."""

import numpy as np
import onnx

import trtsharp as trt
from trtsharp._cuda import device as cuda

INT32 = trt.PluginFieldType.INT32


class RepeatMixin:
    """The behaviour of both versions: (n, ...) becomes (times * n, ...). `log` is shared with every clone."""

    def infer_shape(self, source, builder):
        shape = trt.DimsExprs(source)
        shape[0] = builder.operation(trt.DimensionOperation.PROD, source[0], builder.constant(self.times))
        return shape

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        self.log.append(("enqueue", input_desc[0].dims, output_desc[0].dims))
        size = 4 * trt.volume(input_desc[0].dims)
        for index in range(self.times):
            cuda.call("cuMemcpyAsync", outputs[0] + index * size, inputs[0], size, stream)

    def destroy(self):
        self.log.append(("destroy", id(self)))


def is_linear_float(tensor):
    return (tensor.type, tensor.format) == (trt.float32, trt.TensorFormat.LINEAR)


class RepeatV2(RepeatMixin, trt.PluginV2DynamicExt):
    def __init__(self, times, log):
        trt.PluginV2DynamicExt.__init__(self)
        self.plugin_type, self.plugin_version, self.plugin_namespace, self.num_outputs = "Repeat", "1", "", 1
        self.times, self.log = times, log

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, output_index, inputs, expr_builder):
        return self.infer_shape(inputs[0], expr_builder)

    def supports_format_combination(self, pos, in_out, num_inputs):
        return is_linear_float(in_out[pos])

    def serialize(self):
        return str(self.times).encode()


class RepeatV3(RepeatMixin, trt.PluginV3, trt.PluginV3OneCore, trt.PluginV3OneBuild, trt.PluginV3OneRuntime):
    def __init__(self, times, log):
        for base in trt.PluginV3, trt.PluginV3OneCore, trt.PluginV3OneBuild, trt.PluginV3OneRuntime:
            base.__init__(self)
        self.plugin_name, self.plugin_version, self.plugin_namespace, self.num_outputs = "Repeat", "1", "", 1
        self.times, self.log = times, log

    def get_output_data_types(self, input_types):
        return [input_types[0]]

    def get_output_shapes(self, inputs, shape_inputs, expr_builder):
        return [self.infer_shape(inputs[0], expr_builder)]

    def supports_format_combination(self, pos, in_out, num_inputs):
        return is_linear_float(in_out[pos].desc)

    def get_fields_to_serialize(self):
        return trt.PluginFieldCollection([trt.PluginField("times", np.int32(self.times), INT32)])


class CreatorMixin:
    def __init__(self, plugin_class):
        super().__init__()
        self.name, self.plugin_version, self.plugin_namespace = "Repeat", "1", ""
        self.field_names = trt.PluginFieldCollection([trt.PluginField("times", np.array([]), INT32)])
        self.plugin_class, self.log = plugin_class, []

    def create_plugin(self, name, field_collection, phase=None):
        (times,) = (field.data.item() for field in field_collection if field.name == "times")
        return self.plugin_class(times, self.log)


class CreatorV2(CreatorMixin, trt.PluginCreator):
    def deserialize_plugin(self, name, serialized_plugin):
        self.log.append(("deserialize", serialized_plugin))
        return self.plugin_class(int(serialized_plugin), self.log)


class CreatorV3(CreatorMixin, trt.PluginCreatorV3One):
    pass


def create_model(rows="n", outputs="y"):
    """Return ONNX that repeats x, of the shape (rows, 4), three times."""
    header = '<ir_version: 8, opset_import: ["": 17, "sample": 1]>'
    text = f"{header} g (float[{rows},4] x) => (float[m,4] y) {{ {outputs} = sample.Repeat<times=3>(x) }}"
    return onnx.parser.parse_model(text).SerializeToString()


def with_logged_methods(base, *names):
    """Return a subclass of `base` whose methods `names` only log their arguments."""
    methods = {name: lambda self, *arguments, name=name: self.log.append((name, *arguments)) for name in names}
    return type("Logging", (base,), methods)


def with_failing_method(base, name):
    def fail(self, *arguments):
        raise KeyError(name)

    return type("Failing", (base,), {name: fail})
