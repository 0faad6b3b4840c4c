/* Preloaded into a profiled program, so that it leaves the user's files alone.
 *
 * What it writes goes to the same path below PRECISION_FILES, from where it can read it back. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* The system's headers may give these functions other names, so they are not included. */
long syscall(long number, ...);
int snprintf(char *text, size_t size, const char *format, ...);

typedef char Path[2 * PATH_MAX];
enum Use { READ, UPDATE, REPLACE };

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char REMOVED[] = ".removed-in-trial";

static int exists(const char *path) { return !syscall(SYS_faccessat, AT_FDCWD, path, 0); }

static int raw_open(const char *path, int flags) {
    return syscall(SYS_openat, AT_FDCWD, path, flags, 0777);
}

static int starts_with(const char *path, const char *start) {
    return !strncmp(path, start, strlen(start));
}

/* Devices, and the files through which MPI's ranks share memory. */
static int is_exempt(const char *path) {
    static const char *const starts[] = {"/dev/", "/proc/", "/sys/", "/run/"};
    static const char *const parts[] = {"/ompi.", "/openmpi-sessions", "/pmix", "/prte"};
    int is_users = starts_with(path, "/run/media/") ||
                   (starts_with(path, "/dev/shm/") && strchr(path + strlen("/dev/shm/"), '/'));
    for (int number = 0; number < 4; number++)
        if ((starts_with(path, starts[number]) && !is_users) || strstr(path, parts[number]))
            return 1;
    const char *run = getenv("PRECISION_RUN");
    return !run || starts_with(path, run);
}

/* Without links, dots and doubled slashes, as far as the path exists. */
static void canonical(const char *path, char *found) {
    if (realpath(path, found))
        return;
    Path parent;
    snprintf(parent, sizeof parent, "%s", path);
    char *slash = strrchr(parent, '/');
    const char *name = slash ? slash + 1 : parent;
    if (slash)
        *slash = 0;
    if (slash || strcmp(name, "."))
        canonical(!slash ? "." : *parent ? parent : "/", found);
    else
        *found = 0;
    if (!strcmp(name, "..") && strrchr(found, '/'))
        *strrchr(found, '/') = 0;
    else if (*name && strcmp(name, "."))
        snprintf(found + strlen(found), NAME_MAX + 2, "%s%s", strcmp(found, "/") ? "/" : "", name);
}

static int has_parent(char *path) {
    char *slash = strrchr(path, '/');
    *slash = 0;
    int found = !*path || exists(path);
    *slash = '/';
    return found;
}

static void make_parents(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        syscall(SYS_mkdirat, AT_FDCWD, path, 0777);
    }
}

/* Ranks may copy one file at once, so each makes its own, and the first to finish wins. */
static void copy(const char *source, const char *target) {
    Path draft;
    snprintf(draft, sizeof draft, "%s.%ld%s", target, syscall(SYS_gettid), REMOVED);
    int from = raw_open(source, O_RDONLY | O_NONBLOCK), to = raw_open(draft, O_WRONLY | O_CREAT);
    while (syscall(SYS_sendfile, to, from, NULL, 1 << 30) > 0)
        ;
    syscall(SYS_close, from), syscall(SYS_close, to);
    syscall(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, target, 0);
    syscall(SYS_unlinkat, AT_FDCWD, draft, 0);
}

static int is_folder(const char *path) {
    int descriptor = raw_open(path, O_PATH | O_DIRECTORY);
    return descriptor >= 0 && !syscall(SYS_close, descriptor);
}

static int is_removed(const char *own) {
    Path mark;
    snprintf(mark, sizeof mark, "%s%s", own, REMOVED);
    return exists(mark);
}

/* The user's path that one stands for. The working folder may be one that the program has made,
 * and so lie below `files`. */
static void meant(const char *path, const char *files, char *real) {
    Path found;
    canonical(path, found);
    if (starts_with(found, files) && found[strlen(files)])
        canonical(found + strlen(files), real);
    else
        strcpy(real, found);
}

/* The path to use in place of one that the program names. It may be kept in `own`. */
static const char *diverted(const char *path, enum Use use, char *own) {
    Path real;
    int before = errno;
    const char *files = getenv("PRECISION_FILES");
    if (!path || !*path || strlen(path) >= PATH_MAX / 2 || !files ||
        (*path == '/' && !starts_with(path, files) && is_exempt(path)) ||
        (meant(path, files, real), is_exempt(real)))
        return errno = before, path;
    snprintf(own, sizeof(Path), "%s%s", files, real);
    int is_own = exists(own) || is_removed(own);
    if (is_folder(real) || (use == READ && !is_own)) {
        Path named;
        canonical(path, named);
        return errno = before, strcmp(named, real) ? strcpy(own, real) : path;
    }
    if (!is_own && has_parent(real)) {
        make_parents(own);
        if (use == UPDATE && exists(real))
            copy(real, own);
    }
    return errno = before, own;
}

static enum Use use_of(int flags) {
    return flags & O_TRUNC ? REPLACE : flags & (O_WRONLY | O_RDWR | O_CREAT) ? UPDATE : READ;
}

