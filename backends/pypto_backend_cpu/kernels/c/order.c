/* `argmax`, `argmin` and `argsort`. Keys become unsigned ranks, in which 0.0 equals -0.0. */
#include "pt_tiles.h"

#define NAN_RANK (~(pt_uint)0)

static float float_at(const char *keys, pt_int n) { return pt_decode(pt_read(keys + 4 * n, 4), PT_FP32); }

PT_INLINE pt_uint rank_of(double x) {
  pt_uint bits;
  x += 0.0;
  __builtin_memcpy(&bits, &x, sizeof bits);
  return bits ^ ((pt_uint)((pt_int)bits >> 63) | (pt_uint)1 << 63);
}

/* The first NaN, or else the first extreme, of a dense run of floats. */
static int find_extreme(const char *keys, pt_int count, int wants_least) {
  pt_vi sign = pt_splat_i(wants_least ? ~0x7FFFFFFF : 0);
  pt_vf best = pt_splat_f(-__builtin_inff());
  for (pt_int n = 0; n < count; n += PT_LANES) {
    int lanes = pt_lanes_left(count - n);
    best = pt_select_f(PT_IOTA < lanes, pt_max_f(best, (pt_vf)(pt_load4_part(keys + 4 * n, lanes) ^ sign)), best);
  }
  PT_FOLD(best, pt_max_f)
  float wanted = wants_least ? -best[0] : best[0];
  pt_int n = 0;
  for (; n + PT_LANES < count; n += PT_LANES) {
    pt_vf x = (pt_vf)pt_load4(keys + 4 * n);
    if (pt_any((x == wanted) | (x != x))) break;
  }
  while (float_at(keys, n) < wanted || float_at(keys, n) > wanted ||
         (wanted != wanted && float_at(keys, n) == float_at(keys, n)))
    n++;
  return (int)n;
}

static pt_uint merit(const char *keys, pt_keys kind, pt_int n, int wants_least) {
  pt_uint rank;
  if (kind == PT_FLOAT_KEYS) {
    float x = float_at(keys, n);
    if (x != x) return NAN_RANK;
    rank = rank_of(x);
  } else {
    rank = (pt_uint)pt_read(keys + 8 * n, 8) ^ (pt_uint)(kind == PT_SIGNED_KEYS) << 63;
  }
  return wants_least ? ~rank : rank;
}

void pt_arg_extreme(int *places, const char *keys, pt_keys kind, pt_int outer, pt_int length, pt_int inner,
                    pt_int count,
                    int wants_least) {
  for (pt_int run = 0; run < outer * inner; run++) {
    pt_int first = run / inner * length * inner + run % inner;
    if (kind == PT_FLOAT_KEYS && inner == 1 && count > 0) {
      places[run] = find_extreme(keys + 4 * first, count, wants_least);
      continue;
    }
    pt_uint best = 0;
    places[run] = 0;
    for (pt_int n = 0; n < count; n++) {
      pt_uint next = merit(keys, kind, first + n * inner, wants_least);
      if (next > best) best = next, places[run] = (int)n;
    }
  }
}

/* Integers are ordered as their nearest FP64, as the reference does. */
static pt_uint descending_rank(const char *keys, pt_keys kind, pt_int n) {
  double x = kind == PT_FLOAT_KEYS    ? float_at(keys, n)
             : kind == PT_SIGNED_KEYS ? (double)pt_read(keys + 8 * n, 8)
                                      : (double)(pt_uint)pt_read(keys + 8 * n, 8);
  return x != x ? NAN_RANK : ~rank_of(x);
}

/* Each element's place is the number of those that come before it. */
#define SHORT_ROW 64
static void sort_by_counting(int *places, const char *keys, int length) {
  int ranks[SHORT_ROW];
  for (int n = 0; n < length; n += PT_LANES) {
    pt_vf x = (pt_vf)pt_load4_part(keys + 4 * n, pt_lanes_left(length - n)) + 0.0f;
    pt_vi rank = (pt_vi)x ^ (((pt_vi)x >> 31) & 0x7FFFFFFF);
    pt_store4((char *)(ranks + n), pt_select_i(x != x, pt_splat_i(~0x7FFFFFFF), rank));
  }
  for (int n = 0; n < length; n += PT_LANES) {
    pt_vi own = pt_load4((char *)(ranks + n)), before = {0}, lane = PT_IOTA + n;
    for (int other = 0; other < length; other++)
      before -= (own < ranks[other]) | ((own == ranks[other]) & (lane > other));
    for (int at = 0; at < pt_lanes_left(length - n); at++) places[before[at]] = n + at;
  }
}

static pt_int end_of_run(const pt_uint *ranks, pt_int start, pt_int length) {
  pt_int end = pt_int_min(start + 1, length);
  while (end < length && ranks[end - 1] <= ranks[end]) end++;
  return end;
}

/* Merges the runs that are already in order, so that a merge of sorted lists takes few passes. */
static void sort_by_merging(int *result, const char *keys, pt_keys kind, pt_int length, char *work) {
  pt_uint *ranks = (pt_uint *)work, *merged_ranks = ranks + length;
  int *places = (int *)(merged_ranks + length), *merged_places = places + length;
  for (pt_int n = 0; n < length; n++) ranks[n] = descending_rank(keys, kind, n), places[n] = (int)n;
  while (end_of_run(ranks, 0, length) < length) {
    for (pt_int to = 0; to < length;) {
      pt_int left = to, middle = end_of_run(ranks, to, length), right = middle, end = end_of_run(ranks, middle, length);
      for (; left < middle && right < end; to++) {
        int takes_right = ranks[right] < ranks[left];
        pt_int from = takes_right ? right : left;
        merged_ranks[to] = ranks[from], merged_places[to] = places[from];
        right += takes_right, left += !takes_right;
      }
      for (pt_int from = left < middle ? left : right; to < end; to++, from++)
        merged_ranks[to] = ranks[from], merged_places[to] = places[from];
    }
    pt_uint *old_ranks = ranks;
    int *old_places = places;
    ranks = merged_ranks, places = merged_places, merged_ranks = old_ranks, merged_places = old_places;
  }
  __builtin_memcpy(result, places, (__SIZE_TYPE__)length * sizeof *places);
}

void pt_argsort(int *places, const char *keys, pt_keys kind, pt_int rows, pt_int length, char *work) {
  for (pt_int row = 0; row < rows; row++, places += length, keys += length * (kind == PT_FLOAT_KEYS ? 4 : 8)) {
    if (kind == PT_FLOAT_KEYS && length <= SHORT_ROW) sort_by_counting(places, keys, (int)length);
    else sort_by_merging(places, keys, kind, length, work);
  }
}
