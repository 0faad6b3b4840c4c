/* What is measured of an operation, by the definitions of precision.kernel.measures.
 *
 * A group's first passes are all measured. Later ones are sampled, each for those since the last.
 * Every overflow is seen all the same, and so is every pass with a site's largest error so far,
 * unless it is in a run of a loop that is not measured. */

enum { WEIGHT, LOCAL, INHERITED_ERROR, ERROR, OVERFLOWS, UNDERFLOWS, CANCELLATIONS, ABSORPTIONS,
       FLIPS, LARGEST_LOCAL, MEASURES }; /* As precision.simd.tallies.Measure has them. */
enum { LEAST_EXPONENT = -160, GREATEST_EXPONENT = 160, PERIODS = 64, OUTLYING = 16 };
enum { UNSAMPLED = 4096, LONGEST_GAP = 2048, MEASURED_PASSES = 1 << 16, LONGEST_REST = 128 };

typedef struct Tally {
    double measures[MEASURES], exponents[GREATEST_EXPONENT - LEAST_EXPONENT + 1];
    double periods[PERIODS][2]; /* Weight and error, for each 2^`period_bits` of the clock. */
    int64_t period_bits;
} Tally;

static __thread int64_t sampled_runs = 1; /* Those that the latest sample stands for. */

static void stop_unconverged(const Frame *frame, int site);

int64_t precision_sample(Frame *frame, Group *group, int operations) {
    static __thread uint64_t state;
    if (!is_measuring) {
        group->countdown = INT64_MAX;
        return 0;
    }
    int64_t runs = group->runs ? group->runs : 1, weight = (group->gap + 1) * runs;
    int64_t longest = 2 * (group->count / UNSAMPLED);
    longest = (longest < LONGEST_GAP ? longest : LONGEST_GAP) / runs;
    group->countdown = group->gap = random_bits(&state) % (longest + 1); /* It follows no grid. */
    *frame->clock += weight * operations, sampled_runs = runs;
    return weight;
}

int64_t precision_next_run(Group *group) {
    static __thread uint64_t state;
    int64_t longest = has_even_shadows ? 2 * (group->count / MEASURED_PASSES) : 0;
    longest = longest < LONGEST_REST ? longest : LONGEST_REST;
    group->rests = random_bits(&state) % (longest + 1);
    return group->runs = longest / 2 + 1;
}

static int is_finite(double x) { return __builtin_fabs(x) < __builtin_inf(); }

static double relative(double difference, double size) {
    double error = __builtin_fabs(difference) / size;
    return error < 1 ? error : 1;
}

static double *period_of(Tally *tally, int64_t clock) {
    for (; clock >> tally->period_bits >= PERIODS; tally->period_bits++)
        for (int period = 0; period < PERIODS; period++)
            for (int part = 0; part < 2; part++) {
                double moved = tally->periods[period][part];
                tally->periods[period][part] = 0;
                tally->periods[period / 2][part] += moved;
            }
    return tally->periods[clock >> tally->period_bits];
}

static void note_largest(Site *site, const Unit *unit, double local) {
    double *largest = site->tally->measures + LARGEST_LOCAL;
    *largest = local > *largest ? local : *largest;
    double bound = *largest * (1 + 0x1p-20), floor = bound * unit->smallest_normal;
    site->bound[OWN] = bound;
    site->floor[OWN] = *largest == 1 ? __builtin_inf() : floor > 0x1p-1022 ? floor : 0x1p-1022;
}

static void note_sum(double *measures, const Unit *unit, const Planes *result, const Planes *given,
                     double weight) {
    double first = __builtin_fabs(given[0][VALUE]), second = __builtin_fabs(given[1][VALUE]);
    double larger = first > second ? first : second, smaller = first > second ? second : first;
    double shadow = (*result)[SHADOW];
    if ((*result)[OWN] != shadow && __builtin_fabs(shadow) < larger * unit->half_digits)
        measures[CANCELLATIONS] += weight > 1 ? weight / sampled_runs : 1; /* Other runs count. */
    if (__builtin_fabs((*result)[VALUE]) == larger && smaller > 0 && smaller + smaller < larger)
        measures[ABSORPTIONS] += weight;
}

void precision_measure(Frame *frame, int number, const Unit *unit, const Planes *result,
                       const Planes *given, int operands, int role, int64_t sampled) {
    double value = (*result)[VALUE], own = (*result)[OWN], shadow = (*result)[SHADOW];
    int is_sound = is_finite(shadow);
    for (int place = 0; place < operands; place++)
        is_sound &= is_finite(given[place][VALUE]);
    if (!is_measuring || !(sampled || is_sound))
        return;
    Site *site = frame->sites + number;
    Tally *tally = site->tally = site->tally ? site->tally : zeros(1, sizeof(Tally));
    double *measures = tally->measures, size = __builtin_fabs(shadow);
    double scale = size > unit->smallest_normal ? size : unit->smallest_normal;
    double local = is_sound ? relative(own - shadow, scale) : 0;
    int overflows = is_sound && !is_finite(value);
    int is_outlier = local > OUTLYING * measures[LARGEST_LOCAL]; /* It stands for itself alone. */
    double weight = sampled && !is_outlier ? sampled : local > measures[LARGEST_LOCAL];
    measures[OVERFLOWS] += overflows;
    measures[WEIGHT] += weight;
    note_largest(site, unit, local);
    if (!weight || !is_finite(shadow))
        return;
    double error = relative(value - shadow, scale), *period = period_of(tally, *frame->clock);
    measures[LOCAL] += weight * local;
    measures[INHERITED_ERROR] += overflows ? 0 : weight * relative(value - own, scale);
    measures[ERROR] += weight * error;
    period[0] += weight, period[1] += weight * error;
    if (size > 0) {
        int exponent = (__builtin_bit_cast(int64_t, size) >> 52) - 1023;
        exponent = exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
        exponent = exponent > GREATEST_EXPONENT ? GREATEST_EXPONENT : exponent;
        tally->exponents[exponent - LEAST_EXPONENT] += weight;
        int is_copy = role == ASSIGNMENT && value == given[0][VALUE];
        if (size < unit->smallest_normal && value != shadow && !is_copy)
            measures[UNDERFLOWS] += weight;
    }
    if (role == SUM && is_sound)
        note_sum(measures, unit, result, given, weight);
}

/* A comparison that steers a loop has `patience`: so many passes that f64 would not have made. */
void precision_flip(Frame *frame, int number, int patience) {
    Site *site = frame->sites + number;
    site->counted[2] += is_measuring;
    if (is_measuring && patience && ++site->flips_in_a_row > patience)
        stop_unconverged(frame, number);
}
