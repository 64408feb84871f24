// Runs a kernel's threads on the host, and checks what they do to memory.
//
// A thread is a fibre that runs until it meets a shuffle or a barrier. Each warp goes as far as it
// can before the next starts, which is the least helpful order that a GPU may choose.
#undef _FORTIFY_SOURCE // it forbids jumps between stacks
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

enum { BLOCK = 256, WARP = 32, STACK = 1 << 16, MAX_RANGES = 1 << 14, MAX_CELLS = 64 };
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
enum Mode { UP, DOWN, INDEX };
typedef void (*Kernel)(const int64_t *);

static struct Fibre {
  jmp_buf context;
  enum State state;
  int32_t offered, received, mode, distance;
} fibres[BLOCK];
static char stacks[BLOCK][STACK];
static jmp_buf scheduler, failure;
static Kernel kernel;
static const int64_t *words;
static int thread, block, epoch;
static char message[200];

static void fail(const char *what) {
  snprintf(message, sizeof message, "thread %d of block %d %s", thread, block, what);
  _longjmp(failure, 1);
}

// ---- Memory

static struct Range {
  uintptr_t start, end;
} ranges[MAX_RANGES];
static int range_count;

static int ranges_up_to(uintptr_t address) {
  int low = 0, high = range_count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (ranges[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

int sim_allocated(uintptr_t start, uintptr_t size) {
  if (range_count == MAX_RANGES)
    return 0;
  int at = ranges_up_to(start);
  memmove(ranges + at + 1, ranges + at, (range_count++ - at) * sizeof *ranges);
  ranges[at] = (struct Range){start, start + size};
  return 1;
}

void sim_freed(uintptr_t start) {
  int at = ranges_up_to(start);
  memmove(ranges + at - 1, ranges + at, (range_count-- - at) * sizeof *ranges);
}

int sim_is_device_memory(uintptr_t address, uintptr_t size) {
  int at = ranges_up_to(address);
  return at && address + size <= ranges[at - 1].end;
}

void sim_global(uintptr_t address, uintptr_t size, uintptr_t alignment) {
  if (!sim_is_device_memory(address, size))
    fail("goes outside device memory");
  if (address % alignment)
    fail("makes a misaligned access");
}

static struct Cell {
  uintptr_t address;
  int writer, written_in, reader, read_in; // a reader of -1 stands for several
} cells[MAX_CELLS];
static int cell_count;

void sim_shared(uintptr_t address, int writes) {
  struct Cell *cell = cells;
  while (cell < cells + cell_count && cell->address != address)
    ++cell;
  if (cell == cells + cell_count) {
    if (!writes)
      fail("races: it reads shared memory that no thread has written yet");
    if (cell_count++ == MAX_CELLS)
      fail("uses more shared memory than the simulator follows");
    *cell = (struct Cell){.address = address};
  }
  if ((cell->written_in == epoch && cell->writer != thread) ||
      (writes && cell->read_in == epoch && cell->reader != thread))
    fail("races with another on shared memory, with no barrier between");
  if (writes) {
    cell->writer = thread;
    cell->written_in = epoch;
  } else {
    cell->reader = cell->read_in == epoch && cell->reader != thread ? -1 : thread;
    cell->read_in = epoch;
  }
}

// ---- What kernels call

int32_t sim_thread(void) { return thread; }
int32_t sim_block(void) { return block; }

static void wait_as(enum State state) {
  fibres[thread].state = state;
  if (!_setjmp(fibres[thread].context))
    _longjmp(scheduler, 1);
}

void sim_barrier(void) { wait_as(AT_BARRIER); }

int32_t sim_shuffle(int32_t mode, int32_t mask, int32_t value, int32_t distance, int32_t last) {
  if (mask != -1 || last != (mode == UP ? 0 : WARP - 1))
    fail("shuffles within less than a warp");
  fibres[thread].offered = value;
  fibres[thread].mode = mode;
  fibres[thread].distance = distance;
  wait_as(AT_SHUFFLE);
  return fibres[thread].received;
}

// ---- Scheduling

static void fibre_main(void) {
  for (;;) {
    wait_as(DONE);
    kernel(words);
  }
}

static void make_fibres(void) {
  static ucontext_t context;
  for (thread = 0; thread < BLOCK; ++thread) {
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK};
    makecontext(&context, fibre_main, 0);
    if (!_setjmp(scheduler))
      setcontext(&context);
  }
}

static void resume(int index) {
  thread = index;
  if (!_setjmp(scheduler))
    _longjmp(fibres[thread].context, 1);
}

static void run_warp(int first) {
  struct Fibre *lanes = fibres + first;
  for (;;) {
    int waiting = 0;
    for (int lane = 0; lane < WARP; ++lane) {
      if (lanes[lane].state == READY)
        resume(first + lane);
      waiting += lanes[lane].state == AT_SHUFFLE;
    }
    if (!waiting)
      return;
    if (waiting < WARP)
      fail("is in a warp of which only a part shuffles");
    for (int lane = 0; lane < WARP; ++lane) {
      int mode = lanes[lane].mode, by = lanes[lane].distance;
      int source = mode == INDEX ? by : mode == UP ? lane - by : lane + by;
      lanes[lane].received = lanes[source < 0 || source >= WARP ? lane : source].offered;
      lanes[lane].state = READY;
    }
  }
}

static void run_block(void) {
  cell_count = 0;
  for (int waiting = BLOCK; waiting;) {
    ++epoch;
    for (int index = 0; index < BLOCK; ++index)
      fibres[index].state = READY;
    for (int first = 0; first < BLOCK; first += WARP)
      run_warp(first);
    waiting = 0;
    for (int index = 0; index < BLOCK; ++index)
      waiting += fibres[index].state == AT_BARRIER;
    if (waiting % BLOCK)
      fail("is in a block of which only a part meets a barrier");
  }
}

// Gives what went wrong, or null. Only a kernel whose threads cooperate needs fibres.
const char *sim_launch(Kernel entry, const int64_t *parameters, int blocks, int cooperates,
                       int backwards) {
  static int has_fibres;
  kernel = entry;
  words = parameters;
  if (_setjmp(failure)) {
    has_fibres = 0; // they stand in the middle of a kernel
    return message;
  }
  if (cooperates && !has_fibres) {
    make_fibres();
    has_fibres = 1;
  }
  for (int count = 0; count < blocks; ++count) {
    block = backwards ? blocks - 1 - count : count;
    if (cooperates)
      run_block();
    for (int index = 0; !cooperates && index < BLOCK; ++index) {
      thread = backwards ? BLOCK - 1 - index : index;
      kernel(words);
    }
  }
  return NULL;
}
