/* `argmax` and `argmin`. Keys become unsigned ranks, in which 0.0 equals -0.0. */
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
