// A plugin registry that lists the creators of the libraries that it loads, and finds none by name.
#pragma once

#include <dlfcn.h>

#include "object.hpp"

namespace trt {

struct Registry : Object {
    Registry() : Object("IPluginRegistry") {}

    void** getPluginCreatorList(int32_t* size) { return getAllCreators(size); }
    void** getAllCreatorsRecursive(int32_t* size) { return getAllCreators(size); }
    void** getAllCreators(int32_t* size) { return *size = creators_.size(), creators_.data(); }
    void* getPluginCreator(StringArgument, StringArgument, StringArgument) { return nullptr; }
    void* getCreator(StringArgument, StringArgument, StringArgument) { return nullptr; }
    bool isParentSearchEnabled() { return parent_search_; }
    void setParentSearchEnabled(bool enabled) { parent_search_ = enabled; }
    void* loadLibrary(StringArgument path) {
        void* library = dlopen(path.c_str(), RTLD_NOW);
        void* get_creators = library ? dlsym(library, kLine == 8 ? "getPluginCreators" : "getCreators") : nullptr;
        if (!get_creators) return nullptr;
        int32_t count = 0;
        void** first = reinterpret_cast<void** (*)(int32_t*)>(get_creators)(&count);
        return creators_.insert(creators_.end(), first, first + count), library;
    }

private:
    std::vector<void*> creators_;
    bool parent_search_ = true;
};

}  // namespace trt
