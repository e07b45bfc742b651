// The base of every callback object: a trampoline that calls a method of its Python owner.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "abi.h"

namespace trtsharp {

struct Argument {
    enum Kind { NUMBER, REAL, TEXT, SHAPE } kind;
    Value value;

    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    Argument(T number) : kind(NUMBER) { value.word = static_cast<int64_t>(number); }
    Argument(void const* address) : kind(NUMBER) { value.word = reinterpret_cast<intptr_t>(address); }
    Argument(float real) : kind(REAL) { value.real = real; }
    Argument(char const* text) : kind(TEXT) { value.pointer = const_cast<char*>(text); }
    Argument(Dims64 const& dims) : kind(SHAPE) { value.dims64 = dims; }
    Argument(Dims32 const& dims) : kind(SHAPE) {
        value.dims64.rank = dims.rank;
        std::copy_n(dims.sizes, MAX_RANK, value.dims64.sizes);
    }
};

class Callback {
public:
    // Returns the method's result as an integer, or 0 if it raised or the interpreter is finalizing.
    using Trampoline = int64_t (*)(void* owner, char const* method, Argument const* arguments, int count);

    Trampoline trampoline = nullptr;
    std::atomic<void*> owner{nullptr};
    std::atomic<int32_t> verbosity{0};   // A logger drops messages that are more verbose than this.
    std::atomic<int32_t> references{0};  // TensorRT counts its uses of an error recorder.

    virtual ~Callback() = default;

    // The pointer to pass to TensorRT.
    virtual void* address() = 0;

    template <class Result = int64_t, class... Values>
    Result call(char const* method, Values const&... values) const noexcept {
        Argument const arguments[] = {values..., 0};
        try {
            return (Result)trampoline(owner, method, arguments, sizeof...(values));
        } catch (...) {
            // A finalizing interpreter unwinds a thread that requests the GIL, which would abort in TensorRT.
            for (;;) pause();
        }
    }
};

// Joins a vtable in TensorRT's layout to a Callback, whose own virtual methods must stay out of that vtable.
template <class Interface> class Implemented final : public Callback {
    Interface object{*this};
    void* address() override { return &object; }
};

}  // namespace trtsharp
