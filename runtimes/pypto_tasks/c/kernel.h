/* What a generated kernel sees of the world. It needs no system header. */
#ifndef PT_KERNEL_H
#define PT_KERNEL_H

typedef __INT64_TYPE__ pt_int;

#define PT_MAX_RANK 5

/* A strided view. Strides are in bytes; extents are the run-time ones, and may be 0. */
typedef struct {
  char *data;
  pt_int shape[PT_MAX_RANK], stride[PT_MAX_RANK];
  int rank, itemsize;
  void *buffer; /* the runtime's; a view keeps its parent's */
} pt_tensor;

/* Every float dtype travels as FP32, and every other as a sign- or zero-extended integer. */
typedef union {
  pt_int i;
  float f;
} pt_scalar;

/* The elements lo <= index < hi of a view. */
typedef struct {
  pt_int lo[PT_MAX_RANK], hi[PT_MAX_RANK];
} pt_box;

/* What went wrong at a site, and the numbers that go with it. Only PT_CLIPPED lets the run go on. */
enum {
  PT_CLIPPED = 1,      /* the operand's shape */
  PT_OUTSIDE,          /* the operand's shape, then the position; for take and scatter, the size and the index */
  PT_DIVISION_BY_ZERO, /* none */
  PT_ZERO_STEP,        /* none */
  PT_NOT_A_VIEW,       /* the old shape, then the new one */
  PT_REQUIRE_FAILED,   /* none */
  PT_NO_WINDOW,        /* none */
  PT_NO_PEER,          /* the peer, and how many ranks there are */
  PT_FIRST_RUNTIME_FAULT
};

/* The windows of one domain, as one of its ranks sees them. A list of domains ends with one of size 0. */
typedef struct {
  char *own;
  pt_int size, rank, ranks;
  char *const *copies; /* by rank; null where only the link reaches one */
} pt_domain;

static inline int pt_lies_in(const pt_domain *domain, const char *address) {
  return (__SIZE_TYPE__)address - (__SIZE_TYPE__)domain->own < (__SIZE_TYPE__)domain->size;
}

enum { PT_EQUAL, PT_AT_LEAST, PT_AT_LEAST_UNSIGNED };

/* One wait for a signal. `place` holds the cell's indices, for messages. */
typedef struct {
  int site, comparison, expected;
  const int *cell;
  pt_int place[PT_MAX_RANK];
} pt_wait;

enum { PT_GET, PT_PUT, PT_PUT_ADDING, PT_NOTIFY, PT_NOTIFY_ADDING };

/* An access to a copy that this process cannot address: to the elements that `own` has in the rank's own copy. */
typedef struct {
  int site, kind;
  pt_int peer;
  pt_tensor own, data;
} pt_transfer;

/* The addresses start <= address < end. */
typedef struct {
  pt_int start, end;
} pt_span;

/* Names something that a kernel makes of some bytes of a tensor, and of nothing else. */
typedef struct {
  pt_span source;
  pt_int recipe[6];
} pt_memo_key;

/* Memory that the blocks of a run share. If it `is_new`, fill it before you close it. */
typedef struct {
  char *data; /* null if there is none to be had; then do not close it */
  int is_new, half;
  void *entry;
} pt_memo;

/* Work that may be cut into as many as `most_parts`, which any threads do in any order. */
typedef struct pt_divisible {
  void (*do_part)(const struct pt_divisible *, pt_int part, pt_int parts, char *scratch);
  pt_int most_parts, scratch_bytes;
  char *own_scratch; /* for the parts that the asking thread does */
} pt_divisible;

/* One block of a task, or one member of a block. A site numbers an op of the program. */
typedef struct pt_strand pt_strand;

/* The calls that return int give 0, or non-zero when the run has failed and the kernel must return at once. */
typedef struct {
  void (*fault)(pt_strand *, int site, int what, const pt_int *numbers, int count);
  void (*show)(pt_strand *, int site, const void *dense_value, const pt_int *extent);
  int (*barrier)(pt_strand *, int site, unsigned member_mask);
  int (*push)(pt_strand *, int site, int pipe, int depth, const void *dense_tile, pt_int bytes);
  int (*pop)(pt_strand *, int site, int pipe, void *dense_tile, pt_int bytes);
  int (*release)(pt_strand *, int site, int pipe);
  void (*lock)(pt_strand *); /* around an atomic add */
  void (*unlock)(pt_strand *);
  void (*notify)(pt_strand *, int *cell, int value, int adds); /* it releases */
  int (*wait)(pt_strand *, const pt_wait *);                   /* it acquires */
  int (*transfer)(pt_strand *, const pt_transfer *);
  pt_memo (*open_memo)(pt_strand *, const pt_memo_key *, pt_int bytes);
  void (*close_memo)(pt_strand *, const pt_memo *);
  void (*divide)(pt_strand *, const pt_divisible *); /* does all of it, with the help of threads that are idle */
} pt_services;

struct pt_strand {
  pt_int block, blocks, member;
  char *scratch; /* the kernel's scratch_bytes, aligned to 64, with any contents */
  const pt_services *services;
  const volatile int *stop; /* non-zero once the run has failed or is interrupted: poll it in long loops */
  const pt_domain *domains; /* null on a single chip */
  int first_site;           /* a kernel counts its sites from here, so that its code serves any program */
};

/* Tensors and scalars each keep the order that they have among the kernel's parameters. */
typedef struct {
  void (*run)(const pt_tensor *, const pt_scalar *, pt_strand *);
  /* Writes, per tensor, a box within the view that holds all that any block can touch. Null means whole views. */
  void (*footprint)(const pt_tensor *, const pt_scalar *, pt_int blocks, pt_box *);
  pt_int scratch_bytes;
  int members;
  int waits; /* it uses a barrier or a pipe, or waits for a signal */
  enum { PT_NO_SIGNALS, PT_ONLY_NOTIFIES, PT_AWAITS } signals;
  int (*is_idle)(const pt_tensor *, const pt_scalar *); /* whether an earlier task does all of this one's work; or null */
} pt_kernel;

#endif
