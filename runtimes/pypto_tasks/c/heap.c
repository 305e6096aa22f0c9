/* The memory of allocated tensors. Clearing a buffer is a task like any other, so a buffer can be handed out again
   while queued tasks still use it: the clearing waits for them.

   Not so once a queued task may wait for a signal. What comes after it must be free to overtake it, so it gets idle or
   new memory, which is cleared at once. */
#include <stdlib.h>
#include <sys/mman.h>

#include "run.h"

enum {
  SMALLEST_BYTES = 256,
  CLEARED_AT_ONCE_BYTES = 16 << 10,
  CLEARED_PER_BLOCK_BYTES = 64 << 10,
  MAPPED_BYTES = 128 << 10,
  HUGE_PAGE_BYTES = 2 << 20,
  OVERSIZED_BYTES = 64 << 20, /* not kept between runs: fresh pages cost only where they are touched */
  COOLING_BYTES_PER_THREAD = 1 << 20,
  MOST_COOLING_BYTES = 256 << 20,
};

/* Four classes to each doubling. */
static int size_class_of(pt_int size, pt_int *capacity) {
  if (size < SMALLEST_BYTES) size = SMALLEST_BYTES;
  int shift = 61 - __builtin_clzll(size - 1);
  pt_int quarters = ((size - 1) >> shift) + 1;
  *capacity = quarters << shift;
  return shift * 4 + (int)quarters - 5;
}

static pt_buffer *new_buffer(pt_heap *heap, int size_class, pt_int capacity) {
  pt_buffer *buffer = calloc(1, sizeof *buffer);
  void *data = NULL;
  if (!buffer) return NULL;
  if (capacity < MAPPED_BYTES) {
    if (posix_memalign(&data, 64, capacity)) data = NULL;
    buffer->dirty_bytes = capacity;
  } else {
    data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (data == MAP_FAILED) data = NULL;
#ifdef MADV_HUGEPAGE
    if (data && capacity >= HUGE_PAGE_BYTES) madvise(data, capacity, MADV_HUGEPAGE);
#endif
  }
  if (!data) {
    free(buffer);
    return NULL;
  }
  buffer->data = data;
  buffer->capacity = capacity;
  buffer->size_class = size_class;
  heap->bytes += capacity;
  heap->oversized += capacity > OVERSIZED_BYTES;
  return buffer;
}

/* Reuse makes a task wait for an unrelated one, so it starts only once there are buffers enough for every thread. */
static int should_reuse(pt_run *run, const pt_size_class *class) {
  pt_int threads = pt_thread_count(run), cooling = run->heap.cooling_bytes;
  return cooling > MOST_COOLING_BYTES ||
         (class->cooling_count >= 2 * threads - 1 && cooling > threads * COOLING_BYTES_PER_THREAD);
}

pt_buffer *pt_heap_take(pt_run *run, pt_int size, int watched) {
  pt_int capacity;
  int number = size_class_of(size, &capacity);
  pt_size_class *class = &run->heap.classes[number];
  if (run->may_block && run->runtime->streams && !class->idle && class->cooling && should_reuse(run, class))
    pt_catch_up(run);
  pt_buffer *buffer = class->idle;
  if (buffer) {
    class->idle = buffer->next;
    return buffer;
  }
  buffer = class->cooling;
  if (!buffer || watched || run->may_block || !should_reuse(run, class))
    return new_buffer(&run->heap, number, capacity);
  class->cooling = buffer->next;
  class->cooling_count--;
  run->heap.cooling_bytes -= capacity;
  return buffer;
}

static void clear_block(const pt_tensor *bytes, const pt_scalar *none, pt_strand *strand) {
  (void)none;
  pt_int start = strand->block * CLEARED_PER_BLOCK_BYTES, left = bytes->shape[0] - start;
  memset(bytes->data + start, 0, left < CLEARED_PER_BLOCK_BYTES ? left : CLEARED_PER_BLOCK_BYTES);
}

static const pt_kernel clear_kernel = {.run = clear_block, .members = 1};
static const pt_launch clear_launch = {.kernel = &clear_kernel, .site = -1, .tensor_count = 1, .writes = "\1"};

void pt_heap_clear(pt_run *run, pt_buffer *buffer, pt_int size, int watched) {
  pt_int dirty = size < buffer->dirty_bytes ? size : buffer->dirty_bytes;
  if (size > buffer->dirty_bytes) buffer->dirty_bytes = size;
  if (watched || run->may_block || !dirty || (dirty <= CLEARED_AT_ONCE_BYTES && buffer->used_in != run->batch)) {
    memset(buffer->data, 0, dirty);
    return;
  }
  pt_tensor bytes = {.data = buffer->data, .shape = {dirty}, .stride = {1}, .rank = 1, .itemsize = 1, .buffer = buffer};
  pt_int blocks = (dirty - 1) / CLEARED_PER_BLOCK_BYTES + 1;
  pt_queue_task(run, &(pt_task){.launch = &clear_launch, .tensors = &bytes, .blocks = blocks, .id = -1});
}

void pt_heap_give(pt_run *run, pt_buffer *buffer) {
  pt_size_class *class = &run->heap.classes[buffer->size_class];
  if (buffer->used_in != run->batch) {
    buffer->next = class->idle;
    class->idle = buffer;
    return;
  }
  buffer->next = NULL;
  *(class->cooling ? &class->last_freed->next : &class->cooling) = buffer;
  class->last_freed = buffer;
  class->cooling_count++;
  run->heap.cooling_bytes += buffer->capacity;
}

void pt_heap_settle(pt_heap *heap) {
  for (pt_size_class *class = heap->classes; heap->cooling_bytes; class++) {
    if (!class->cooling) continue;
    heap->cooling_bytes -= class->cooling_count * class->cooling->capacity;
    class->last_freed->next = class->idle;
    *class = (pt_size_class){.idle = class->cooling};
  }
}

void pt_heap_settle_unused(pt_run *run) {
  run->heap.cooling_bytes = 0;
  for (pt_size_class *class = run->heap.classes; class < run->heap.classes + PT_SIZE_CLASSES; class++) {
    pt_buffer *cooling = class->cooling;
    *class = (pt_size_class){.idle = class->idle};
    for (pt_buffer *next; cooling; cooling = next) {
      next = cooling->next;
      pt_heap_give(run, cooling);
    }
  }
}

void pt_heap_trim(pt_heap *heap, pt_int keep) {
  for (int number = PT_SIZE_CLASSES; number-- && (heap->bytes > keep || heap->oversized);) {
    pt_buffer **idle = &heap->classes[number].idle;
    while (*idle && (heap->bytes > keep || heap->oversized)) {
      pt_buffer *buffer = *idle;
      *idle = buffer->next;
      heap->bytes -= buffer->capacity;
      heap->oversized -= buffer->capacity > OVERSIZED_BYTES;
      if (buffer->capacity < MAPPED_BYTES)
        free(buffer->data);
      else
        munmap(buffer->data, buffer->capacity);
      free(buffer);
    }
  }
}
