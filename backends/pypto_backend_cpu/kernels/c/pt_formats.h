/* How the float formats with a sign and a narrow exponent lay out their bits. */
#ifndef PT_FORMATS_H
#define PT_FORMATS_H

#include "pt_scalars.h"

typedef struct {
  int mantissa, bias;
  unsigned sign, largest, overflow, nan; /* codes: the sign bit, the largest number, what lies above it, and NaN */
  float limit;                           /* the largest number */
} pt_layout;

PT_INLINE pt_layout pt_layout_of(pt_format format) {
  switch (format) {
  case PT_FP16: return (pt_layout){10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00, 65504};
  case PT_FP8E4M3FN: return (pt_layout){3, 7, 0x80, 0x7E, 0x7F, 0x7F, 448};
  case PT_FP8E5M2: return (pt_layout){2, 15, 0x80, 0x7B, 0x7C, 0x7E, 57344};
  default: return (pt_layout){1, 1, 0x8, 0x7, 0x7, 0x8, 6}; /* FP4 saturates, and makes a zero of NaN */
  }
}

__attribute__((const)) float pt_integer_to_float(pt_int, int is_signed, pt_mode);

#endif
