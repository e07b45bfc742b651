// The structs that cross TensorRT's ABI, and the one typed way to call a virtual method.
#pragma once

#include <cstdint>
#include <cstdio>
#include <exception>
#include <type_traits>
#include <utility>

namespace trtsharp {

constexpr int MAX_RANK = 8;

struct Dims32 {
    int32_t rank;
    int32_t sizes[MAX_RANK];
};

struct Dims64 {
    int32_t rank;
    int64_t sizes[MAX_RANK];
};

struct Weights {
    int32_t type;
    void const* values;
    int64_t count;
};

struct Permutation {
    int32_t order[MAX_RANK];
};

struct InterfaceInfo {
    char const* kind;
    int32_t major;
    int32_t minor;
};

struct TimingCacheValue {
    uint64_t tactic;
    float milliseconds;
};

// One argument or result. Every integer is stored as `word`, and both float types as `real`.
union Value {
    int64_t word;
    double real;
    void* pointer;
    Dims32 dims32;
    Dims64 dims64;
    Weights weights;
    Permutation permutation;
    InterfaceInfo info;
    TimingCacheValue timing;
};

// In a signature: a struct that TensorRT accepts or returns by reference.
template <class T> struct Ref;

template <class T> struct Marshal {
    using Type = T;
    static T unpack(Value& value) {
        if constexpr (std::is_integral_v<T>) return static_cast<T>(value.word);
        else if constexpr (std::is_floating_point_v<T>) return static_cast<T>(value.real);
        else return reinterpret_cast<T&>(value);
    }
    static void pack(T result, Value& value) {
        if constexpr (std::is_integral_v<T>) value.word = static_cast<int64_t>(result);
        else if constexpr (std::is_floating_point_v<T>) value.real = result;
        else reinterpret_cast<T&>(value) = result;
    }
};

template <class T> struct Marshal<Ref<T>> {
    using Type = T const*;
    static Type unpack(Value& value) { return reinterpret_cast<Type>(&value); }
    static void pack(Type result, Value& value) { Marshal<T>::pack(*result, value); }
};

template <class Result, class... Params, size_t... index>
void forward(void* function, void* object, Value* arguments, Value* result, std::index_sequence<index...>) {
    if constexpr (std::is_void_v<Result>) {
        using Function = void (*)(void*, typename Marshal<Params>::Type...);
        reinterpret_cast<Function>(function)(object, Marshal<Params>::unpack(arguments[index])...);
        result->word = 1;  // Some versions return `true` where others return nothing.
    } else {
        using Function = typename Marshal<Result>::Type (*)(void*, typename Marshal<Params>::Type...);
        auto call = reinterpret_cast<Function>(function);
        Marshal<Result>::pack(call(object, Marshal<Params>::unpack(arguments[index])...), *result);
    }
}

// Returns null, or the message of an exception: the ONNX parser of line 8 is not noexcept.
template <class Result, class... Params>
char const* invoke(void* function, void* object, Value* arguments, Value* result) {
    try {
        forward<Result, Params...>(function, object, arguments, result, std::index_sequence_for<Params...>{});
        return nullptr;
    } catch (std::exception const& error) {
        static thread_local char text[512];
        std::snprintf(text, sizeof text, "%s", error.what());
        return text;
    }
}

using Thunk = char const* (*)(void* function, void* object, Value* arguments, Value* result);

// The object whose vtable has a class's methods: the public object itself, or one that it points to.
inline void* get_implementation(void* object, int impl_offset) {
    return impl_offset ? static_cast<void**>(object)[impl_offset] : object;
}

inline void* get_virtual_function(void* object, int slot) { return (*static_cast<void***>(object))[slot]; }

}  // namespace trtsharp
