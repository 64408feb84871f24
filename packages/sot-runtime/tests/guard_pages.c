// An allocator for NumPy that puts each array against a page that can be neither read nor written.
//
// A mapping is a page that holds the size, a guard page, the pages of data and another guard page.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { kPage = 4096 };

int guards_the_end; // or else the start

static size_t whole_pages(size_t size) { return (size + kPage - 1) / kPage * kPage; }
static size_t *mapping_of(void *data) { return (size_t *)(((uintptr_t)data / kPage - 2) * kPage); }

static void *allocate(void *context, size_t size) {
  size += size == 0;
  const size_t room = whole_pages(size);
  char *mapping =
      mmap(0, room + 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping + kPage, kPage, PROT_NONE) ||
      mprotect(mapping + 2 * kPage + room, kPage, PROT_NONE))
    return 0;
  *(size_t *)mapping = size;
  return mapping + 2 * kPage + (guards_the_end ? room - size : 0);
}

static void *allocate_zeros(void *context, size_t count, size_t size) {
  return allocate(context, count * size);
}

static void release(void *context, void *data, size_t size) {
  if (data)
    munmap(mapping_of(data), whole_pages(*mapping_of(data)) + 3 * kPage);
}

static void *resize(void *context, void *data, size_t size) {
  void *moved = allocate(context, size);
  if (moved && data) {
    memcpy(moved, data, size < *mapping_of(data) ? size : *mapping_of(data));
    release(context, data, 0);
  }
  return moved;
}

// NumPy's PyDataMem_Handler.
struct {
  char name[127];
  uint8_t version;
  void *context, *allocate, *allocate_zeros, *resize, *release;
} handler = {"guard pages", 1, 0, allocate, allocate_zeros, resize, release};
