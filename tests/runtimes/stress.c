/* Random programs on a C runtime, from several threads at once, against a runtime that runs each task on the spot.
   Then strands that meet. It prints "ok", or what went wrong. */
#include <stdio.h>
#include <stdlib.h>

#include "run.h"

enum { ROWS = 48, COLUMNS = 160, BLOCKS = 37, TURNS = 5 };

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

static unsigned *at(const pt_tensor *view, pt_int row, pt_int column) {
  return (unsigned *)(view->data + row * view->stride[0]) + column;
}

/* The scalars: the source's row, column and height; the target's row and column; the width. A block owns a row. */
static void mix(const pt_tensor *views, const pt_scalar *s, pt_strand *strand) {
  unsigned *sum = (unsigned *)strand->scratch;
  *sum = 1;
  for (pt_int row = 0; row < s[2].i; row++)
    for (pt_int column = 0; column < s[5].i; column++) *sum = *sum * 31 + *at(&views[0], s[0].i + row, s[1].i + column);
  for (pt_int column = 0; column < s[5].i; column++) {
    unsigned *element = at(&views[1], s[3].i + strand->block, s[4].i + column);
    *element = *element * 7 + *sum;
  }
}

static void mix_footprint(const pt_tensor *views, const pt_scalar *s, pt_int blocks, pt_box *boxes) {
  (void)views;
  boxes[0] = (pt_box){{s[0].i, s[1].i}, {s[0].i + s[2].i, s[1].i + s[5].i}};
  boxes[1] = (pt_box){{s[3].i, s[4].i}, {s[3].i + blocks, s[4].i + s[5].i}};
}

static const pt_kernel mix_kernel = {mix, mix_footprint, 64, 1, 0};
static const pt_launch mix_launch = {&mix_kernel, 0, 2, 6, 0, "\0\2", "\0\1", (const int[]){0, -1, -1, 1, -1, -1}};

static void layer(const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *views,
                  const pt_scalar *s) {
  (void)strand;
  for (pt_int column = 0; column < COLUMNS; column += 20) {
    pt_scalar scalars[] = {s[0], {column}, {1}, s[1], {column}, {20}};
    if (runtime->submit(run, &(pt_task){&mix_launch, views, scalars, NULL, 0, 1, 0})) return;
  }
}

static pt_int below(unsigned long long *state, pt_int limit) {
  *state = *state * 6364136223846793005ull + 1442695040888963407ull;
  return (pt_int)(*state >> 33) % limit;
}

static void random_tasks(const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *given,
                         const pt_scalar *seed) {
  static const pt_graph graph = {layer, 0, 2, 2, "\0\1"};
  unsigned long long state = seed->i;
  for (int scope = 0; scope < 150; scope++) {
    pt_tensor all[] = {given[0], given[1], {.shape = {ROWS, COLUMNS}, .rank = 2, .itemsize = 4}};
    CHECK(!runtime->open_scope(run, 0, 0) && !runtime->allocate(run, &all[2], 0, 0));
    for (int step = 0; step < 20; step++) {
      pt_int source = below(&state, 3), kind = below(&state, 12);
      pt_tensor views[] = {all[source], all[(source + 1 + below(&state, 2)) % 3]};
      pt_int height = kind == 1 ? ROWS : 1 + below(&state, 3), blocks = kind == 2 ? ROWS : below(&state, 4);
      pt_int width = kind < 3 ? COLUMNS : 1 + below(&state, 24);
      pt_int limits[] = {ROWS - height, COLUMNS - width, 0, ROWS - (blocks ? blocks : 1), COLUMNS - width};
      pt_scalar scalars[6] = {[5] = {width}};
      for (int n = 0; n < 5; n++) scalars[n].i = n == 2 ? height : below(&state, limits[n] + 1);
      if (kind == 1 && blocks) blocks = 1;
      if (kind)
        CHECK(!runtime->submit(run, &(pt_task){&mix_launch, views, scalars, (pt_int[]){scope}, 1, blocks, 0}));
      else if (runtime->call_graph)
        CHECK(!runtime->call_graph(run, &graph, views, (pt_scalar[]){scalars[0], scalars[3]}));
      else
        layer(runtime, run, strand, views, (pt_scalar[]){scalars[0], scalars[3]});
    }
    runtime->close_scope(run);
  }
}

static _Thread_local char *only_allocation;

static int plain_allocate(pt_run *run, pt_tensor *view, int site, int flags) {
  view->stride[0] = COLUMNS * 4;
  view->data = only_allocation = calloc(ROWS, COLUMNS * 4);
  return 0;
}
static int plain_open(pt_run *run, int site, int manual) { return 0; }
static int plain_close(pt_run *run) { return free(only_allocation), 0; }
static int plain_submit(pt_run *run, pt_task *task) {
  unsigned scratch;
  for (pt_int block = 0; block < task->blocks; block++)
    mix(task->tensors, task->scalars, &(pt_strand){.block = block, .scratch = (char *)&scratch});
  return 0;
}
static const pt_runtime plain = {plain_allocate, plain_open, plain_close, plain_submit};

