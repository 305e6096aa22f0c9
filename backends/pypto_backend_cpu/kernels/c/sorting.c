/* Stable sorts from greatest to least. Keys become ranks, in which 0.0 equals -0.0 and NaN is the least. */
#include "pt_tiles.h"

#define SHORT_ROW 64
#define FEW_RUNS 8
#define LEAST_RANK (~0x7FFFFFFF)

/* Room for `count` items and one more vector, out of the work area. */
static void *take(char **work, pt_int count, pt_int size) {
  char *start = *work;
  *work += (count + PT_LANES + 1) / 2 * 2 * size;
  return start;
}

static pt_vi vector_at(const int *numbers) { return pt_load4((const char *)numbers); }

PT_INLINE pt_vi ranks_of(pt_vf keys) {
  pt_vi bits = (pt_vi)(keys + 0.0f);
  return pt_select_i(keys != keys, pt_splat_i(LEAST_RANK), bits ^ ((bits >> 31) & 0x7FFFFFFF));
}

/* Each element's place is the number of those that come before it. */
static void sort_by_counting(int *places, const int *ranks, int length) {
  for (int n = 0; n < length; n += PT_LANES) {
    const int lanes = pt_lanes_left(length - n);
    pt_vi own = pt_load4_part((const char *)(ranks + n), lanes), before = {0}, lane = PT_IOTA + n;
    int other = 0;
    for (; other < n; other++) before += 1 + (own > ranks[other]);
    for (; other < n + lanes; other++) before -= (own < ranks[other]) | ((own == ranks[other]) & (lane > other));
    for (; other < length; other++) before -= own < ranks[other];
    for (int at = 0; at < lanes; at++) places[before[at]] = n + at;
  }
}

static pt_int end_of_run(const pt_int *ranks, pt_int start, pt_int length) {
  pt_int end = pt_int_min(start + 1, length);
  while (end < length && ranks[end - 1] >= ranks[end]) end++;
  return end;
}

/* Merges the runs that are already in order, so that a merge of sorted lists takes few passes. */
static void sort_by_merging(int *result, pt_int *ranks, pt_int length, char *work) {
  pt_int *merged_ranks = take(&work, length, 8);
  int *places = result, *merged_places = take(&work, length, 4);
  for (pt_int n = 0; n < length; n++) places[n] = (int)n;
  while (end_of_run(ranks, 0, length) < length) {
    for (pt_int to = 0; to < length;) {
      pt_int left = to, middle = end_of_run(ranks, to, length), right = middle, end = end_of_run(ranks, middle, length);
      for (; left < middle && right < end; to++) {
        int takes_right = ranks[right] > ranks[left];
        pt_int from = takes_right ? right : left;
        merged_ranks[to] = ranks[from], merged_places[to] = places[from];
        right += takes_right, left += !takes_right;
      }
      for (pt_int from = left < middle ? left : right; to < end; to++, from++)
        merged_ranks[to] = ranks[from], merged_places[to] = places[from];
    }
    pt_int *old_ranks = ranks;
    int *old_places = places;
    ranks = merged_ranks, places = merged_places, merged_ranks = old_ranks, merged_places = old_places;
  }
  if (places != result) __builtin_memcpy(result, places, (__SIZE_TYPE__)length * sizeof *places);
}

/* One pass for each byte of the ranks, from the lowest. An item holds its rank above its place. */
static void sort_by_bytes(int *places, const int *ranks, pt_int length, char *work) {
  pt_uint *items = take(&work, length, 8), *moved = take(&work, length, 8);
  unsigned starts[4][256] = {{0}};
  for (pt_int n = 0; n < length; n++) {
    unsigned rising = (unsigned)ranks[n] ^ 0x7FFFFFFF;
    items[n] = (pt_uint)rising << 32 | (pt_uint)n;
    for (int byte = 0; byte < 4; byte++) starts[byte][rising >> 8 * byte & 255]++;
  }
  for (int byte = 0; byte < 4; byte++) {
    for (unsigned digit = 0, total = 0; digit < 256; digit++) {
      unsigned count = starts[byte][digit];
      starts[byte][digit] = total, total += count;
    }
    for (pt_int n = 0; n < length; n++) moved[starts[byte][items[n] >> (32 + 8 * byte) & 255]++] = items[n];
    pt_uint *old = items;
    items = moved, moved = old;
  }
  for (pt_int n = 0; n < length; n++) places[n] = (int)items[n];
}

static int has_few_runs(const int *ranks, pt_int length) {
  int runs = 1;
  for (pt_int n = 1; n < length && runs <= FEW_RUNS; n++) runs += ranks[n - 1] < ranks[n];
  return runs <= FEW_RUNS;
}

static void sort_all(int *places, const int *ranks, pt_int length, char *work) {
  if (length <= 2 * SHORT_ROW) {
    sort_by_counting(places, ranks, (int)length);
  } else if (has_few_runs(ranks, length)) {
    pt_int *wide = take(&work, length, 8);
    for (pt_int n = 0; n < length; n++) wide[n] = ranks[n];
    sort_by_merging(places, wide, length, work);
  } else {
    sort_by_bytes(places, ranks, length, work);
  }
}

