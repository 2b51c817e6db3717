/* Preloaded into a host's Python, this gives Linux the behaviour of another system.
 *
 * Build it with -DNFS, or with -DDarwin or -DFreeBSD and that name as KERNEL. An extended attribute
 * is kept as Linux's "user.x.NAME", and an ACL as text in "user.acl". Each full sync is noted in
 * $SYNC_LOG.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define FAIL(number) return errno = (number), -1

__attribute__((constructor)) static void spare_the_children(void) { unsetenv("LD_PRELOAD"); }

#ifdef NFS

/* Linux's own client leaves directories out of this, but not every network filesystem does. */
int flock(int fd, int operation) {
    if ((operation & LOCK_EX) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) FAIL(EBADF);
    return syscall(SYS_flock, fd, operation);
}

#else

static const char PREFIX[] = "user.x.";

static const char *stored(const char *name) {
    static __thread char full[300];
    snprintf(full, sizeof full, "%s%s", PREFIX, name);
    return full;
}

static ssize_t give(const void *data, size_t length, void *buffer, size_t size) {
    if (buffer && size < length) FAIL(ERANGE);
    if (buffer) memcpy(buffer, data, length);
    return length;
}

static ssize_t list_names(int fd, void *buffer, size_t size, int counted) {
    char all[4096], out[4096], *end = out;
    ssize_t total = syscall(SYS_flistxattr, fd, all, sizeof all);
    if (total < 0) return -1;
    for (char *name = all; name < all + total; name += strlen(name) + 1) {
        if (strncmp(name, PREFIX, strlen(PREFIX))) continue;
        if (counted) *end++ = strlen(name + strlen(PREFIX));
        end = stpcpy(end, name + strlen(PREFIX)) + !counted;
    }
    return give(out, end - out, buffer, size);
}

void *acl_init(int count) { return strdup(""); }
int acl_free(void *object) { return free(object), 0; }

void *acl_get_fd(int fd) {
    char text[1024] = "";
    if (syscall(SYS_fgetxattr, fd, "user.acl", text, sizeof text - 1) > 0) return strdup(text);
#ifdef Darwin
    return errno = ENOENT, NULL;
#else
    return strdup("owner@:rw::allow\n");
#endif
}

char *acl_to_text(void *acl, ssize_t *length) { return strdup(acl); }

int acl_set_fd(int fd, void *acl) {
    return syscall(SYS_fsetxattr, fd, "user.acl", acl, strlen(acl), 0);
}

/* There is no /proc. */
int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strncmp(path, "/proc/", 6)) FAIL(ENOENT);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

DIR *opendir(const char *path) {
    if (!strncmp(path, "/proc", 5)) return errno = ENOENT, NULL;
    return ((DIR * (*)(const char *)) dlsym(RTLD_NEXT, "opendir"))(path);
}

long sysconf(int name) {
    return name == _SC_OPEN_MAX ? INT64_MAX : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}

int uname(struct utsname *names) {
    int result = syscall(SYS_uname, names);
    strcpy(names->sysname, KERNEL);
    return result;
}

int sysctlbyname(const char *name, void *value, size_t *size, void *new, size_t new_size) {
#ifdef Darwin
    const char known[] = "kern.bootsessionuuid", id[] = "0A1B2C3D-0000-4000-8000-00000000000F";
#else
    const char known[] = "kern.boot_id", id[16] = {0x0a, 0, 0x1b};
#endif
    if (strcmp(name, known)) FAIL(ENOENT);
    if (give(id, sizeof id, value, *size) < 0) return -1;
    return *size = sizeof id, 0;
}

#endif
#ifdef FreeBSD

ssize_t extattr_list_fd(int fd, int space, void *data, size_t size) {
    return space == 1 ? list_names(fd, data, size, 1) : 0;
}

ssize_t extattr_get_fd(int fd, int space, const char *name, void *data, size_t size) {
    if (space != 1) FAIL(EPERM);
    return syscall(SYS_fgetxattr, fd, stored(name), data, size);
}

ssize_t extattr_set_fd(int fd, int space, const char *name, const void *data, size_t size) {
    if (space != 1) FAIL(EPERM);
    return syscall(SYS_fsetxattr, fd, stored(name), data, size, 0) ? -1 : (ssize_t)size;
}

int extattr_delete_fd(int fd, int space, const char *name) {
    return syscall(SYS_fremovexattr, fd, stored(name));
}

#endif
#ifdef Darwin

