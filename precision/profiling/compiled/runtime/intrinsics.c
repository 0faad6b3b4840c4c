/* Our own forms of library functions that compute. They are inlined before a program is marked, so
 * their operations count on the calling line. Each is named for the function that it replaces. */
#include "descriptors.h"

#define OWN(name) __attribute__((always_inline)) own_##name
#define AT(type, array, n) (*(type *)element(array, n))

_Noreturn void abort(void);

/* The first byte of a LOGICAL, on a little-endian processor. */
static inline __attribute__((always_inline)) int holds(const Descriptor *mask, ptrdiff_t n) {
    return !mask || AT(char, mask, n);
}

/* The n-th term of a reduction along an axis is at `first + n * stride` in Fortran's order. */
typedef struct {
    ptrdiff_t stride, count;
} Along;

static inline __attribute__((always_inline)) Along
reduced(Descriptor *result, const Descriptor *x, int dim) {
    Along along = {1, x->axes[dim - 1].extent};
    result->element_bytes = x->element_bytes, result->code = x->code, result->rank = x->rank - 1;
    for (int axis = 0; axis < result->rank; axis++) {
        result->axes[axis].extent = x->axes[axis + (axis >= dim - 1)].extent;
        along.stride *= axis < dim - 1 ? x->axes[axis].extent : 1;
    }
    allocate(result);
    return along;
}

#define FOLD(type, total, initial, step, x, mask, first, apart, count) \
    type total = initial;                                              \
    for (ptrdiff_t k = 0, n = first; k < (count); k++, n += apart)     \
        if (holds(mask, n)) {                                          \
            type term = AT(type, x, n);                                \
            step;                                                      \
        }

#define ALONG(type, initial, step, finish)                                             \
    {                                                                                  \
        Along along = reduced(result, x, dim);                                         \
        for (ptrdiff_t place = 0, size = size_of(result); place < size; place++) {     \
            ptrdiff_t rest = place % along.stride;                                       \
            ptrdiff_t first = rest + (place - rest) * along.count;                     \
            FOLD(type, total, initial, step, x, mask, first, along.stride, along.count); \
            AT(type, result, place) = finish;                                          \
        }                                                                              \
    }

#define PLACE const char *file, int line
#define REDUCTION(name, initial, step, finish)                                                   \
    void _FortranA##name(Descriptor *, const Descriptor *, int, PLACE, const Descriptor *);      \
    void OWN(_FortranA##name)(Descriptor *result, const Descriptor *x, int dim, PLACE,           \
                              const Descriptor *mask) {                                          \
        if (x->code == REAL8)                                                                    \
            ALONG(double, initial, step, finish)                                                 \
        else if (x->code == REAL4)                                                               \
            ALONG(float, initial, step, finish)                                                  \
        else if (x->code == COMPLEX8)                                                            \
            ALONG(double _Complex, initial, step, finish)                                        \
        else if (x->code == COMPLEX4)                                                            \
            ALONG(float _Complex, initial, step, finish)                                         \
        else                                                                                     \
            _FortranA##name(result, x, dim, file, line, mask);                                   \
    }

REDUCTION(SumDim, 0, total += term, total)
REDUCTION(ProductDim, 1, total *= term, total)

void OWN(_FortranANorm2Dim)(Descriptor *result, const Descriptor *x, int dim, PLACE) {
    const Descriptor *mask = NULL;
    if (x->code == REAL8)
        ALONG(double, 0, total += term * term, __builtin_sqrt(total))
    else if (x->code == REAL4)
        ALONG(float, 0, total += term * term, __builtin_sqrtf(total))
    else
        abort();
}

