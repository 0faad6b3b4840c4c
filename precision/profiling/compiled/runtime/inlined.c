/* What is inlined into a program's own code. All that the `quick_` functions read is constant. */
#include "runtime.h"

#define INLINED __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define EXPONENT 0x7ff0000000000000
#define SIGN INT64_MIN

#pragma clang fp contract(off)

INLINED const Unit *quick_unit(const Frame *frame, int line, int kind) {
    return frame->lines[line].units[kind];
}

INLINED const Scope *quick_scope(const Frame *frame, int line) { return frame->lines[line].scope; }

INLINED Group *quick_group(const Frame *frame, int group) { return frame->groups + group; }

INLINED Frame *quick_outer(const Frame *frame) { return frame->outer; }

#define BITS(x) __builtin_bit_cast(int64_t, (double)(x))
#define DOUBLE(bits) __builtin_bit_cast(double, (int64_t)(bits))

/* The `quick_round_` functions are those of precision.simd.rounding, for a format that is not known
 * until the program runs. Adding a number whose last place is the format's has the processor round. */
static inline INLINED double by_adding(const Unit *unit, double x, double power) {
    double magic = DOUBLE(BITS(power) + unit->shift[VALUE]);
    return x + magic - magic;
}

static inline INLINED double binade(const Unit *unit, double x) {
    double power = DOUBLE(BITS(x) & EXPONENT);
    return power > unit->least[VALUE] ? power : unit->least[VALUE];
}

INLINED double quick_round_exactly(const Unit *unit, double x) {
    double power = binade(unit, x), most = unit->most[VALUE];
    double rounded = by_adding(unit, x, power < most ? power : most);
    return DOUBLE(BITS(rounded * unit->up[VALUE] * unit->down[VALUE]) | (BITS(x) & SIGN));
}

/* For own values, whose overflows and signs of zero do not count. */
INLINED double quick_round_roughly(const Unit *unit, double x) {
    double power = binade(unit, x), most = unit->most[VALUE];
    return by_adding(unit, x, power < most ? power : most);
}

/* A sum of two numbers of the format cannot underflow, so Veltkamp's splitting will do. */
INLINED double quick_round_sum_exactly(const Unit *unit, double x) {
    double spread = x * unit->splitter, excess = spread - x;
    excess = excess < __DBL_MAX__ ? excess : __DBL_MAX__; /* Or inf - inf would be NaN. */
    return (spread - excess) * unit->up[VALUE] * unit->down[VALUE];
}

INLINED double quick_round_sum_roughly(const Unit *unit, double x) {
    double spread = x * unit->splitter;
    return spread - (spread - x);
}

INLINED double quick_tag(const Frame *frame, int line) { return frame->lines[line].tag; }

/* As `home_of`, but evenly spaced for addresses that are, as seen from one `base`. */
INLINED char *quick_home(const char *base, const char *address, int is_single, int plane) {
    ptrdiff_t offset = (intptr_t)address - (intptr_t)base;
    return (char *)home_of(base, is_single, plane) + offset * (1 + is_single);
}

/* Where a sum cancels, its terms are nearly equal in size, so either will do. */
INLINED int quick_cancels(const Unit *unit, double term, double own, double shadow) {
    return (own != shadow) & (__builtin_fabs(shadow) < __builtin_fabs(term) * unit->half_digits);
}

/* In memory, a value and its writer share one word. It shows whether the shadows are still its. */
INLINED double quick_seal(double value, double writer) {
    return DOUBLE(BITS(value) ^ (BITS(writer) & TAG_MASK));
}

INLINED int quick_is_sealed(double seal, double value) {
    return !((BITS(seal) ^ BITS(value)) & ~(int64_t)TAG_MASK);
}

INLINED double quick_writer(double seal, double value) {
    return tag_of(BITS(seal) ^ BITS(value));
}

INLINED const Scope *scope_entered(int is_forked) {
    precision_entries++;
    return is_forked ? precision_forked : precision_current;
}

INLINED void scope_calling(const Scope *scope) { precision_current = scope; }

INLINED void scope_forking(const Scope *scope) { precision_forked = scope; }

INLINED int64_t scope_entries(void) { return precision_entries; }

#define CHOOSE(mask, chosen, otherwise) \
    ((Planes)(((mask) & (Mask)(chosen)) | (~(mask) & (Mask)(otherwise))))
#define MAGNITUDE(planes) ((Planes)((Mask)(planes) & ~SIGN))

static inline INLINED void apply(const Unit *unit, int routine, Planes *first, const Planes *other) {
    Planes result = *first, second = *other; /* Only this rare path needs them in memory. */
    precision_apply(unit, routine, &result, &second);
    *first = result;
}

static inline INLINED void round_quickly(const Unit *unit, Planes *x) {
    Planes power = (Planes)((Mask)*x & EXPONENT);
    power = CHOOSE(power > unit->least, power, unit->least);
    power = CHOOSE(power < unit->most, power, unit->most);
    Planes magic = (Planes)((Mask)power + unit->shift);
    Planes rounded = (*x + magic - magic) * unit->up * unit->down;
    *x = (Planes)((Mask)rounded | ((Mask)*x & SIGN));
}

