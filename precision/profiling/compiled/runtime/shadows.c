/* The shadows of memory, and how they follow copies that a program's own code does not make. */
#include "descriptors.h"

int precision_sum_lock;
char *precision_planes[2][WRITER];
uintptr_t precision_address_mask;
__thread Planes precision_passed[PASSED_SLOTS];

enum { MOST_BITS = 41, LEAST_BITS = 28 };
static int has_even_shadows; /* Whether it is safe to assume that no array's shadows wrap round. */

/* A shadow's place is the low bits of its address, as many as the system allows. Only the pages
 * that are touched take memory. Addresses that share a place lose their shadows, and no more. */
static void reserve_shadows(void) {
    for (int bits = MOST_BITS; bits >= LEAST_BITS; bits--) {
        size_t margin = (size_t)1 << (bits - 4), span = ((size_t)1 << bits) + 2 * margin;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        char *memory = mmap(NULL, 3 * WRITER * span, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (memory == MAP_FAILED)
            continue;
        madvise(memory, 3 * WRITER * span, MADV_HUGEPAGE);
        for (int is_single = 0; is_single < 2; is_single++)
            for (int plane = 0; plane < WRITER; memory += span << is_single, plane++) /* In other cache sets. */
                precision_planes[is_single][plane] = memory + (margin << is_single) + 0x11340 * (plane + 1);
        precision_address_mask = ((uintptr_t)1 << bits) - 1, has_even_shadows = bits == MOST_BITS;
        return;
    }
    fail("get address space for the shadows. Raise ulimit -v, or use --mode op");
}

static void copy_shadows(char *target, const char *source, size_t bytes, int is_single) {
    size_t step = is_single ? 4 : 8, count = bytes / step;
    for (size_t done = 0; done < count; done++) {
        size_t offset = step * (target < source ? done : count - 1 - done);
        for (int plane = VALUE; plane < WRITER; plane++) {
            int64_t *to = (int64_t *)home_of(target + offset, is_single, plane);
            int64_t bits = source ? *(int64_t *)home_of(source + offset, is_single, plane) : 0;
            if (*to != bits) /* Copies of other data touch no page. */
                *to = bits;
        }
    }
}

/* As memmove does. Without a source, as memset does. */
void precision_copy(char *target, const char *source, size_t bytes) {
    for (int is_single = 0; is_single < 2; is_single++)
        copy_shadows(target, source, bytes, is_single);
}

void precision_assigned(const Descriptor *target, const Descriptor *source);

/* A derived type's allocatable components are descriptors within it, known by their version. */
static void copy_element(char *to, const char *from, const Descriptor *array) {
    size_t bytes = array->element_bytes, least = offsetof(Descriptor, axes);
    precision_copy(to, from, bytes);
    for (size_t at = 0; array->code == DERIVED && at + least <= bytes; at += sizeof(void *)) {
        const Descriptor *target = (Descriptor *)(to + at), *source = (Descriptor *)(from + at);
        if (target->version == array->version && source->version == array->version &&
            target->attribute == ALLOCATABLE && target->base != source->base)
            precision_assigned(target, source);
    }
}

void precision_assigned(const Descriptor *target, const Descriptor *source) {
    if (target && target->base && source->base && target->element_bytes == source->element_bytes)
        for (ptrdiff_t n = size_of(target); n--;)
            copy_element(element(target, n), element(source, n), target);
}

/* How flang's state of an array constructor begins. */
typedef struct {
    const Descriptor *array;
    ptrdiff_t filled;
} Constructor;

void precision_appended(const Constructor *constructor, const Descriptor *source) {
    size_t bytes = source->element_bytes;
    char *end = constructor->array->base + constructor->filled * bytes;
    if (constructor->array->element_bytes == bytes)
        for (ptrdiff_t n = size_of(source); n--;)
            copy_element(end -= bytes, element(source, n), source);
}

/* To follow an intrinsic that rearranges an array, it is first applied to the elements' numbers. */
typedef struct {
    Descriptor result, numbers;
} Rehearsal;

static size_t header_bytes(const Descriptor *array) {
    size_t addendum = array->extra & 1 ? sizeof(void *) : 0; /* A derived type's description. */
    return offsetof(Descriptor, axes) + array->rank * sizeof *array->axes + addendum;
}

static int has_floats(const Descriptor *array) {
    int type = array->code;
    return type == REAL4 || type == REAL8 || type == COMPLEX4 || type == COMPLEX8;
}

Rehearsal *precision_rehearsal(const Descriptor *result, const Descriptor *source) {
    Rehearsal *rehearsal = zeros(1, sizeof *rehearsal);
    memcpy(&rehearsal->result, result, header_bytes(result));
    memcpy(&rehearsal->numbers, source, header_bytes(source));
    rehearsal->result.base = NULL;
    if (!has_floats(source))
        return rehearsal;
    allocate(&rehearsal->numbers);
    for (ptrdiff_t n = size_of(source); n--;)
        *(uint32_t *)element(&rehearsal->numbers, n) = n;
    return rehearsal;
}

Descriptor *precision_numbers(Rehearsal *rehearsal) { return &rehearsal->numbers; }

/* An element from elsewhere gets another's shadow, which is not used, as its value differs. */
void precision_rearranged(Rehearsal *rehearsal, const Descriptor *result, const Descriptor *source) {
    for (ptrdiff_t n = has_floats(source) * size_of(result), count = size_of(source); n--;) {
        ptrdiff_t origin = *(uint32_t *)element(&rehearsal->result, n);
        char *from = origin < count ? element(source, origin) : NULL;
        precision_copy(element(result, n), from, result->element_bytes);
    }
    free(has_floats(source) ? rehearsal->numbers.base : NULL);
    free(rehearsal->result.base), free(rehearsal);
}
