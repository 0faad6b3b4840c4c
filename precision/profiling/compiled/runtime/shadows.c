/* The shadows of memory, and how they follow copies that a program's own code does not make. */
#include "descriptors.h"

int precision_sum_lock;
Planes **precision_chunks[2];
__thread Planes precision_passed[PASSED_SLOTS];

/* Only the pages that are touched take memory. */
static void *reserved(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED)
        fail("get memory for the shadows. Use --mode op, or a smaller problem");
    return memory;
}

static void reserve_shadows(void) {
    for (int is_single = 0; is_single < 2; is_single++)
        precision_chunks[is_single] = reserved(sizeof(Planes *) << (ADDRESS_BITS - CHUNK_BITS));
}

Planes *precision_new_chunk(uintptr_t address, int is_single) {
    Planes **home = precision_chunks[is_single] + (address >> CHUNK_BITS);
    pthread_mutex_lock(&books);
    if (!*home)
        *home = reserved(sizeof(Planes) << (CHUNK_BITS - (is_single ? 2 : 3)));
    pthread_mutex_unlock(&books);
    return *home;
}

static int has_chunk(const char *address, int is_single) {
    return address && precision_chunks[is_single][(uintptr_t)address >> CHUNK_BITS];
}

/* As memmove does. Without a source, as memset does. */
void precision_copy(char *target, const char *source, size_t bytes) {
    static const Planes none;
    for (int is_single = 0; is_single < 2; is_single++) {
        size_t step = is_single ? 4 : 8, count = bytes / step;
        for (size_t done = 0; done < count; done++) {
            size_t offset = step * (target < source ? done : count - 1 - done);
            int is_known = source && has_chunk(source + offset, is_single);
            if (!is_known && !has_chunk(target + offset, is_single))
                continue;
            const Planes *from = is_known ? cell_at(source + offset, is_single) : &none;
            Planes *to = cell_at(target + offset, is_single);
            if (memcmp(to, from, sizeof *to)) /* Copies of other data touch no page. */
                *to = *from;
        }
    }
}

void precision_assigned(const Descriptor *target, const Descriptor *source) {
    if (target->base && source->base && target->element_bytes == source->element_bytes)
        for (ptrdiff_t n = size_of(target); n--;)
            precision_copy(element(target, n), element(source, n), target->element_bytes);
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
