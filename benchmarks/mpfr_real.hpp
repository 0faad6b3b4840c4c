// The examples' `real`, with each operation done by MPFR in f16's precision and range, as RAPTOR's
// op-mode does it. The operands live in reused scratch, so no operation allocates.
#include <mpfr.h>
#include <stdlib.h>

static mpfr_t first, second;
static const bool is_ready = [] {
    mpfr_set_emin(-23), mpfr_set_emax(16), mpfr_inits2(11, first, second, nullptr);
    return true;
}();

struct Rounded {
    double value;
    Rounded() = default;
    Rounded(double value) : value(value) {}
    explicit operator double() const { return value; }
};

#define OPERATOR(sign, function)                                                       \
    inline Rounded operator sign(Rounded a, Rounded b) {                               \
        mpfr_set_d(first, a.value, MPFR_RNDN), mpfr_set_d(second, b.value, MPFR_RNDN); \
        mpfr_subnormalize(first, function(first, first, second, MPFR_RNDN), MPFR_RNDN); \
        return mpfr_get_d(first, MPFR_RNDN);                                           \
    }
OPERATOR(+, mpfr_add)
OPERATOR(-, mpfr_sub)
OPERATOR(*, mpfr_mul)
OPERATOR(/, mpfr_div)

#define REAL Rounded
#define restrict __restrict
#define calloc(count, size) ((Rounded *)calloc(count, size))
