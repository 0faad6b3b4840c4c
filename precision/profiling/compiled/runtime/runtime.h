/* What the runtime and the code that is inlined into a program share. */
#include <stddef.h>
#include <stdint.h>

/* A number as it is computed; what its line would have made of exact inputs; what f64 gives from
 * the start of the program; and, in a variable, the tag of the line that assigned it. */
typedef double Planes __attribute__((vector_size(32)));
typedef int64_t Mask __attribute__((vector_size(32)));
enum { VALUE, OWN, SHADOW, WRITER };

enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, SQRT, CONVERT, ROUTINES };
enum { SINGLE = 1, STORAGE = 2, UNIT_KINDS = 4 }; /* A line's units are numbered by these bits. */
enum { QUICK, SHADOWED, GENERAL }; /* The versions of each function, of which a run uses one. */
enum { OTHER, SUM, ASSIGNMENT }; /* An operation's role decides which events it can have. */
enum { MOST_OPERANDS = 3, PASSED_SLOTS = 32, TAG_MASK = (1 << 22) - 1 };

/* An operation on a value and its own value, which replaces the first operand. */
typedef void (*Routine)(double *first, const double *second, double chance);

/* One format and rounding mode. Its vectors leave the shadow as it is. */
typedef struct {
    Planes least, most, up, down;
    Mask shift; /* Added to the bits of a power of two, it gives a number with the format's last place. */
    const Routine *routines; /* Only for an arithmetic that those constants cannot express. */
    double splitter, smallest_normal, half_digits;
    int format;
} Unit;

/* Numbers of formats and modes, or -1 for what is left to the scope around. */
typedef struct {
    int format, rounding, storage;
} Setting;

/* What holds at a place in the program. Equal ones are one object. */
typedef struct Scope {
    Setting setting;
    char *regions; /* Each name is followed by a tab. */
    struct Scope *next;
} Scope;

typedef struct {
    const Unit *units[UNIT_KINDS];
    const Scope *scope;
    double tag;
} Line;

/* Operations that always run together. Their next sample is `countdown` passes ahead. If they are a
 * loop with two forms, its present run stands for so many `runs`, and the next `rests` are not
 * measured. */
typedef struct {
    int64_t count, countdown, gap, runs, rests;
} Group;

/* An operation is measured out of turn if |plane - shadow| reaches bound * |shadow| + floor. */
typedef struct {
    Planes bound, floor;
    struct Tally *tally;
    int64_t counted[3], flips_in_a_row; /* Overflows, cancellations and flips outside samples. */
} Site;

/* What the compiler says of a function. `slot` is given to it when it first runs. */
typedef struct {
    int64_t key, lines, sites, groups, slot;
} Function;

/* The books of one function, in one scope and one thread. */
typedef struct Frame {
    Line *lines;
    Group *groups;
    Site *sites;
    Function *function;
    const Scope *caller, *scope;
    const char *region;
    struct Frame *outer, *inner, *sibling, *next;
    int64_t *clock; /* The operations that its thread's samples have stood for. */
} Frame;

/* Where inlined code finds an operation's operands, and leaves its result. */
typedef struct {
    Planes given[MOST_OPERANDS], rounded[MOST_OPERANDS], result;
} Operation;

extern int precision_version;
extern const Scope *precision_forked;
extern __thread const Scope *precision_current;
extern __thread int64_t precision_entries;
extern __thread Planes precision_passed[PASSED_SLOTS];
extern char *precision_planes[2][WRITER]; /* The shadows of doubles, and of floats. */
extern uintptr_t precision_address_mask;

int64_t precision_next_run(Group *group);
void precision_apply(const Unit *unit, int routine, Planes *first, const Planes *second);
int64_t precision_sample(Frame *frame, Group *group, int operations);
void precision_measure(Frame *frame, int site, const Unit *unit, const Planes *result,
                       const Planes *given, int operands, int role, int64_t weight);
void precision_flip(Frame *frame, int site, int patience);

static inline __attribute__((always_inline)) double tag_of(int64_t number) {
    return __builtin_bit_cast(double, number | 0x4010000000000000);
}

/* One plane of the double or float at an address. Each plane is an array of doubles. */
static inline __attribute__((always_inline)) double *home_of(const void *at, int is_single, int plane) {
    size_t offset = ((uintptr_t)at & precision_address_mask) << is_single;
    return (double *)(precision_planes[is_single][plane] + offset);
}