static inline INLINED void round_planes(const Unit *unit, Planes *x, int is_general) {
    if (is_general && unit->routines)
        apply(unit, CONVERT, x, x);
    else
        round_quickly(unit, x);
}

/* An operand that is not the result of its own line is rounded. Unless that line assigned it, as a
 * running sum, its own value starts again from its shadow. */
INLINED void shadow_operand(Operation *operation, int place, const Frame *frame, int line,
                            const Unit *unit, int is_own, int is_rounded, int is_general) {
    Planes x = operation->given[place];
    if (!is_own) {
        Planes exact = __builtin_shufflevector(x, x, VALUE, SHADOW, SHADOW, SHADOW);
        Planes writer = __builtin_shufflevector(x, x, WRITER, WRITER, WRITER, WRITER);
        x = CHOOSE(writer == frame->lines[line].tag, x, exact);
    }
    if (!is_rounded)
        round_planes(unit, &x, is_general);
    operation->rounded[place] = x;
}

INLINED void shadow_arithmetic(Operation *operation, const Unit *unit, int routine, int is_general) {
    Planes a = operation->rounded[0], b = operation->rounded[routine != SQRT];
    Planes x = routine == ADD        ? a + b
               : routine == SUBTRACT ? a - b
               : routine == MULTIPLY ? a * b
               : routine == DIVIDE   ? a / b
                                     : __builtin_elementwise_sqrt(a);
    if (is_general && unit->routines) {
        apply(unit, routine, &a, &b);
        x = __builtin_shufflevector(a, x, VALUE, OWN, 4 + SHADOW, 4 + SHADOW);
    } else
        round_quickly(unit, &x);
    operation->result = x;
}

INLINED void shadow_round(Operation *operation, const Unit *unit, int is_general) {
    round_planes(unit, &operation->result, is_general);
}

INLINED void shadow_assign(Operation *operation, const Frame *frame, int line) {
    operation->result[WRITER] = frame->lines[line].tag;
}

/* How many of a group's passes this one stands for; 0 if it is not sampled. */
INLINED int64_t shadow_weight(Frame *frame, int number, int operations) {
    Group *group = quick_group(frame, number);
    group->count++;
    return RARELY(--group->countdown < 0) ? precision_sample(frame, group, operations) : 0;
}

/* How many of a loop's runs this one stands for; 0 if it is not measured. */
INLINED int64_t shadow_runs(Frame *frame, int number) {
    Group *group = quick_group(frame, number);
    return --group->rests < 0 ? precision_next_run(group) : 0;
}

INLINED void shadow_stand_for(Frame *frame, int group, int64_t runs) {
    frame->groups[group].runs = runs;
}

INLINED void shadow_passes(Frame *frame, int group, int64_t count) {
    frame->groups[group].count += count;
}

INLINED void shadow_events(Frame *frame, int site, int event, int64_t count) {
    frame->sites[site].counted[event] += count;
}

INLINED void shadow_check(const Operation *operation, Frame *frame, int number, const Unit *unit,
                          int operands, int role, int64_t weight) {
    const Site *site = frame->sites + number;
    Planes x = operation->result;
    Planes shadow = __builtin_shufflevector(x, x, SHADOW, SHADOW, SHADOW, SHADOW);
    Mask is_usual = MAGNITUDE(x - shadow) < MAGNITUDE(shadow) * site->bound + site->floor;
    if (RARELY(!(is_usual[VALUE] & is_usual[OWN]) || weight)) {
        Planes result = x, given[MOST_OPERANDS];
        for (int place = 0; place < operands; place++)
            given[place] = operation->given[place];
        precision_measure(frame, number, unit, &result, given, operands, role, weight);
    }
}

INLINED void shadow_compared(Frame *frame, int site, int is_flipped, int patience) {
    if (RARELY(is_flipped))
        precision_flip(frame, site, patience);
    else if (patience)
        frame->sites[site].flips_in_a_row = 0;
}

/* What other code has written has no shadow, and is taken to be exact. */
INLINED void shadow_load(Operation *operation, const void *address, int is_single, double value) {
    double seal = *home_of(address, is_single, VALUE), own = *home_of(address, is_single, OWN);
    Planes kept = {value, own, *home_of(address, is_single, SHADOW), quick_writer(seal, value)};
    operation->result = quick_is_sealed(seal, value) ? kept : (Planes){value, value, value, value};
}

INLINED void shadow_store(const Operation *operation, const void *address, int is_single) {
    Planes x = operation->result;
    *home_of(address, is_single, VALUE) = quick_seal(x[VALUE], x[WRITER]);
    *home_of(address, is_single, OWN) = x[OWN];
    *home_of(address, is_single, SHADOW) = x[SHADOW];
}

INLINED void shadow_receive(Operation *operation, int slot, double value) {
    Planes kept = precision_passed[slot];
    operation->result = BITS(kept[VALUE]) == BITS(value) ? kept : (Planes){value, value, value, value};
}

INLINED void shadow_pass(const Operation *operation, int slot) {
    precision_passed[slot] = operation->result;
}
