/* erf on a vector of FP32 lanes, within 2 ULP. fit_coefficients.py makes the tables; the highest power is first. */

/* For |x| < 1: erf(x) = x + x * near(x^2). */
static const float erf_near[] = {
    7.88903417e-05f, -0.000802081777f, 0.00518953288f, -0.0268544443f, 0.112836003f, -0.37612626f,
    0.128379166f};

/* For 1 <= |x| <= 4: erf(|x|) = 1 - exp(far(|x| - 1)). Beyond 4, erf rounds to 1. */
static const float erf_far[] = {
    0.000185576559f, -0.00182617398f, 0.00989090838f, -0.0415006988f, -0.84311831f, -2.6389668f,
    -1.84960556f};

PT_INLINE pt_vf erf_polynomial(const float coefficients[7], pt_vf x) {
  pt_vf sum = pt_splat_f(coefficients[0]);
#pragma GCC unroll 6
  for (int n = 1; n < 7; n++) sum = pt_fma(sum, x, pt_splat_f(coefficients[n]));
  return sum;
}

PT_INLINE pt_vf erf_lanes(pt_vf x) {
  pt_vf size = pt_abs_f(x);
  pt_vf near = pt_fma(x, erf_polynomial(erf_near, x * x), x);
  pt_vf far = 1.0f - pt_exp_f(erf_polynomial(erf_far, pt_min_f(size, pt_splat_f(4)) - 1.0f));
  return pt_select_f(size >= 1.0f, pt_with_sign(far, x), near); /* NaN takes `near`, which keeps it */
}
