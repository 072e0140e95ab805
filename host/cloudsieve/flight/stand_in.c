/* Preloaded into cloudsieve-payload under qemu-arm, in place of the kernel's UIO and u-dma-buf.
 * Each use of their files goes to stand_in.py as a line of text, and comes back as a number. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_FILES = 256, PAGE = 4096, THUMB_STATE = 1 << 5 };

static char paths[MAX_FILES][96]; /* of the open files that are the drivers' */
static uintptr_t registers;

static const char *path_of(int file) { return file >= 0 && file < MAX_FILES ? paths[file] : ""; }
static int is_uio(int file) { return !strncmp(path_of(file), "/dev/uio", 8); }

static int64_t ask(const char *format, ...)
{
    char line[256];
    int64_t answer;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int host = atoi(getenv("STAND_IN_SOCKET"));
    syscall(SYS_write, host, line, length);
    if (syscall(SYS_read, host, &answer, sizeof answer) != sizeof answer)
        _exit(EXIT_FAILURE);
    return answer;
}

int open64(const char *path, int flags, ...)
{
    char moved[4096];
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    int is_drivers = !strncmp(path, "/sys/class/", 11) || !strncmp(path, "/dev/uio", 8) ||
                     !strncmp(path, "/dev/cloudsieve-", 16);
    snprintf(moved, sizeof moved, "%s%s", is_drivers ? getenv("STAND_IN_ROOT") : "", path);
    int file = syscall(SYS_openat, AT_FDCWD, moved, flags | O_LARGEFILE, mode);
    if (is_drivers && file >= 0 && file < MAX_FILES)
        snprintf(paths[file], sizeof paths[file], "%s", path);
    return file;
}

int close(int file)
{
    if (*path_of(file))
        *paths[file] = '\0';
    return syscall(SYS_close, file);
}

ssize_t write(int file, const void *bytes, size_t size)
{
    if (!*path_of(file))
        return syscall(SYS_write, file, bytes, size);
    errno = is_uio(file) ? -ask("unmask %u", *(const uint32_t *)bytes)
                         : -ask("write %s %.*s", paths[file], (int)size, bytes);
    return errno ? -1 : (ssize_t)size;
}

ssize_t read(int file, void *bytes, size_t size)
{
    if (!is_uio(file))
        return syscall(SYS_read, file, bytes, size);
    *(uint32_t *)bytes = ask("count");
    return sizeof(uint32_t);
}

int poll(struct pollfd *files, nfds_t count, int milliseconds)
{
    if (!is_uio(files->fd))
        return syscall(SYS_poll, files, count, milliseconds);
    return files->revents = ask("wait %d", milliseconds);
}

/* The registers' page faults, and this carries out the load or store. Its register is named by the
 * lowest 3 bits of a short Thumb instruction, and by bits 12 to 15 of a long one or an ARM one. */
static void carry_out_access(int number, siginfo_t *fault, void *context)
{
    mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
    uintptr_t offset = (uintptr_t)fault->si_addr - registers;
    if (offset >= PAGE) {
        signal(number, SIG_DFL);
        return;
    }
    const uint16_t *halves = (const uint16_t *)cpu->arm_pc;
    int is_thumb = cpu->arm_cpsr & THUMB_STATE, is_short = is_thumb && halves[0] < 0xE800;
    uint32_t code = is_thumb ? (uint32_t)halves[0] << 16 | halves[1] : *(const uint32_t *)halves;
    unsigned long *value = &cpu->arm_r0 + (is_short ? halves[0] & 7 : code >> 12 & 15);
    if (is_short ? halves[0] >> 11 & 1 : code >> 20 & 1)
        *value = ask("load %u", offset);
    else
        ask("store %u %lu", offset, *value);
    cpu->arm_pc += is_short ? 2 : 4;
}

void *mmap64(void *wanted, size_t size, int protection, int flags, int file, off64_t offset)
{
    void *mapped = (void *)syscall(SYS_mmap2, wanted, size, is_uio(file) ? PROT_NONE : protection,
                                   flags, file, (long)(offset / PAGE));
    if (is_uio(file)) {
        registers = (uintptr_t)mapped;
        struct sigaction action = {.sa_sigaction = carry_out_access, .sa_flags = SA_SIGINFO};
        sigaction(SIGSEGV, &action, NULL);
    }
    return mapped;
}
