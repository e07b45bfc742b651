// A library whose every entry point and vtable slot passes its registers to a hook. It defines no TensorRT class.
#include <cstdint>
#include <typeinfo>

#define SLOT_COUNT 128
#define VTABLE_COUNT 4
#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

// The stubs are 16 bytes apart. `record` lays out the Frame of registers.py on the stack.
asm(R"(
    .text
    .balign 16
stubs:
    .set number, 0
    .rept )" TEXT(SLOT_COUNT * VTABLE_COUNT) R"(
    mov $number, %r11d
    jmp record
    .balign 16
    .set number, number + 1
    .endr

    .macro entry name
    .globl \name
    .type \name, @function
\name:
    lea 1f(%rip), %r11
    jmp record
1:  .asciz "\name"
    .endm

record:
    sub $152, %rsp
    mov %r11, (%rsp)
    .set offset, 8
    .irp register, rdi, rsi, rdx, rcx, r8, r9, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7
    movq %\register, offset(%rsp)
    .set offset, offset + 8
    .endr
    lea 160(%rsp), %rax
    mov %rax, 120(%rsp)
    mov %rsp, %rdi
    mov recorderHook@GOTPCREL(%rip), %rax
    call *(%rax)
    mov 128(%rsp), %rax
    mov 136(%rsp), %rdx
    movq 144(%rsp), %xmm0
    add $152, %rsp
    ret

    entry createInferBuilder_INTERNAL
    entry createInferRuntime_INTERNAL
    entry createInferRefitter_INTERNAL
    entry createNvOnnxParser_INTERNAL
    entry createNvOnnxParserRefitter_INTERNAL
    entry getPluginRegistry
    entry getBuilderPluginRegistry
    entry getInferLibVersion
    entry getLogger
    entry getNvOnnxParserVersion
    entry initLibNvInferPlugins
    # The binding of line 8 does not load without its Caffe and UFF parsers.
    entry _ZN11nvuffparser15createUffParserEv
    entry _ZN11nvuffparser8FieldMapC1EPKcPKvNS_9FieldTypeEi
    entry _ZN14nvcaffeparser117createCaffeParserEv
    entry _ZN14nvcaffeparser123shutdownProtobufLibraryEv
)");

extern "C" __attribute__((visibility("hidden"))) char stubs[];

namespace {

// pybind11 asks each object for its dynamic type, and keeps the static one if that type is unregistered.
struct Unknown {};

struct Vtable {
    std::intptr_t offsetToTop = 0;
    std::type_info const* type = &typeid(Unknown);
    void* slots[SLOT_COUNT];
};

// The public object, whose words 1 to 3 point to its implementations, and then those implementations.
struct alignas(64) Object {
    void* words[VTABLE_COUNT];
    void* implementations[VTABLE_COUNT];
};

Vtable vtables[VTABLE_COUNT];

}  // namespace

extern "C" {

void (*recorderHook)(void* frame);

void* recorderCreateObject() {
    auto* object = new Object;
    for (int impl_offset = 0; impl_offset < VTABLE_COUNT; ++impl_offset) {
        for (int slot = 0; slot < SLOT_COUNT; ++slot) vtables[impl_offset].slots[slot] = stubs + 16 * (impl_offset * SLOT_COUNT + slot);
        object->implementations[impl_offset] = vtables[impl_offset].slots;
        object->words[impl_offset] = impl_offset ? static_cast<void*>(&object->implementations[impl_offset]) : vtables[0].slots;
    }
    return object;
}

}
