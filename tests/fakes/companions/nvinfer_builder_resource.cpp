// libnvinfer_builder_resource, which has no kernels. libnvinfer opens it by a file name that is not its soname.
