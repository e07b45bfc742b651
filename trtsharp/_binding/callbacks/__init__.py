"""Python implementations of TensorRT's callback interfaces."""

from trtsharp._binding.callbacks.base import *
from trtsharp._binding.callbacks.custom_allocator import *
from trtsharp._binding.callbacks.debug_listener import *
from trtsharp._binding.callbacks.error_recorder import *
from trtsharp._binding.callbacks.gpu_allocator import *
from trtsharp._binding.callbacks.output_allocator import *
from trtsharp._binding.callbacks.profiler import *
from trtsharp._binding.callbacks.progress import *
from trtsharp._binding.callbacks.state_snapshot import *
from trtsharp._binding.callbacks.stream_writer import *