/* A rank that at least `wanted` elements reach, and seldom many more. The elements are dealt out to `groups`, which is
   whole vectors, and it is one that so many of the groups' best reach. */
static int threshold_for(const int *ranks, pt_int length, pt_int wanted, pt_int groups, int *best) {
  for (pt_int group = 0; group < groups; group += PT_LANES) {
    pt_vi most = vector_at(ranks + group);
    for (pt_int n = groups + group; n + PT_LANES <= length; n += groups) most = pt_max_i(most, vector_at(ranks + n));
    pt_store4((char *)(best + group), most);
  }
  pt_int low = LEAST_RANK, high = 0x7FFFFFFF;
  while (low < high) {
    const int middle = (int)((low + high + 1) >> 1);
    pt_vi short_of_it = {0};
    for (pt_int group = 0; group < groups; group += PT_LANES) short_of_it -= vector_at(best + group) < middle;
    PT_FOLD(short_of_it, pt_add_i)
    pt_int reached = groups - short_of_it[0];
    if (reached == wanted) return middle;
    if (reached > wanted) low = middle;
    else high = (pt_int)middle - 1;
  }
  return (int)low;
}

/* Only the first `wanted` places are sure to be written. A vector may be read from the last rank on. */
static void sort_first(int *places, const int *ranks, pt_int length, pt_int wanted, char *work) {
  const pt_int groups = (2 * wanted + PT_LANES - 1) / PT_LANES * PT_LANES;
  if (length <= SHORT_ROW || 2 * groups > length || wanted <= 0) {
    sort_all(places, ranks, length, work);
    return;
  }
  int *chosen = take(&work, length, 4), *chosen_ranks = take(&work, length, 4);
  const int threshold = threshold_for(ranks, length, wanted, groups, chosen);
  pt_int count = 0;
  for (pt_int first = 0; first < length; first += PT_LANES) {
    if (!pt_any(vector_at(ranks + first) >= threshold)) continue;
    for (pt_int n = first; n < pt_int_min(first + PT_LANES, length); n++)
      chosen[count] = (int)n, chosen_ranks[count] = ranks[n], count += ranks[n] >= threshold;
  }
  sort_all(places, chosen_ranks, count, work);
  for (pt_int n = 0; n < wanted; n++) places[n] = chosen[places[n]];
}

/* Integers are ordered as their nearest FP64, as the reference does. */
static pt_int rank_of_integer(const char *key, pt_keys kind) {
  double x = kind == PT_SIGNED_KEYS ? (double)pt_read(key, 8) : (double)(pt_uint)pt_read(key, 8);
  pt_int bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  return bits ^ (pt_int)((pt_uint)(bits >> 63) >> 1);
}

void pt_argsort(int *places, const char *keys, pt_keys kind, pt_int rows, pt_int length, char *work) {
  void *ranks = take(&work, length, 8);
  for (pt_int row = 0; row < rows; row++, places += length, keys += length * (kind == PT_FLOAT_KEYS ? 4 : 8)) {
    if (kind == PT_FLOAT_KEYS) {
      for (pt_int n = 0; n < length; n += PT_LANES)
        pt_store4((char *)ranks + 4 * n, ranks_of((pt_vf)pt_load4_part(keys + 4 * n, pt_lanes_left(length - n))));
      sort_all(places, ranks, length, work);
    } else {
      for (pt_int n = 0; n < length; n++) ((pt_int *)ranks)[n] = rank_of_integer(keys + 8 * n, kind);
      sort_by_merging(places, ranks, length, work);
    }
  }
}

#define EVEN_PLACE(lane, x) (2 * (lane))

PT_INLINE pt_vi first_words(const char *records, pt_int count) {
  if (count < PT_LANES) return pt_gather(records, 8, 4, (int)count);
  pt_vi low = pt_load4(records), high = pt_load4(records + sizeof low);
  return PT_SHUFFLE(low, high, EVEN_PLACE, );
}

void pt_sort_records(char *result, const char *records, int key_size, pt_int runs, pt_int length, pt_int wanted,
                     char *work) {
  int *ranks = take(&work, length, 4), *places = take(&work, length, 4);
  for (pt_int run = 0; run < runs; run++, result += 8 * length, records += 8 * length) {
    for (pt_int n = 0; n < length; n += PT_LANES) {
      pt_vi words = first_words(records + 8 * n, length - n);
      pt_store4((char *)(ranks + n), ranks_of(key_size == 4 ? (pt_vf)words : pt_from_fp16(pt_low_halves(words))));
    }
    sort_first(places, ranks, length, wanted, work);
    for (pt_int n = 0; n < wanted; n++) __builtin_memcpy(result + 8 * n, records + 8 * places[n], 8);
  }
}