static int open_at(int folder, const char *path, int flags, va_list rest) {
    Path own, whole;
    int mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, int) : 0;
    if (folder != AT_FDCWD && path && *path != '/') {
        char link[64], known[PATH_MAX] = {0};
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
        syscall(SYS_readlinkat, AT_FDCWD, link, known, sizeof known - 1);
        snprintf(whole, sizeof whole, "%s/%s", known, path);
        path = whole;
    }
    return syscall(SYS_openat, AT_FDCWD, diverted(path, use_of(flags), own), flags, mode);
}

#define OPEN(name, folder, ...)                               \
    int name(__VA_ARGS__ const char *path, int flags, ...) {  \
        va_list rest;                                         \
        va_start(rest, flags);                                \
        int descriptor = open_at(folder, path, flags, rest);  \
        va_end(rest);                                         \
        return descriptor;                                    \
    }

OPEN(open, AT_FDCWD)
OPEN(open64, AT_FDCWD)
OPEN(openat, folder, int folder, )
OPEN(openat64, folder, int folder, )

int __open_2(const char *path, int flags) { return open(path, flags); } /* Of _FORTIFY_SOURCE. */
int __open64_2(const char *path, int flags) { return open(path, flags); }
int creat(const char *path, int mode) { return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode); }
int creat64(const char *path, int mode) { return creat(path, mode); }

#define STREAM_USE (*mode == 'w' ? REPLACE : *mode == 'a' || strchr(mode, '+') ? UPDATE : READ)
#define DIVERTED(type, name, use, parameters, ...)                     \
    type name parameters {                                             \
        Path own;                                                      \
        return REAL(name)(diverted(path, use, own), __VA_ARGS__);      \
    }

DIVERTED(void *, fopen, STREAM_USE, (const char *path, const char *mode), mode)
DIVERTED(void *, fopen64, STREAM_USE, (const char *path, const char *mode), mode)
DIVERTED(void *, freopen, STREAM_USE, (const char *path, const char *mode, void *old), mode, old)
DIVERTED(void *, freopen64, STREAM_USE, (const char *path, const char *mode, void *old), mode, old)
DIVERTED(int, access, READ, (const char *path, int mode), mode)
DIVERTED(int, stat, READ, (const char *path, void *status), status)
DIVERTED(int, stat64, READ, (const char *path, void *status), status)
DIVERTED(int, lstat, READ, (const char *path, void *status), status)
DIVERTED(int, truncate, UPDATE, (const char *path, long size), size)
DIVERTED(int, mkdir, REPLACE, (const char *path, int mode), mode)

int chdir(const char *path) {
    Path own;
    return syscall(SYS_chdir, diverted(path, READ, own));
}

void *opendir(const char *path) {
    Path own;
    return REAL(opendir)(diverted(path, READ, own));
}

/* The six letters that make the name unique are handed back. */
int mkstemp(char *pattern) {
    Path own = "";
    int descriptor = REAL(mkstemp)((char *)diverted(pattern, REPLACE, own));
    if (descriptor >= 0 && *own)
        memcpy(pattern + strlen(pattern) - 6, own + strlen(own) - 6, 6);
    return descriptor;
}

int mkstemp64(char *pattern) { return mkstemp(pattern); }

/* A folder of the user's stays. */
int rmdir(const char *path) {
    Path own, real;
    const char *files = getenv("PRECISION_FILES");
    if (files && (meant(path, files, real), !is_exempt(real)) && is_folder(real))
        return 0;
    return syscall(SYS_unlinkat, AT_FDCWD, diverted(path, READ, own), AT_REMOVEDIR);
}

static void mark_removed(const char *own) {
    Path mark;
    snprintf(mark, sizeof mark, "%s%s", own, REMOVED);
    syscall(SYS_close, raw_open(mark, O_WRONLY | O_CREAT));
}

int unlink(const char *path) {
    Path own;
    if (!exists(diverted(path, READ, own)))
        return -1;
    if (is_folder(diverted(path, READ, own)))
        return errno = EISDIR, -1;
    if (diverted(path, REPLACE, own) != own)
        return syscall(SYS_unlinkat, AT_FDCWD, path, 0);
    syscall(SYS_unlinkat, AT_FDCWD, own, 0);
    mark_removed(own);
    return 0;
}

int remove(const char *path) { return !unlink(path) ? 0 : errno == EISDIR ? rmdir(path) : -1; }

int unlinkat(int folder, const char *path, int flags) {
    return (folder == AT_FDCWD || *path == '/') && !flags ? unlink(path) : 0;
}

int rename(const char *from, const char *to) {
    Path own_from, own_to;
    if (is_folder(from)) /* It is the user's. */
        return errno = EPERM, -1;
    const char *source = diverted(from, UPDATE, own_from), *target = diverted(to, REPLACE, own_to);
    int failure = syscall(SYS_renameat2, AT_FDCWD, source, AT_FDCWD, target, 0);
    if (!failure && source == own_from)
        mark_removed(source);
    return failure;
}

int renameat(int here, const char *from, int there, const char *to) {
    return here == AT_FDCWD && there == AT_FDCWD ? rename(from, to) : (errno = EPERM, -1);
}

int renameat2(int here, const char *from, int there, const char *to, unsigned flags) {
    Path own;
    if (flags && exists(diverted(to, READ, own)))
        return errno = EEXIST, -1;
    return renameat(here, from, there, to);
}