/* A vector on the left is a row, and on the right a column. */
#define MATMUL(name, type, is_transposed)                                                        \
    void OWN(name)(Descriptor *result, const Descriptor *a, const Descriptor *b, PLACE) {        \
        int is_matrix = a->rank == 2, inner = is_matrix && !is_transposed;                       \
        ptrdiff_t rows = is_matrix ? a->axes[!inner].extent : 1, depth = a->axes[inner].extent;  \
        ptrdiff_t columns = b->rank == 2 ? b->axes[1].extent : 1;                                \
        if (depth != b->axes[0].extent)                                                          \
            abort();                                                                             \
        result->rank = a->rank + b->rank - 2, result->element_bytes = sizeof(type);              \
        result->axes[0].extent = rows * columns;                                                 \
        if (result->rank == 2)                                                                   \
            result->axes[0].extent = rows, result->axes[1].extent = columns;                     \
        allocate(result);                                                                        \
        ptrdiff_t down = is_matrix ? a->axes[!inner].stride : 0, along = a->axes[inner].stride;  \
        ptrdiff_t across = b->rank == 2 ? b->axes[1].stride : 0;                                 \
        for (ptrdiff_t j = 0; j < columns; j++) {                                                \
            type *column = (type *)result->base + j * rows;                                      \
            __builtin_memset(column, 0, rows * sizeof(type));                                    \
            for (ptrdiff_t k = 0; k < depth; k++) {                                              \
                type factor = *(type *)(b->base + j * across + k * b->axes[0].stride);           \
                for (ptrdiff_t i = 0; i < rows; i++)                                             \
                    column[i] += *(type *)(a->base + i * down + k * along) * factor;             \
            }                                                                                    \
        }                                                                                        \
    }

#define POWER(name, type, integer)                         \
    type OWN(name)(type base, integer exponent) {          \
        integer left = exponent < 0 ? -exponent : exponent; \
        if (!left)                                         \
            return 1;                                      \
        for (; !(left & 1); left >>= 1)                    \
            base *= base;                                  \
        type power = base;                                 \
        while (left >>= 1) {                               \
            base *= base;                                  \
            if (left & 1)                                  \
                power *= base;                             \
        }                                                  \
        return exponent < 0 ? 1 / power : power;           \
    }

#define WHOLE const Descriptor *x, PLACE, int dim
/* The library finds the extreme. It is then read from its place, where it has its shadow. */
#define EXTREME(name, type)                                                \
    type name(WHOLE, const Descriptor *mask);                              \
    type OWN(name)(WHOLE, const Descriptor *mask) {                        \
        type found = name(x, file, line, dim, mask);                       \
        for (ptrdiff_t n = 0, size = size_of(x); n < size; n++)            \
            if (holds(mask, n) && !__builtin_memcmp(element(x, n), &found, sizeof found)) \
                return AT(volatile type, x, n);                            \
        return found;                                                      \
    }