ssize_t flistxattr(int fd, char *names, size_t size, int options) {
    if (options) FAIL(EINVAL);
    return list_names(fd, names, size, 0);
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size, uint32_t at, int options) {
    if (at || options) FAIL(EINVAL);
    return syscall(SYS_fgetxattr, fd, stored(name), value, size);
}

int fsetxattr(int fd, const char *name, void *value, size_t size, uint32_t at, int options) {
    if (at || options) FAIL(EINVAL);
    if (!strcmp(name, "com.apple.provenance")) FAIL(EPERM);
    return syscall(SYS_fsetxattr, fd, stored(name), value, size, 0);
}

int fremovexattr(int fd, const char *name, int options) {
    return syscall(SYS_fremovexattr, fd, stored(name));
}

int fcntl64(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (command != 51) return syscall(SYS_fcntl, fd, command, argument);
    struct stat found;
    FILE *log = fopen(getenv("SYNC_LOG"), "a");
    fstat(fd, &found);
    fprintf(log, "%lu\n", found.st_ino);
    return fclose(log);
}

/* A Python that was built for an older glibc calls it by this name. */
int fcntl(int fd, int command, ...) __attribute__((alias("fcntl64")));

int getattrlist(const char *path, uint32_t *wanted, void *buffer, size_t size, unsigned options) {
    struct { uint32_t length; int32_t offset; uint32_t bytes; char name[256]; } reply = {0, 8};
    struct stat ours, theirs;
    char directory[4096];
    if (wanted[0] != 5 || wanted[1] != 1 || options != 1) FAIL(EINVAL);
    if (lstat(path, &ours)) return -1;
    strrchr(strcpy(directory, path), '/')[1] = 0;
    DIR *listing = opendir(directory);
    if (!listing) return -1;
    /* Of several hard links, the real call may likewise name any. */
    for (struct dirent *entry; !*reply.name && (entry = readdir(listing));)
        if (!fstatat(dirfd(listing), entry->d_name, &theirs, AT_SYMLINK_NOFOLLOW) &&
            theirs.st_ino == ours.st_ino && theirs.st_dev == ours.st_dev)
            strcpy(reply.name, entry->d_name);
    closedir(listing);
    return give(&reply, sizeof reply, buffer, size) < 0 ? -1 : 0;
}

/* The numbers in a directory of /proc, each followed by `extra` words of 1. */
static int list_numbers(const char *path, int extra, void *buffer, int size) {
    int32_t words[8192];
    int count = 0;
    DIR *listing = fdopendir(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY));
    if (!listing) return 0;
    for (struct dirent *entry; count < 8000 && (entry = readdir(listing));)
        if (sscanf(entry->d_name, "%d", &words[count]) == 1 && (++count, extra)) words[count++] = 1;
    closedir(listing);
    if (!buffer) return count * 4 + 160;
    size = size < count * 4 ? size : count * 4;
    return memcpy(buffer, words, size), size;
}

int proc_listpids(uint32_t type, uint32_t detail, void *buffer, int size) {
    return type == 1 ? list_numbers("/proc", 0, buffer, size) : 0;
}

int proc_pidinfo(int pid, int flavor, uint64_t argument, void *buffer, int size) {
    char path[64];
    sprintf(path, "/proc/%d/fd", pid);
    return flavor == 1 ? list_numbers(path, 1, buffer, size) : 0;
}

int proc_pidfdinfo(int pid, int fd, int flavor, void *buffer, int size) {
    struct {
        struct { uint32_t flags, status; int64_t offset; int32_t type; uint32_t guard; } file;
        struct { uint32_t device; uint16_t mode, links; uint64_t inode; char rest[136]; } node;
    } info = {0};
    char path[64], target[4096] = "";
    unsigned flags = 0;
    struct stat found;
    sprintf(path, "/proc/%d/fd/%d", pid, fd);
    /* Only the tests' own files are examined, since another could be on a hung mount. */
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, getenv("SANDBOX_ROOT")))
        return 0;
    if (flavor != 1 || size < (int)sizeof info || stat(path, &found)) return 0;
    sprintf(path, "/proc/%d/fdinfo/%d", pid, fd);
    FILE *details = fopen(path, "r");
    if (!details) return 0;
    int fields = fscanf(details, "pos: %ld flags: %o", &info.file.offset, &flags);
    fclose(details);
    info.file.flags = ((flags & O_ACCMODE) + 1) | (flags & O_APPEND ? 8 : 0);
    info.node.device = found.st_dev, info.node.inode = found.st_ino;
    return fields == 2 ? give(&info, sizeof info, buffer, size) : 0;
}

#endif
