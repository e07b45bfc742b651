"""The part of the fake TensorRT that understands ONNX. The C++ side enters through calls.py."""

import os

# Otherwise ONNX Runtime sends telemetry from every process that uses the fake.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
