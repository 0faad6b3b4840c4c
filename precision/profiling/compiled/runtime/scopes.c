/* Which arithmetic holds where. Scopes nest, through calls too, and the innermost wins. */

enum { MODES = 6, MOST_NAME = 256 };

typedef struct {
    int64_t key;
    Setting setting, *lines;
} FunctionRule;

typedef struct {
    char name[MOST_NAME];
    Setting setting;
} RegionRule;

int precision_version;
const Scope *precision_forked;
__thread const Scope *precision_current;
__thread int64_t precision_entries;

static const char *folder;
static int is_measuring, function_rule_count, region_rule_count, *as_single;
static long most_seconds;
static uint64_t seed;
static Unit (*units)[MODES];
static FunctionRule *function_rules;
static RegionRule *region_rules;
static Scope *scopes, *outermost;
static Frame *frames;
static pthread_mutex_t books = PTHREAD_MUTEX_INITIALIZER;

static const Setting INHERITED = {-1, -1, -1};
/* As precision.profiling.compiled.rules writes them: f64 and f32, and no rule. */
static char NATIVE_RULES[] = "0 0 0 0  2 11 52 1 8 23 1  0 0 -1  0 0";

static Setting within(Setting inner, Setting outer) {
    return (Setting){inner.format < 0 ? outer.format : inner.format,
                     inner.rounding < 0 ? outer.rounding : inner.rounding,
                     inner.storage < 0 ? outer.storage : inner.storage};
}

static Scope *scope_of(Setting setting, const char *regions) {
    for (Scope *scope = scopes; scope; scope = scope->next)
        if (!memcmp(&scope->setting, &setting, sizeof setting) && !strcmp(scope->regions, regions))
            return scope;
    Scope *scope = zeros(1, sizeof *scope);
    *scope = (Scope){setting, strdup(regions), scopes};
    return scopes = scope;
}

static double two_to(int exponent) {
    return exponent < -1022 ? 0.5 * two_to(exponent + 1)
                            : __builtin_bit_cast(double, (int64_t)(exponent + 1023) << 52);
}

static Unit unit_of(int format, int exponent_bits, int fraction_bits) {
    int bias = (1 << (exponent_bits - 1)) - 1, dropped = 52 - fraction_bits;
    double least = two_to(1 - bias), most = two_to(bias < 1022 - dropped ? bias : 1022 - dropped);
    double up = two_to(1023 - bias), down = two_to(bias - 1023);
    int64_t none = -__builtin_bit_cast(int64_t, 1.0); /* It makes 0 of 1. */
    int64_t shift = dropped ? (2 * (int64_t)dropped + 1) << 51 : none;
    return (Unit){.least = {dropped ? least : 1, dropped ? least : 1, 1, 1},
                  .most = {dropped ? most : 1, dropped ? most : 1, 1, 1},
                  .up = {up, up, 1, 1},
                  .down = {down, down, 1, 1},
                  .shift = {shift, shift, none, none},
                  .splitter = dropped ? two_to(dropped) + 1 : 1,
                  .smallest_normal = least,
                  .half_digits = two_to(-((fraction_bits + 1) / 2)),
                  .format = format};
}

static long next_number(FILE *file) {
    long number;
    if (fscanf(file, "%ld", &number) != 1)
        fail("read its rules. Build the program again with this waferbench");
    return number;
}

static Setting next_setting(FILE *file) {
    int format = next_number(file), rounding = next_number(file);
    return (Setting){format, rounding, next_number(file)};
}

static char *in_folder(const char *name) {
    char *path;
    return asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path;
}

static void read_units(FILE *file) {
    void *library = folder ? dlopen(in_folder("routines.so"), RTLD_NOW) : NULL;
    int count = next_number(file);
    units = zeros(count, sizeof *units), as_single = zeros(count, sizeof *as_single);
    for (int format = 0; format < count; format++) {
        int exponent_bits = next_number(file), fraction_bits = next_number(file);
        as_single[format] = next_number(file);
        for (int mode = 0; mode < MODES; mode++) {
            char name[64];
            snprintf(name, sizeof name, "routines_%d_%d", format, mode);
            units[format][mode] = unit_of(format, exponent_bits, fraction_bits);
            units[format][mode].routines = library ? dlsym(library, name) : NULL;
        }
    }
    if (precision_version == GENERAL && !library)
        fail("load its rounding routines. Set TMPDIR to a folder from which programs may run");
}

static void read_rules(void) {
    FILE *file =
        folder ? fopen(in_folder("rules"), "r") : fmemopen(NATIVE_RULES, sizeof NATIVE_RULES, "r");
    if (!file)
        fail("open its rules. Set TMPDIR to a folder that all nodes share");
    is_measuring = next_number(file);
    precision_version = next_number(file) ? GENERAL : is_measuring ? SHADOWED : QUICK;
    seed = next_number(file), most_seconds = next_number(file);
    read_units(file);
    outermost = scope_of(next_setting(file), "");
    function_rules = zeros(function_rule_count = next_number(file), sizeof *function_rules);
    for (FunctionRule *rule = function_rules; rule < function_rules + function_rule_count; rule++) {
        rule->key = next_number(file), rule->setting = next_setting(file);
        int count = next_number(file);
        rule->lines = zeros(count, sizeof *rule->lines);
        for (int line = 0; line < count; line++)
            rule->lines[line] = next_setting(file);
    }
    region_rules = zeros(region_rule_count = next_number(file), sizeof *region_rules);
    for (RegionRule *rule = region_rules; rule < region_rules + region_rule_count; rule++) {
        rule->setting = next_setting(file);
        if (fscanf(file, " %255[^\n]", rule->name) != 1)
            fail("read the name of a region");
    }
    fclose(file);
}

