#define Py_LIMITED_API 0x030C0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "backend.hpp"

namespace trt {

// Imports the backend by its path under a private name, as `tests` may not be importable in this process.
constexpr char const* kImportBackend = R"(
import importlib, sys, types
package = types.ModuleType("_fake_tensorrt_backend")
package.__path__ = [directory]
sys.modules.setdefault(package.__name__, package)
dispatch_call = importlib.import_module("_fake_tensorrt_backend.calls").dispatch_call
)";

static std::mutex released_ids_mutex;
static Shape& released_ids = *new Shape;

BackendRef::~BackendRef() {
    std::lock_guard lock(released_ids_mutex);
    released_ids.push_back(id);
}

Shape Value::shape() const {
    Shape dims;
    for (Value const& item : items) dims.push_back(item.number);
    return dims;
}

static PyObject* to_python(Value const& value) {
    if (value.kind == Value::NUMBER) return PyLong_FromLongLong(value.number);
    if (value.kind == Value::BYTES) return PyBytes_FromStringAndSize(value.bytes.data(), value.bytes.size());
    PyObject* items = PyList_New(value.items.size());
    for (size_t i = 0; i < value.items.size(); ++i) PyList_SetItem(items, i, to_python(value[i]));
    return items;
}

static Value from_python(PyObject* object) {
    if (PyLong_Check(object)) return Value(int64_t{PyLong_AsLongLong(object)});
    if (PyBytes_Check(object)) return std::string(PyBytes_AsString(object), PyBytes_Size(object));
    if (PyUnicode_Check(object)) return std::string(PyUnicode_AsUTF8AndSize(object, nullptr));
    Value items;
    for (Py_ssize_t i = 0; i < PySequence_Size(object); ++i) {
        PyObject* item = PySequence_GetItem(object, i);
        items.add(from_python(item));
        Py_DECREF(item);
    }
    return items;
}

static PyObject* check_python_result(PyObject* result) {
    if (result) return result;
    PyErr_Print();
    abort_with_violation("the Python backend raised an exception");
}

static BackendResult call_backend_on_this_thread(char const* function, Value const& arguments) {
    static PyObject* dispatch_call = nullptr;
    Shape ids_to_release;
    {
        std::lock_guard lock(released_ids_mutex);
        ids_to_release.swap(released_ids);
    }
    PyGILState_STATE const gil = PyGILState_Ensure();
    if (!dispatch_call) {
        PyObject* globals =
            Py_BuildValue("{sssO}", "directory", kBackendDirectory, "__builtins__", PyEval_GetBuiltins());
        check_python_result(PyEval_EvalCode(
            check_python_result(Py_CompileString(kImportBackend, "<fake>", Py_file_input)), globals, globals));
        dispatch_call = PyDict_GetItemString(globals, "dispatch_call");
    }
    PyObject* python_result = check_python_result(
        PyObject_CallFunction(dispatch_call, "sNN", function, to_python(arguments), to_python(ids_to_release)));
    Value pair = from_python(python_result);
    Py_DECREF(python_result);
    PyGILState_Release(gil);
    --gpu::fakeActiveCallCount;
    return {std::move(pair.items[0]), pair[1].bytes};
}

BackendResult call_backend(char const* function, Value const& arguments) {
    // Incremented before the check, so that either the exit hook waits for this call or this call sees the exit.
    ++gpu::fakeActiveCallCount;
    if (!Py_IsInitialized() || !gpu::may_call_python()) {
        --gpu::fakeActiveCallCount;
        // A daemon thread blocks here until the process exits, so that it does not report a failure.
        gpu::GilReleaseGuard released;
        if (Py_IsInitialized() && !gpu::is_stream_thread()) std::this_thread::sleep_for(std::chrono::seconds(5));
        return {{}, "the interpreter is exiting"};
    }
    if (gpu::is_stream_thread()) return call_backend_on_this_thread(function, arguments);
    // On the caller's thread, Python would deliver signals such as Ctrl-C to the backend and not to the code under
    // test.
    BackendResult result;
    gpu::GilReleaseGuard released;
    std::thread([&] { result = call_backend_on_this_thread(function, arguments); }).join();
    return result;
}

}  // namespace trt
