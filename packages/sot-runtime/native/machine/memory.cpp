#include "memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "confinement.h"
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
constexpr size_t kLargestConfined = size_t{512} << 10, kHelperPoolLimit = 4 * kLargestConfined;
constexpr size_t kLargestPooled = kPoolLimit / 2; // a larger buffer is huge
constexpr size_t kHugeShareOfMemory = 16;

// Lies just before its buffer.
struct Header {
  void *allocation;
  Header *next_idle;
  size_t capacity;
  size_t size_class;
};

class Pool {
public:
  Header *take(size_t size_class) {
    Header *header = idle_[size_class];
    if (header) {
      idle_[size_class] = header->next_idle;
      bytes -= header->capacity;
    }
    return header;
  }

  // Starting afresh keeps the sizes of a finished phase from filling the pool for good.
  void keep(Header *header, size_t limit) {
    if (bytes + header->capacity > limit)
      empty();
    ASAN_POISON_MEMORY_REGION(header + 1, header->capacity);
    header->next_idle = idle_[header->size_class];
    idle_[header->size_class] = header;
    bytes += header->capacity;
  }

  void empty() {
    for (size_t size_class = 0; bytes > 0; ++size_class)
      while (Header *header = take(size_class))
        std::free(header->allocation);
  }

  size_t bytes = 0;

private:
  Header *idle_[256] = {};
};

Pool huge_pool;

Header *header_of(void *buffer) { return static_cast<Header *>(buffer) - 1; }
char *buffer_of(Header *header) { return reinterpret_cast<char *>(header + 1); }

// There are four classes to each doubling, so a buffer wastes at most a fifth of its capacity.
size_t size_class_of(size_t bytes, size_t &capacity) {
  const size_t last = std::max(bytes, kAlignment) - 1;
  const int shift = 61 - __builtin_clzll(last);
  capacity = ((last >> shift) + 1) << shift;
  return 4 * shift + (last >> shift) - 4;
}

// Of the pages that lie wholly within the buffer.
bool advise(Header *header, int advice) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t skipped = -reinterpret_cast<uintptr_t>(buffer_of(header)) % page;
  return madvise(buffer_of(header) + skipped, (header->capacity - skipped) & -page, advice) == 0;
}

size_t huge_pool_limit() {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min<size_t>(memory, address_space.rlim_cur) / kHugeShareOfMemory;
}

// The system takes such pages back when it runs short, and else need not clear them for us again.
void release_huge(Header *header) {
  if (const size_t limit = huge_pool_limit();
      header->capacity <= limit && advise(header, MADV_FREE))
    huge_pool.keep(header, limit);
  else
    std::free(header->allocation);
}

char *allocate_fresh(size_t bytes, size_t capacity, size_t size_class, bool zeroed) {
  // Large allocations all start alike within a page, and a load then waits for a store to another
  // array that only seems to overlap it.
  static thread_local size_t turn = 0;
  const size_t stagger = capacity >= kStaggerThreshold ? 512 * (1 + 3 * turn++ % 7) : 0;
  const size_t total = capacity + sizeof(Header) + kAlignment + stagger;
  void *allocation = zeroed ? std::calloc(total, 1) : std::malloc(total);
  if (!allocation) {
    if (is_confined() || stock<Pool>().bytes + huge_pool.bytes == 0)
      return nullptr;
    stock<Pool>().empty();
    huge_pool.empty();
    return allocate_fresh(bytes, capacity, size_class, zeroed);
  }
  char *buffer = static_cast<char *>(allocation) + sizeof(Header) + stagger;
  buffer += -reinterpret_cast<uintptr_t>(buffer) % kAlignment;
  *header_of(buffer) = {allocation, nullptr, capacity, size_class};
#ifdef MADV_HUGEPAGE
  if (capacity >= kHugePageThreshold)
    advise(header_of(buffer), MADV_HUGEPAGE);
#endif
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
  if (bytes > (is_confined() ? kLargestConfined : kLargestBuffer))
    return nullptr;
  size_t capacity;
  const size_t size_class = size_class_of(bytes, capacity);
  const bool is_huge = capacity > kLargestPooled;
  // Fresh zeros cost nothing until they are touched, which most of a huge array may never be.
  Header *header = !is_huge ? stock<Pool>().take(size_class)
                   : zeroed ? nullptr
                            : huge_pool.take(size_class);
  if (!header) {
    if (capacity >= kHugePageThreshold)
      huge_pool.empty(); // so that it does not raise the peak
    return allocate_fresh(bytes, capacity, size_class, zeroed);
  }
  ASAN_UNPOISON_MEMORY_REGION(buffer_of(header), bytes);
  if (zeroed)
    std::memset(buffer_of(header), 0, bytes);
  return buffer_of(header);
}

void release_buffer(void *buffer) {
  if (!buffer)
    return;
  Header *header = header_of(buffer);
  if (header->capacity > kLargestPooled)
    release_huge(header);
  else
    stock<Pool>().keep(header, is_helper() ? kHelperPoolLimit : kPoolLimit);
}

PyObject *buffer_handler() {
  static PyObject *capsule = nullptr;
  if (!capsule)
    capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  return capsule;
}

SOT_BIND(m) {
  m.def("pooled_bytes", [] { return stock<Pool>().bytes; });
  m.def("huge_pooled_bytes", [] { return huge_pool.bytes; });
  m.attr("POOL_LIMIT") = kPoolLimit;
}
