/* What one block has made of a tensor that this run never writes, such as a packed operand, kept for the others.

   Memory is handed out from one of two halves. When that is full, the other is emptied, if nobody is using it.
   Nothing here waits: whoever finds the lock taken, or no room, does without. */
#include <stdlib.h>

#include "strands.h"

enum { HALF_BYTES = 20 << 20, ENTRIES = 2048, LINE = 64 };
enum { ASKED_FOR, BEING_MADE, READY };

typedef struct {
  pt_memo_key key;
  pt_int run, missed_before, generation;
  atomic_int state;
  char *data;
} entry;

struct pt_memos {
  atomic_flag is_locked;
  atomic_int users[2];
  pt_int generation, used; /* the half in use is generation % 2 */
  pt_int run, missed;      /* the bytes that were asked for and not there, which measure time as a cache sees it */
  char *memory;
  entry entries[ENTRIES];
};

void pt_memos_begin(pt_run *run) {
  if (!run->memos && !(run->memos = calloc(1, sizeof *run->memos))) return;
  run->memos->run++;
  run->memos->used = 0;
}

void pt_memos_free(pt_run *run) {
  if (run->memos) free(run->memos->memory);
  free(run->memos);
}

static int is_constant(const pt_run *run, const pt_memo_key *key) {
  for (int n = 0; n < run->constant_count; n++)
    if (run->constants[n].start <= key->source.start && key->source.end <= run->constants[n].end) return 1;
  return 0;
}

static entry *entry_for(pt_memos *memos, const pt_memo_key *key) {
  unsigned long long hash = (unsigned long long)key->source.start * 0x9E3779B97F4A7C15ull;
  return &memos->entries[(hash >> 32) % ENTRIES];
}

/* Null if there is no room. */
static char *take(pt_memos *memos, pt_int bytes) {
  if (!memos->memory && !(memos->memory = aligned_alloc(LINE, 2 * HALF_BYTES))) return NULL;
  if (memos->used + bytes > HALF_BYTES) {
    if (memos->users[(memos->generation + 1) % 2]) return NULL;
    memos->generation++, memos->used = 0;
  }
  char *data = memos->memory + memos->generation % 2 * HALF_BYTES + memos->used;
  memos->used += (bytes + LINE - 1) / LINE * LINE;
  return data;
}

static pt_memo lent(pt_memos *memos, entry *found, int is_new) {
  const int half = (int)(found->generation % 2);
  memos->users[half]++;
  return (pt_memo){found->data, is_new, half, found};
}

/* A memo is made when it is asked for again, and so soon that it would still have been there. */
static pt_memo find_or_start(pt_memos *memos, const pt_memo_key *key, pt_int bytes) {
  entry *found = entry_for(memos, key);
  const int state = found->state, is_same = found->run == memos->run && !memcmp(&found->key, key, sizeof *key);
  if (state == BEING_MADE) return (pt_memo){0};
  if (is_same && state == READY && found->generation + 1 >= memos->generation) return lent(memos, found, 0);
  const int is_worth_it = is_same && memos->missed - found->missed_before < HALF_BYTES;
  found->key = *key, found->run = memos->run, found->missed_before = memos->missed += bytes;
  found->data = is_worth_it ? take(memos, bytes) : NULL;
  found->generation = memos->generation;
  found->state = found->data ? BEING_MADE : ASKED_FOR;
  return found->data ? lent(memos, found, 1) : (pt_memo){0};
}

pt_memo pt_open_memo(pt_strand *strand, const pt_memo_key *key, pt_int bytes) {
  const pt_run *run = ((pt_core *)strand)->run;
  pt_memos *memos = run->memos;
  if (!memos || bytes > HALF_BYTES || !is_constant(run, key) || atomic_flag_test_and_set(&memos->is_locked))
    return (pt_memo){0};
  const pt_memo memo = find_or_start(memos, key, bytes);
  atomic_flag_clear(&memos->is_locked);
  return memo;
}

void pt_close_memo(pt_strand *strand, const pt_memo *memo) {
  if (memo->is_new) ((entry *)memo->entry)->state = READY;
  ((pt_core *)strand)->run->memos->users[memo->half]--;
}
