#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "exports.h"

// Idle buffers, and the spare end of those in use, are as much out of bounds as freed memory.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestBuffer = size_t{1} << 60;
constexpr size_t kStaggerThreshold = size_t{128} << 10;
constexpr size_t kHugePageThreshold = size_t{4} << 20;

// Lies just before its buffer.
struct Header {
  void *allocation;
  Header *next_idle;
  size_t capacity;
  size_t size_class;
};

Header *idle[256];
size_t idle_bytes = 0;

Header *header_of(void *buffer) { return static_cast<Header *>(buffer) - 1; }
char *buffer_of(Header *header) { return reinterpret_cast<char *>(header + 1); }

// There are four classes to each doubling, so a buffer wastes at most a fifth of its capacity.
size_t size_class_of(size_t bytes, size_t &capacity) {
  const size_t last = std::max(bytes, kAlignment) - 1;
  const int shift = 61 - __builtin_clzll(last);
  capacity = ((last >> shift) + 1) << shift;
  return 4 * shift + (last >> shift) - 4;
}

void empty_pool() {
  for (Header *&head : idle) {
    while (Header *header = head) {
      head = header->next_idle;
      std::free(header->allocation);
    }
  }
  idle_bytes = 0;
}

void advise_huge_pages([[maybe_unused]] char *buffer, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t skipped = -reinterpret_cast<uintptr_t>(buffer) % 4096;
  madvise(buffer + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

char *allocate_fresh(size_t bytes, size_t capacity, size_t size_class, bool zeroed) {
  // Large allocations all start alike within a page, and a load then waits for a store to another
  // array that only seems to overlap it.
  static size_t turn = 0;
  const size_t stagger = capacity >= kStaggerThreshold ? 512 * (1 + 3 * turn++ % 7) : 0;
  const size_t total = capacity + sizeof(Header) + kAlignment + stagger;
  void *allocation = zeroed ? std::calloc(total, 1) : std::malloc(total);
  if (!allocation) {
    if (idle_bytes == 0)
      return nullptr;
    empty_pool();
    return allocate_fresh(bytes, capacity, size_class, zeroed);
  }
  char *buffer = static_cast<char *>(allocation) + sizeof(Header) + stagger;
  buffer += -reinterpret_cast<uintptr_t>(buffer) % kAlignment;
  *header_of(buffer) = {allocation, nullptr, capacity, size_class};
  if (capacity >= kHugePageThreshold)
    advise_huge_pages(buffer, capacity);
  ASAN_POISON_MEMORY_REGION(buffer + bytes,
                            static_cast<char *>(allocation) + total - buffer - bytes);
  return buffer;
}

void *resize_buffer(void *, void *buffer, size_t bytes) {
  char *resized = allocate_buffer(bytes);
  if (resized && buffer) {
    ASAN_UNPOISON_MEMORY_REGION(buffer, header_of(buffer)->capacity);
    std::memcpy(resized, buffer, std::min(bytes, header_of(buffer)->capacity));
    release_buffer(buffer);
  }
  return resized;
}

PyDataMem_Handler handler = {
    "sot_pool",
    1,
    {
        nullptr,
        [](void *, size_t bytes) -> void * { return allocate_buffer(bytes); },
        [](void *, size_t count, size_t size) -> void * {
          size_t bytes;
          return __builtin_mul_overflow(count, size, &bytes) ? nullptr
                                                             : allocate_buffer(bytes, true);
        },
        resize_buffer,
        [](void *, void *buffer, size_t) { release_buffer(buffer); },
    },
};

} // namespace

char *allocate_buffer(size_t bytes, bool zeroed) {
  if (bytes > kLargestBuffer)
    return nullptr;
  size_t capacity;
  const size_t size_class = size_class_of(bytes, capacity);
  Header *header = idle[size_class];
  if (!header)
    return allocate_fresh(bytes, capacity, size_class, zeroed);
  idle[size_class] = header->next_idle;
  idle_bytes -= capacity;
  ASAN_UNPOISON_MEMORY_REGION(buffer_of(header), bytes);
  if (zeroed)
    std::memset(buffer_of(header), 0, bytes);
  return buffer_of(header);
}

void release_buffer(void *buffer) {
  if (!buffer)
    return;
  Header *header = header_of(buffer);
  if (header->capacity > kPoolLimit / 2) {
    std::free(header->allocation);
    return;
  }
  // Starting afresh keeps the sizes of a finished phase from filling the pool for good.
  if (idle_bytes + header->capacity > kPoolLimit)
    empty_pool();
  ASAN_POISON_MEMORY_REGION(buffer, header->capacity);
  header->next_idle = idle[header->size_class];
  idle[header->size_class] = header;
  idle_bytes += header->capacity;
}

PyObject *buffer_handler() {
  static PyObject *capsule = nullptr;
  if (!capsule)
    capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  return capsule;
}

SOT_BIND(m) {
  m.def("pooled_bytes", [] { return idle_bytes; });
  m.attr("POOL_LIMIT") = kPoolLimit;
}
