// Stream capture and graphs. A graph is the captured work, replayed in the order in which it was queued.
#include <algorithm>

#include "state.hpp"

namespace gpu {

struct Graph {
    Context* context;
    std::shared_ptr<std::vector<Work>> nodes;
    Position last_launch;
};

static auto& graphs = *new std::map<void*, Graph>;
static auto& executables = *new std::map<void*, Graph>;
static thread_local CaptureMode thread_mode = GLOBAL;

void reject_if_capturing(Stream& stream) {
    if (!stream.capture) return;
    stream.capture->invalid = true;
    throw ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

void reject_capture_unsafe_call() {
    if (thread_mode == RELAXED) return;
    for (auto& capture : state.captures) {
        bool const is_this_thread = capture->thread == std::this_thread::get_id();
        if (is_this_thread ? capture->mode != RELAXED : capture->mode == GLOBAL && thread_mode == GLOBAL) {
            reject_if_capturing(*capture->origin);
        }
    }
}

bool invalidate_capture(StreamHandle handle) {
    return run_entry_point([&] { reject_if_capturing(*find_stream(handle)); }) == ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

void end_capture(std::shared_ptr<Capture> capture) {
    capture->ended = true;
    capture->origin->capture = nullptr;
    for (auto& [handle, stream] : state.streams) {
        if (stream->capture == capture) stream->capture = nullptr;
    }
    std::erase(state.captures, capture);
}

EXPORT int cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
    return run_entry_point([&] { std::swap(*mode, thread_mode); });
}

EXPORT int cuStreamBeginCapture_v2(StreamHandle handle, CaptureMode mode) {
    return run_entry_point([&] {
        auto stream = find_stream(handle);
        require(stream != stream->context->legacy, ERROR_STREAM_CAPTURE_UNSUPPORTED);
        require(!stream->capture, ERROR_ILLEGAL_STATE);
        stream->capture.reset(new Capture{stream.get(), mode, std::this_thread::get_id()});
        state.captures.push_back(stream->capture);
    });
}

EXPORT int cuStreamIsCapturing(StreamHandle handle, int* status) {
    return run_entry_point([&] {
        auto const capture = find_stream(handle)->capture;
        *status = !capture ? 0 : capture->invalid ? 2 : 1;
    });
}

// During capture, the graph handle is the address of the Capture.
EXPORT int cuStreamGetCaptureInfo_v2(StreamHandle handle, int* status, uint64_t*, void** graph, void*, size_t*) {
    return run_entry_point([&] {
        auto const capture = find_stream(handle)->capture;
        *status = !capture ? 0 : capture->invalid ? 2 : 1;
        if (graph) *graph = capture.get();
    });
}

EXPORT int cuUserObjectCreate(void** object, void* data, void (*destroy)(void*), unsigned, unsigned) {
    *object = new std::shared_ptr<void>(data, destroy);
    return SUCCESS;
}

// An empty node retains the object, and thereby so does every graph and launch that contains the node.
EXPORT int cuGraphRetainUserObject(Capture* capture, std::shared_ptr<void>* object, unsigned, unsigned) {
    return run_entry_point([&] {
        capture->nodes.push_back({[retained = *object] {}});
        delete object;
    });
}

EXPORT int cuStreamEndCapture(StreamHandle handle, void** graph) {
    return run_entry_point([&] {
        *graph = nullptr;
        auto stream = find_stream(handle);
        auto const capture = stream->capture;
        require(capture != nullptr, ERROR_ILLEGAL_STATE);
        require(capture->origin == stream.get(), ERROR_STREAM_CAPTURE_UNMATCHED);
        end_capture(capture);
        require(capture->mode == RELAXED || capture->thread == std::this_thread::get_id(),
                ERROR_STREAM_CAPTURE_WRONG_THREAD);
        require(!capture->invalid, ERROR_STREAM_CAPTURE_INVALIDATED);
        auto nodes = std::make_shared<std::vector<Work>>(std::move(capture->nodes));
        graphs[*graph = create_handle()] = {stream->context, nodes};
        add_to_counter("graphs");
    });
}

EXPORT int cuGraphGetNodes(void* handle, void** nodes, size_t* size) {
    return run_entry_point([&] {
        auto& captured = *find_handle(graphs, handle).nodes;
        for (size_t i = 0; nodes && i < *size; ++i) nodes[i] = i < captured.size() ? &captured[i] : nullptr;
        *size = nodes ? std::min(*size, captured.size()) : captured.size();
    });
}

EXPORT int cuGraphInstantiateWithFlags(void** executable, void* handle, unsigned long long) {
    return run_entry_point([&] {
        get_current_context();
        Graph const graph = find_handle(graphs, handle);
        executables[*executable = create_handle()] = graph;
        add_to_counter("graph_executables");
    });
}

EXPORT int cuGraphUpload(void* handle, StreamHandle stream_handle) {
    return run_entry_point([&] {
        require(find_handle(executables, handle).context == find_stream(stream_handle)->context, ERROR_INVALID_VALUE);
    });
}

EXPORT int cuGraphLaunch(void* handle, StreamHandle stream_handle) {
    return run_entry_point([&] {
        get_current_context();
        auto stream = find_stream(stream_handle);
        Graph const graph = find_handle(executables, handle);
        require(graph.context == stream->context, ERROR_INVALID_VALUE);
        reject_if_capturing(*stream);
        auto replay = [nodes = graph.nodes] {
            for (Work const& node : *nodes) node.run();
        };
        Work work{.run = replay, .dependencies = {graph.last_launch}};
        for (Work const& node : *graph.nodes) {
            for (auto& tracker : node.trackers) {
                if (tracker->destroyed) {
                    abort_with_violation("a graph was launched after its execution context was destroyed");
                }
                if (!std::count(work.trackers.begin(), work.trackers.end(), tracker)) work.trackers.push_back(tracker);
            }
        }
        add_to_counter("graph_launches");
        Position const done = submit_work(stream, std::move(work));
        find_handle(executables, handle).last_launch = done;
    });
}

EXPORT int cuGraphDestroy(void* handle) {
    return run_entry_point([&] {
        require(graphs.erase(handle), ERROR_INVALID_VALUE);
        add_to_counter("graphs", -1);
    });
}

EXPORT int cuGraphExecDestroy(void* handle) {
    return run_entry_point([&] {
        require(executables.erase(handle), ERROR_INVALID_VALUE);
        add_to_counter("graph_executables", -1);
    });
}

}  // namespace gpu
