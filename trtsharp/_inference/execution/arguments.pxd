from trtsharp._inference.execution.io_layout cimport IoLayoutCache
from trtsharp._inference.execution.request cimport InferenceRequest


cdef list order_inputs(IoLayoutCache io, argument)
cdef dict index_out_arrays(IoLayoutCache io, out)
cdef InferenceRequest create_request(IoLayoutCache io, int device, list inputs, dict out_arrays)
