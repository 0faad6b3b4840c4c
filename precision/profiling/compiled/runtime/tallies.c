/* Writing a process's books when it ends, for precision.profiling.compiled.tallies to read. */

enum { UNCONVERGED_STATUS = 70 };

static const Frame *unconverged;
static int64_t unconverged_site;
static char *tally_path;
static pid_t writer; /* A forked child has its parent's books. */

static void put(FILE *file, int64_t word) { fwrite(&word, sizeof word, 1, file); }

static void put_frame(FILE *file, const Frame *frame) {
    const Function *function = frame->function;
    put(file, function->key), put(file, *frame->clock);
    put(file, frame == unconverged ? unconverged_site : -1);
    put(file, strlen(frame->scope->regions)), fputs(frame->scope->regions, file);
    for (int line = 0; line < function->lines; line++)
        for (int kind = 0; kind < UNIT_KINDS; kind++)
            put(file, frame->lines[line].units[kind]->format);
    for (int group = 0; group < function->groups; group++)
        put(file, frame->groups[group].count);
    for (const Site *site = frame->sites; site < frame->sites + function->sites; site++) {
        const Tally *tally = site->tally;
        fwrite(site->counted, sizeof site->counted, 1, file), put(file, tally != NULL);
        if (tally)
            fwrite(tally, sizeof *tally, 1, file);
    }
}

static void write_tallies(void) {
    pid_t own = getpid();
    if (!__atomic_compare_exchange_n(&writer, &own, 0, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return;
    int descriptor = mkstemp(tally_path);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file)
        fail("write its tallies");
    put(file, clock() * 1000 / CLOCKS_PER_SEC);
    for (const Frame *frame = frames; frame; frame = frame->next)
        put_frame(file, frame);
    if (fclose(file))
        fail("write its tallies");
}

void precision_ending(void) { write_tallies(); }

static void stop_unconverged(const Frame *frame, int site) {
    unconverged = frame, unconverged_site = site;
    write_tallies();
    fflush(NULL);
    _exit(UNCONVERGED_STATUS);
}

/* The books are worth a try, though stdio is not safe here. The alarm ends a try that hangs. */
static void on_signal(int number) {
    signal(number, SIG_DFL), alarm(10);
    write_tallies();
    fflush(stdout);
    raise(number);
}

static void arrange_tallies(void) {
    static const int signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGINT, SIGSEGV, SIGTERM};
    tally_path = in_folder("tallies-XXXXXX"), writer = getpid();
    atexit(write_tallies);
    for (size_t number = 0; number < sizeof signals / sizeof *signals; number++)
        signal(signals[number], on_signal);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (most_seconds)
        setrlimit(RLIMIT_CPU, &(struct rlimit){most_seconds, most_seconds});
}