static void keep_fault(void *fault, const pt_int *events, pt_int words) {
  for (const pt_int *end = events + words; events < end; events += 3 + events[2])
    if (events[0] < PT_LAUNCHED) *(pt_int *)fault = events[0];
}

/* Returns the kind of the fault, or 0. */
static pt_int run(pt_program *program, pt_tensor *tensors, pt_int scalar, int variant) {
  pt_settings settings = {.report = variant == 1, .threads = 2 + variant, .machine_bytes = 1ll << 32,
                          .always_share = variant < 2, .default_limits = {1 << 28, 16384},
                          .graph_limits = {16, 1024, 128, 64}};
  pt_int fault = 0;
  pt_run_program(program, &pt_this_runtime, &settings, tensors, &(pt_scalar){scalar}, &(pt_host){keep_fault}, &fault);
  return fault;
}

static pt_tensor matrix(unsigned *data) { return (pt_tensor){(char *)data, {ROWS, COLUMNS}, {COLUMNS * 4, 4}, 2, 4}; }

static void check_random_program(pt_int seed) {
  static pt_program program = {random_tasks, 2, 1, 1};
  unsigned data[4][ROWS * COLUMNS] = {{0}};
  CHECK(!run(&program, (pt_tensor[]){matrix(data[0]), matrix(data[1])}, seed, seed % 3));
  random_tasks(&plain, NULL, NULL, (pt_tensor[]){matrix(data[2]), matrix(data[3])}, &(pt_scalar){seed});
  CHECK(data[0][0] && !memcmp(data[0], data[2], 2 * sizeof data[0]));
}

enum { SOUND, ONE_BLOCK_LEAVES, PIPES_ONLY, ONE_POP_TOO_MANY };

/* Each turn, member 0 sends its neighbour block's number through a pipe to member 1, which adds 1 and keeps it. */
static void pass_around(const pt_tensor *view, const pt_scalar *mode, pt_strand *strand) {
  const pt_services *ask = strand->services;
  pt_int block = strand->block, from = mode->i < PIPES_ONLY ? (block + 1) % BLOCKS : block;
  for (int turn = 0; turn < TURNS; turn++) {
    unsigned number;
    if (mode->i == ONE_BLOCK_LEAVES && block == 9 && turn == 2) return;
    if (strand->member == 0) {
      number = mode->i < PIPES_ONLY ? *at(view, turn, from) : (unsigned)(block + turn);
      if (ask->push(strand, 0, 3, 2, &number, sizeof number)) return;
    } else {
      if (ask->pop(strand, 0, 3, &number, sizeof number) || ask->release(strand, 0, 3)) return;
      *at(view, turn + 1, block) = number + 1;
    }
    if (mode->i < PIPES_ONLY && ask->barrier(strand, 0, 3)) return;
  }
  if (mode->i == ONE_POP_TOO_MANY && strand->member) ask->pop(strand, 0, 3, strand->scratch, 4);
}

static void meet(const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *view,
                 const pt_scalar *mode) {
  static const pt_kernel kernel = {pass_around, NULL, 64, 2, 1};
  static const pt_launch launches[] = {{&kernel, 0, 1, 1, 0, "\2", "\1"}, {&kernel, 0, 1, 1, 1, "\2", "\1"}};
  runtime->submit(run, &(pt_task){&launches[mode->i < PIPES_ONLY], view, mode, NULL, 0, BLOCKS, 0});
}

static void check_meeting(int mode, int variant) {
  pt_program program = {meet, 1, 1, 1, .light_streak = 99};
  unsigned data[ROWS][COLUMNS] = {{0}};
  for (int block = 0; block < BLOCKS; block++) data[0][block] = 100 * block;
  int sound = mode == SOUND || mode == PIPES_ONLY;
  CHECK(run(&program, (pt_tensor[]){matrix(data[0])}, mode, variant) == (sound ? 0 : PT_DEADLOCK));
  for (int block = 0; sound && block < BLOCKS; block++)
    CHECK(data[TURNS][block] == (unsigned)(TURNS + (mode == SOUND ? (block + TURNS) % BLOCKS * 100 : block)));
}

static void *check_all(void *first_seed) {
  for (int n = 0; n < 3; n++) {
    check_random_program((pt_int)(size_t)first_seed + n);
    for (int mode = SOUND; mode <= ONE_POP_TOO_MANY; mode++) check_meeting(mode, n);
  }
  return NULL;
}

int main(void) {
  pthread_t other;
  check_all((void *)1);
  pthread_create(&other, NULL, check_all, (void *)10);
  check_all((void *)20);
  pthread_join(other, NULL);
  puts("ok");
}
