// The plugin interfaces of one line, as far as the sample plugins need them. Only the order of the methods matters.
#pragma once

#include <cstddef>
#include <cstdint>

using CString = char const*;

#if LINE == 8
using Dimension = int32_t;
#else
using Dimension = int64_t;
#endif

struct Dims {
    int32_t rank;
    Dimension values[8];
};

enum FieldType : int32_t { kFLOAT32 = 1, kINT32 = 5, kCHAR = 6, kDIMS = 7, kUNKNOWN = 8 };

struct Field {
    CString name;
    void const* data;
    int32_t type;
    int32_t length;
};

struct Fields {
    int32_t count;
    Field const* fields;
};

struct TensorDescription {
    Dims shape;
    int32_t type, format;
    float scale;
};

struct DynamicDescription {
    TensorDescription tensor;
    Dims bounds[3];
};

struct ShapeExpression {
    int32_t rank;
    void const* values[8];
};

struct Info {
    CString kind;
    int32_t major, minor;
};

struct Versioned {
    virtual int32_t language() const { return 0; }
    virtual Info info() const = 0;
    virtual ~Versioned() = default;
};

// An IPluginV2Ext or a plain IPluginV2, as the top byte of its version says. An explicit batch needs the former.
struct PluginV2 {
    bool extended = true;

    virtual int32_t tensorrt_version() const { return extended << 24 | API_VERSION; }
    virtual CString type() const = 0;
    virtual CString version() const { return "1"; }
    virtual int32_t output_count() const { return 1; }
    virtual Dims output_shape(int32_t, Dims const* inputs, int32_t) { return inputs[0]; }
    virtual bool supports_format(int32_t type, int32_t format) const { return type == 0 && format == 0; }
    virtual void configure(Dims const*, int32_t, Dims const* outputs, int32_t, int32_t, int32_t, int32_t) = 0;
    virtual int32_t initialize() { return 0; }
    virtual void terminate() {}
    virtual size_t workspace_size(int32_t) const { return 0; }
    virtual int32_t enqueue(int32_t, void const* const*, void* const* outputs, void*, void* stream) = 0;
    virtual size_t serialization_size() const = 0;
    virtual void serialize(void*) const = 0;
    virtual void destroy() = 0;
    virtual PluginV2* clone() const = 0;
    virtual void set_namespace(CString) = 0;
    virtual CString get_namespace() const = 0;
    virtual ~PluginV2() = default;

    virtual int32_t output_type(int32_t, int32_t const* inputs, int32_t) const { return inputs[0]; }
#if LINE < 11
    virtual bool is_output_broadcast(int32_t, bool const*, int32_t) const { return false; }
    virtual bool can_broadcast_input(int32_t) const { return false; }
#endif
    virtual void configure_extended(Dims const* inputs, int32_t input_count, Dims const* outputs, int32_t output_count,
                                    int32_t const* types, int32_t const*, bool const*, bool const*, int32_t format,
                                    int32_t batch) {
        configure(inputs, input_count, outputs, output_count, types[0], format, batch);
    }
    virtual void attach(void*, void*, void*) {}
    virtual void detach() {}
};

#if LINE == 8
struct CreatorV1 {
    virtual int32_t tensorrt_version() const { return API_VERSION; }
#else
struct CreatorV1 : Versioned {
    Info info() const override { return {"PLUGIN CREATOR_V1", 1, 0}; }
#endif
    virtual CString name() const = 0;
    virtual CString version() const { return "1"; }
    virtual Fields const* field_names() = 0;
    virtual PluginV2* create(CString, Fields const*) = 0;
    virtual PluginV2* deserialize(CString, void const*, size_t) = 0;
    virtual void set_namespace(CString) = 0;
    virtual CString get_namespace() const = 0;
    virtual ~CreatorV1() = default;
};

struct CoreCapability : Versioned {
    Info info() const override { return {"PLUGIN_V3ONE_CORE", 1, 0}; }
    virtual CString name() const = 0;
    virtual CString version() const { return "3"; }
    virtual CString get_namespace() const { return ""; }
};

struct BuildCapability : Versioned {
    Info info() const override { return {"PLUGIN_V3ONE_BUILD", 2, 0}; }
    virtual int32_t configure(void const*, int32_t, void const*, int32_t) { return 0; }
    virtual int32_t output_types(int32_t* outputs, int32_t, int32_t const* inputs, int32_t) const = 0;
    virtual int32_t output_shapes(ShapeExpression const*, int32_t, void const*, int32_t, ShapeExpression*, int32_t,
                                  void*) = 0;
    virtual bool supports_formats(int32_t index, DynamicDescription const* all, int32_t, int32_t) {
        return all[index].tensor.type == 0 && all[index].tensor.format == 0;
    }
    virtual int32_t output_count() const = 0;
    virtual size_t workspace_size(void const*, int32_t, void const*, int32_t) const { return 0; }
    virtual int32_t tactics(int32_t*, int32_t) = 0;
    virtual int32_t tactic_count() = 0;
    virtual CString timing_cache_id() { return nullptr; }
    virtual int32_t format_limit() { return 17; }
    virtual CString metadata() { return "sample metadata"; }
    virtual int32_t aliased_input(int32_t) { return -1; }
};

struct RuntimeCapability : Versioned {
    Info info() const override { return {"PLUGIN_V3ONE_RUNTIME", 1, 0}; }
    virtual int32_t set_tactic(int32_t) = 0;
    virtual int32_t on_shape_change(void const*, int32_t, void const*, int32_t) { return 0; }
    virtual int32_t enqueue(TensorDescription const*, void const*, void* const*, void* const*, void*, void*) = 0;
    virtual Versioned* attach(void*) = 0;
    virtual Fields const* fields_to_serialize() = 0;
};

struct PluginV3 : Versioned {
    Info info() const override { return {"PLUGIN", 1, 0}; }
    virtual Versioned* capability(int32_t) = 0;
    virtual PluginV3* clone() = 0;
};

struct CreatorV3 : Versioned {
    Info info() const override { return {"PLUGIN CREATOR_V3ONE", 1, 0}; }
    virtual PluginV3* create(CString, Fields const*, int32_t phase) = 0;
    virtual Fields const* field_names() = 0;
    virtual CString name() const = 0;
    virtual CString version() const { return "3"; }
    virtual CString get_namespace() const { return ""; }
};
