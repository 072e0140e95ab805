#define _DEFAULT_SOURCE
#include "devices.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "port.h"
#include "system.h"

enum { MAX_UIO_DEVICES = 64, REGISTER_BYTES = 4096, TO_DEVICE = 1, FROM_DEVICE = 2 };

struct buffer frame_store, shared_memory;
static volatile uint32_t *registers;
static int uio;
static const char *bitstream_name;

static bool read_text(const char *path, char *text, size_t room)
{
    int file = open(path, O_RDONLY);
    ssize_t size = file < 0 ? -1 : read(file, text, room - 1);
    if (file >= 0)
        close(file);
    text[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

static const char *attribute_path(const char *buffer, const char *attribute)
{
    static char path[96];
    snprintf(path, sizeof path, "/sys/class/u-dma-buf/%s/%s", buffer, attribute);
    return path;
}

static uint64_t read_attribute(const char *buffer, const char *attribute)
{
    char text[32];
    const char *path = attribute_path(buffer, attribute);
    require(read_text(path, text, sizeof text), path);
    return strtoull(text, NULL, 0);
}

static int open_device(const char *path, int mode)
{
    int file = open(path, mode);
    require(file >= 0, path);
    return file;
}

/* Without O_SYNC the mapping is cached. */
static struct buffer open_buffer(const char *name)
{
    char path[64];
    uint64_t address = read_attribute(name, "phys_addr"), size = read_attribute(name, "size");
    errno = ERANGE;
    require(address + size <= UINT32_MAX, "a buffer lies beyond the payload's 32 bits of address");
    snprintf(path, sizeof path, "/dev/%s", name);
    struct buffer buffer = {
        .area = {address, size & -CACHE_LINE_BYTES},
        .mapped =
            mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, open_device(path, O_RDWR), 0),
    };
    require(buffer.mapped != MAP_FAILED, path);
    buffer.for_cpu = open_device(attribute_path(name, "sync_for_cpu"), O_WRONLY);
    buffer.for_device = open_device(attribute_path(name, "sync_for_device"), O_WRONLY);
    return buffer;
}

static int open_uio(void)
{
    for (unsigned number = 0; number < MAX_UIO_DEVICES; number++) {
        char path[64], name[32];
        snprintf(path, sizeof path, "/sys/class/uio/uio%u/name", number);
        /* Some kernels give the node's address too, after an @. */
        if (read_text(path, name, sizeof name) &&
            !strcmp(strtok(name, "@\n") ?: "", "cloudsieve")) {
            snprintf(path, sizeof path, "/dev/uio%u", number);
            return open_device(path, O_RDWR);
        }
    }
    fputs("No UIO device is named cloudsieve. Apply cloudsieve.dtbo, and load uio_pdrv_genirq with "
          "of_id=generic-uio.\n",
          stderr);
    exit(EXIT_FAILURE);
}

void devices_open(const char *bitstream)
{
    bitstream_name = bitstream;
    uio = open_uio();
    require(!flock(uio, LOCK_EX | LOCK_NB), "another program has the payload");
    registers = mmap(NULL, REGISTER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, uio, 0);
    require(registers != MAP_FAILED, "the payload's registers");
    frame_store = open_buffer("cloudsieve-frames");
    shared_memory = open_buffer("cloudsieve-shared");
}

uint32_t port_read_register(unsigned word) { return registers[word]; }
void port_write_register(unsigned word, uint32_t value) { registers[word] = value; }

void *port_memory(uint32_t address)
{
    return shared_memory.mapped + (address - shared_memory.area.address);
}

/* The driver takes the offset, the size and the direction as one number. */
static void sync_range(int file, unsigned direction, uint32_t offset, uint32_t size)
{
    char command[32];
    uint32_t first = offset & -CACHE_LINE_BYTES, bytes = whole_lines(offset + size) - first;
    int length = snprintf(command, sizeof command, "0x%08X%08X", first, bytes | direction << 2 | 1);
    require(!size || write(file, command, length) == length, "syncing a buffer");
}

void frame_store_clean(uint32_t size) { sync_range(frame_store.for_device, TO_DEVICE, 0, size); }

void port_clean(uint32_t address, uint32_t size)
{
    sync_range(shared_memory.for_device, TO_DEVICE, address - shared_memory.area.address, size);
}

void port_invalidate(uint32_t address, uint32_t size)
{
    sync_range(shared_memory.for_cpu, FROM_DEVICE, address - shared_memory.area.address, size);
}

/* The driver masks the interrupt each time that it comes. */
void port_sleep(uint32_t ticks)
{
    uint32_t word = 1;
    struct pollfd interrupt = {.fd = uio, .events = POLLIN};
    require(write(uio, &word, sizeof word) == sizeof word, "unmasking the interrupt");
    if (poll(&interrupt, 1, ticks / (TICKS_PER_SECOND / 1000) + 1) > 0)
        require(read(uio, &word, sizeof word) == sizeof word, "reading the interrupt");
}

/* The write returns once the FPGA is configured. */
bool port_reload_fpga(void)
{
    int file = bitstream_name ? open("/sys/class/fpga_manager/fpga0/firmware", O_WRONLY) : -1;
    if (file < 0)
        return false;
    bool is_loaded = write(file, bitstream_name, strlen(bitstream_name)) > 0;
    close(file);
    return is_loaded;
}
