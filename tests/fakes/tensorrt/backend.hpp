// Calls into the Python package ../backend, which understands ONNX.
#pragma once

#include "object.hpp"

namespace trt {

// An int, a bytes (or, in a result, a str) or a list.
struct Value {
    enum { NUMBER, BYTES, LIST } kind = LIST;
    int64_t number = 0;
    std::string bytes;
    std::vector<Value> items;

    Value() = default;
    Value(int64_t number) : kind(NUMBER), number(number) {}
    Value(std::string bytes) : kind(BYTES), bytes(std::move(bytes)) {}
    Value(Shape const& shape) : items(shape.begin(), shape.end()) {}
    Value const& operator[](size_t index) const { return items.at(index); }
    void add(Value item) { items.push_back(std::move(item)); }
    Shape shape() const;
};

template <class... Items>
Value make_list(Items... items) {
    Value result;
    (result.add(Value(std::move(items))), ...);
    return result;
}

struct BackendResult {
    Value value;
    std::string error;
    explicit operator bool() const { return error.empty(); }
};

// Runs a function of backend/calls.py. Must be called with no lock held.
BackendResult call_backend(char const* function, Value const& arguments);

// Keeps a backend object alive by its ID. The destructor does not need the GIL.
struct BackendRef {
    int64_t const id;
    ~BackendRef();
};

}  // namespace trt
