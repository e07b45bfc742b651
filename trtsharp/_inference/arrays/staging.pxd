from libc.stdint cimport uint64_t


# Fills a pinned buffer in ascending order, and uploads the staged range to the same offset in a device buffer.
cdef struct Uploader:
    char* host_buffer
    char* device_buffer
    void* stream
    size_t uploaded_end, staged_end
    int status


cdef void stage_and_upload(Uploader* uploader, size_t offset, const char* source, size_t size) noexcept nogil
cdef void mark_staged(Uploader* uploader, size_t offset, size_t size) noexcept nogil
cdef void flush_upload(Uploader* uploader) noexcept nogil
cdef bint copy_and_scan(char* target, const char* source, size_t size, uint64_t exponent_mask) noexcept nogil
cdef bint narrow_to_int32(char* target, const char* source, size_t size) noexcept nogil
cdef void pack_4bit(char* target, const char* source, size_t element_count) noexcept nogil
cdef void unpack_4bit(char* target, const char* source, size_t element_count) noexcept nogil