#define ALL_OF(type, kind, f, letter, division, llvm)                                             \
    type OWN(_FortranASumReal##kind)(WHOLE, const Descriptor *mask) {                             \
        FOLD(type, total, 0, total += term, x, mask, 0, 1, size_of(x));                           \
        return total;                                                                             \
    }                                                                                             \
    void OWN(_FortranACppSumComplex##kind)(type _Complex *sum, WHOLE, const Descriptor *mask) {   \
        FOLD(type _Complex, total, 0, total += term, x, mask, 0, 1, size_of(x));                  \
        *sum = total;                                                                             \
    }                                                                                             \
    type OWN(_FortranAProductReal##kind)(WHOLE, const Descriptor *mask) {                         \
        FOLD(type, total, 1, total *= term, x, mask, 0, 1, size_of(x));                           \
        return total;                                                                             \
    }                                                                                             \
    void OWN(_FortranACppProductComplex##kind)(type _Complex *all, WHOLE, const Descriptor *mask) { \
        FOLD(type _Complex, total, 1, total *= term, x, mask, 0, 1, size_of(x));                  \
        *all = total;                                                                             \
    }                                                                                             \
    type OWN(_FortranANorm2_##kind)(WHOLE) {                                                      \
        FOLD(type, total, 0, total += term * term, x, NULL, 0, 1, size_of(x));                    \
        return __builtin_sqrt##f(total);                                                          \
    }                                                                                             \
    type _FortranADotProductReal##kind(const Descriptor *, const Descriptor *, PLACE);            \
    type OWN(_FortranADotProductReal##kind)(const Descriptor *x, const Descriptor *y, PLACE) {    \
        if (x->code != y->code)                                                                   \
            return _FortranADotProductReal##kind(x, y, file, line);                               \
        FOLD(type, total, 0, total += term * AT(type, y, n), x, NULL, 0, 1, size_of(x));          \
        return total;                                                                             \
    }                                                                                             \
    void _FortranACppDotProductComplex##kind(type _Complex *, const Descriptor *,                 \
                                             const Descriptor *, PLACE);                          \
    void OWN(_FortranACppDotProductComplex##kind)(type _Complex *sum, const Descriptor *x,        \
                                                  const Descriptor *y, PLACE) {                   \
        if (x->code != y->code)                                                                   \
            return _FortranACppDotProductComplex##kind(sum, x, y, file, line);                    \
        FOLD(type _Complex, total, 0, total += ~term * AT(type _Complex, y, n), x, NULL, 0, 1,    \
             size_of(x));                                                                         \
        *sum = total;                                                                             \
    }                                                                                             \
    EXTREME(_FortranAMaxvalReal##kind, type)                                                      \
    EXTREME(_FortranAMinvalReal##kind, type)                                                      \
    MATMUL(_FortranAMatmulReal##kind##Real##kind, type, 0)                                        \
    MATMUL(_FortranAMatmulTransposeReal##kind##Real##kind, type, 1)                               \
    MATMUL(_FortranAMatmulComplex##kind##Complex##kind, type _Complex, 0)                         \
    POWER(llvm_powi_##llvm##_i32, type, int)                                                      \
    POWER(_FortranA##letter##powi, type _Complex, int)                                            \
    type OWN(_FortranAModReal##kind)(type a, type p, PLACE) { return __builtin_fmod##f(a, p); }   \
    type OWN(_FortranAModuloReal##kind)(type a, type p, PLACE) {                                  \
        type rest = __builtin_fmod##f(a, p);                                                      \
        return rest != 0 && (rest < 0) != (p < 0) ? rest + p : rest;                              \
    }                                                                                             \
    /* Smith's division, 1962. */                                                                 \
    type _Complex OWN(division)(type a, type b, type c, type d) {                                 \
        if (__builtin_fabs##f(c) < __builtin_fabs##f(d)) {                                        \
            type ratio = c / d, size = c * ratio + d;                                             \
            return __builtin_complex((a * ratio + b) / size, (b * ratio - a) / size);             \
        }                                                                                         \
        type ratio = d / c, size = c + d * ratio;                                                 \
        return __builtin_complex((a + b * ratio) / size, (b - a * ratio) / size);                 \
    }                                                                                             \
    type OWN(cabs##f)(type _Complex z) { return __builtin_hypot##f(__real__ z, __imag__ z); }     \
    type OWN(carg##f)(type _Complex z) { return __builtin_atan2##f(__imag__ z, __real__ z); }     \
    type _Complex OWN(cexp##f)(type _Complex z) {                                                 \
        type size = __builtin_exp##f(__real__ z), angle = __imag__ z;                             \
        return __builtin_complex(size * __builtin_cos##f(angle), size * __builtin_sin##f(angle)); \
    }                                                                                             \
    type _Complex OWN(clog##f)(type _Complex z) {                                                 \
        return __builtin_complex(__builtin_log##f(own_cabs##f(z)), own_carg##f(z));               \
    }                                                                                             \
    type _Complex OWN(csqrt##f)(type _Complex z) {                                                \
        type x = __real__ z, y = __imag__ z;                                                      \
        type large = __builtin_sqrt##f((own_cabs##f(z) + __builtin_fabs##f(x)) / 2);              \
        type small = large == 0 ? y : y / (2 * large);                                            \
        return x >= 0 ? __builtin_complex(large, small)                                           \
                      : __builtin_complex(__builtin_fabs##f(small),                               \
                                          __builtin_copysign##f(large, y));                       \
    }                                                                                             \
    /* For OpenMP's atomic sums. A lock keeps the value and its shadow together. */               \
    type OWN(atomic_##llvm)(type *total, type term, int is_subtracted) {                          \
        while (__atomic_exchange_n(&precision_sum_lock, 1, __ATOMIC_ACQUIRE))                     \
            sched_yield();                                                                        \
        type before = *total;                                                                     \
        *total = is_subtracted ? before - term : before + term;                                   \
        __atomic_store_n(&precision_sum_lock, 0, __ATOMIC_RELEASE);                               \
        return before;                                                                            \
    }

extern int precision_sum_lock;
int sched_yield(void);

ALL_OF(double, 8, , z, __divdc3, f64)
ALL_OF(float, 4, f, c, __divsc3, f32)
