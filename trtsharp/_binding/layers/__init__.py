"""Network layers. Each module defines a family of layer classes and a mixin with their `add_*` methods."""

from trtsharp._binding.layers.arithmetic import *
from trtsharp._binding.layers.attention import *
from trtsharp._binding.layers.collectives import *
from trtsharp._binding.layers.conditionals import *
from trtsharp._binding.layers.constants import *
from trtsharp._binding.layers.convolution import *
from trtsharp._binding.layers.enums import *
from trtsharp._binding.layers.indexing import *
from trtsharp._binding.layers.layer import *
from trtsharp._binding.layers.loops import *
from trtsharp._binding.layers.matrix_multiply import *
from trtsharp._binding.layers.mixture_of_experts import *
from trtsharp._binding.layers.normalization import *
from trtsharp._binding.layers.quantization import *
from trtsharp._binding.layers.reductions import *
from trtsharp._binding.layers.sampling import *
from trtsharp._binding.layers.shapes import *
from trtsharp._binding.layers.weights import *
