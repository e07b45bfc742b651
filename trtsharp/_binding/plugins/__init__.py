"""Plugin libraries, registries, creators and plugins."""

from trtsharp._binding.plugins.creators import *
from trtsharp._binding.plugins.descriptors import *
from trtsharp._binding.plugins.expressions import *
from trtsharp._binding.plugins.fields import *
from trtsharp._binding.plugins.inventory import *
from trtsharp._binding.plugins.layers import *
from trtsharp._binding.plugins.loading import *
from trtsharp._binding.plugins.registry import *
from trtsharp._binding.plugins.resources import *
from trtsharp._binding.plugins.v2 import *
from trtsharp._binding.plugins.v2_dynamic import *
from trtsharp._binding.plugins.v3 import *