static const FunctionRule *rule_of(const Function *function) {
    for (int number = 0; number < function_rule_count; number++)
        if (function_rules[number].key == function->key)
            return function_rules + number;
    return NULL;
}

static Line line_in(const Scope *outer, Setting own, double tag) {
    Line line = {.scope = scope_of(within(own, outer->setting), outer->regions), .tag = tag};
    Setting setting = line.scope->setting;
    for (int kind = 0; kind < UNIT_KINDS; kind++) {
        int format = kind & STORAGE && setting.storage >= 0 ? setting.storage : setting.format;
        line.units[kind] = &units[kind & SINGLE ? as_single[format] : format][setting.rounding];
    }
    return line;
}

/* The caller holds the books. */
static Frame *new_frame(Function *function, const Scope *scope) {
    static __thread int64_t *clock;
    const FunctionRule *rule = rule_of(function);
    Frame *frame = zeros(1, sizeof *frame);
    *frame = (Frame){zeros(function->lines, sizeof(Line)), zeros(function->groups, sizeof(Group)),
                     zeros(function->sites, sizeof(Site)), function};
    frame->scope = scope, frame->outer = frame;
    frame->clock = clock = clock ? clock : zeros(1, sizeof *clock);
    for (int line = 0; line < function->lines; line++) {
        double tag = tag_of((function->slot * 2654435761 + line) % TAG_MASK + 1);
        frame->lines[line] = line_in(scope, rule ? rule->lines[line] : INHERITED, tag);
    }
    for (int site = 0; site < function->sites; site++)
        frame->sites[site].floor = (Planes){1, !is_measuring, 1, 1} * 0x1p1023 * 2;
    frame->next = frames;
    return frames = frame;
}

Frame *precision_enter(const Scope *caller, Function *function) {
    static __thread Frame **known;
    static __thread int64_t room;
    static int64_t slots;
    if (function->slot < room)
        for (Frame *frame = known[function->slot]; frame; frame = frame->sibling)
            if (frame->caller == caller)
                return frame;
    pthread_mutex_lock(&books);
    if (!function->slot)
        function->slot = ++slots;
    if (function->slot >= room) {
        Frame **more = zeros(2 * function->slot, sizeof *more);
        memcpy(more, known, room * sizeof *more);
        free(known);
        known = more, room = 2 * function->slot;
    }
    const FunctionRule *rule = rule_of(function);
    const Scope *outer = caller ? caller : outermost;
    Setting setting = within(rule ? rule->setting : INHERITED, outer->setting);
    Frame *frame = new_frame(function, scope_of(setting, outer->regions));
    frame->caller = caller, frame->sibling = known[function->slot];
    pthread_mutex_unlock(&books);
    return known[function->slot] = frame;
}

static const Scope *in_region(const Scope *outer, const char *name, int length) {
    Setting setting = outer->setting;
    char *listed, *regions;
    for (RegionRule *rule = region_rules; rule < region_rules + region_rule_count; rule++)
        if (!strncmp(rule->name, name, length) && !rule->name[length])
            setting = within(rule->setting, setting);
    if (asprintf(&listed, "\t%.*s\t", length, name) < 0 ||
        asprintf(&regions, "\t%s%s", outer->regions, listed + 1) < 0)
        fail("get memory for its books");
    int is_new = strstr(regions, listed) == regions + strlen(outer->regions);
    const Scope *scope = scope_of(setting, is_new ? regions + 1 : outer->regions);
    free(listed), free(regions);
    return scope;
}

/* The frame within a region. Where its condition does not hold, the name is null. */
Frame *precision_region(Frame *outer, const char *name, int64_t length) {
    for (Frame *frame = outer->inner; frame; frame = frame->sibling)
        if (frame->region == name)
            return frame;
    for (Frame *open = outer; name && open != open->outer; open = open->outer)
        if (open->region == name) /* A jump has passed its end, as `continue` may. */
            return open;
    pthread_mutex_lock(&books);
    const Scope *scope = name ? in_region(outer->scope, name, length) : outer->scope;
    Frame *frame = new_frame(outer->function, scope);
    frame->region = name, frame->outer = outer, frame->sibling = outer->inner;
    pthread_mutex_unlock(&books);
    return outer->inner = frame;
}

static uint64_t random_bits(uint64_t *state) { /* SplitMix64, as in precision.counter_random. */
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

void precision_apply(const Unit *unit, int routine, Planes *first, const Planes *second) {
    static __thread uint64_t state;
    if (!state) {
        uint64_t key = seed;
        state = random_bits(&key);
    }
    double chance = (random_bits(&state) >> 32) * 0x1p-32;
    unit->routines[routine]((double *)first, (const double *)second, chance);
}
