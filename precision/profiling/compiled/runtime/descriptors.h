/* flang's array descriptors, which begin as Fortran 2018's CFI_cdesc_t does. */
#include <stddef.h>

enum { MOST_RANK = 15, REAL4 = 27, REAL8 = 28, COMPLEX4 = 34, COMPLEX8 = 35, DERIVED = 42 };
enum { ALLOCATABLE = 2 };

typedef struct {
    char *base;
    size_t element_bytes;
    int version;
    unsigned char rank;
    signed char code; /* Of its type. */
    unsigned char attribute, extra;
    struct {
        ptrdiff_t lower, extent, stride;
    } axes[MOST_RANK];
} Descriptor;

static inline __attribute__((always_inline)) ptrdiff_t size_of(const Descriptor *array) {
    ptrdiff_t size = 1;
    for (int axis = 0; axis < array->rank; axis++)
        size *= array->axes[axis].extent;
    return size;
}

/* By its place in Fortran's order. A scalar is at every place. */
static inline __attribute__((always_inline)) void *element(const Descriptor *array, ptrdiff_t n) {
    char *address = array->base;
    for (int axis = 0; axis + 1 < array->rank; axis++) {
        address += n % array->axes[axis].extent * array->axes[axis].stride;
        n /= array->axes[axis].extent;
    }
    return array->rank ? address + n * array->axes[array->rank - 1].stride : address;
}

/* Give an array whose extents are set new, contiguous memory. */
static inline __attribute__((always_inline)) void allocate(Descriptor *array) {
    ptrdiff_t stride = array->element_bytes;
    for (int axis = 0; axis < array->rank; stride *= array->axes[axis++].extent)
        array->axes[axis].lower = 1, array->axes[axis].stride = stride;
    array->base = __builtin_malloc(stride + 1);
}
