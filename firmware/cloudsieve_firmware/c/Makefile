# make              build/libflight.a, the flight program for bare metal, and for the ARM926 also
#                   build/firmware.elf, which serves the hardware engine
# make CPU=cortex-m7      or rv32imc; the default is arm926. For any other, set CROSS_CC and CROSS_AR
# make linux        build/cloudsieve-payload, the flight program as a service, and
#                   build/cloudsieve-arm, for the hardware engine; set CC for a cross compiler
include flags.mk

CPU ?= $(if $(CROSS_CC),other,arm926)
CPU := $(CPU)
ARM_AR ?= arm-none-eabi-ar
ifeq ($(CPU),arm926)
ARM_CC ?= arm-none-eabi-gcc -mcpu=arm926ej-s
CROSS_KERNELS = $(or $(KERNELS),kernels/armv5te.S)
else ifeq ($(CPU),cortex-m7)
ARM_CC ?= arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb
else ifeq ($(CPU),rv32imc)
CROSS_CC ?= riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32
CROSS_AR ?= riscv64-unknown-elf-ar
else ifeq ($(CROSS_CC),)
$(error CPU is arm926, cortex-m7 or rv32imc; for another, set CROSS_CC and CROSS_AR)
endif
CROSS_CC ?= $(ARM_CC)
CROSS_AR ?= $(ARM_AR)
# KERNELS=kernels/armv5te.S suits any 32-bit ARM that has the ARM instruction set, as a Zynq has.
HOST_KERNELS = $(or $(KERNELS),kernels/portable.c)
CROSS_KERNELS ?= $(HOST_KERNELS)
CFLAGS ?= -O2

CORE = $(wildcard core/*.c)
SERVICE = $(wildcard service/*.c)
PROGRAM = $(CORE) $(wildcard flight/*.c downlink/*.c operator/*.c program/*.c)
LINUX_BENCH = ports/linux/bench.c ports/linux/system.c
LINUX_FLIGHT = $(filter-out %/bench.c,$(wildcard ports/linux/*.c)) ports/files/posix.c
HEADERS = $(wildcard */*.h */*.inc ports/*/*.h)
BARE_METAL = $(COMMON_FLAGS) -ffreestanding -nostdlib
HOSTED = $(COMMON_FLAGS) -D_FILE_OFFSET_BITS=64 $(CFLAGS)

# Each compiler and set of flags has a folder of its own, so no object serves another processor.
folder_for = build/$(firstword $(shell echo '$(subst ',,$(1))' | cksum))
CROSS := $(call folder_for,$(CROSS_CC) $(BARE_METAL) $(CROSS_KERNELS))
HOST := $(call folder_for,$(CC) $(HOSTED))
# The linker script leaves an object in flash if its name ends in flash.o.
cross_objects = $(patsubst %,$(CROSS)/%.o,$(filter-out $(FLASH_UNITS),$(1))) \
	$(patsubst %,$(CROSS)/%.flash.o,$(filter $(FLASH_UNITS),$(1)))
host_objects = $(patsubst %,$(HOST)/%.o,$(1))

# These are always linked again, since the last ones may have been for another processor.
.PHONY: build/libflight.a build/firmware.elf build/cloudsieve-payload build/cloudsieve-arm
.PHONY: all linux clean
all: build/libflight.a $(if $(filter arm926,$(CPU)),build/firmware.elf)
linux: build/cloudsieve-payload build/cloudsieve-arm
clean:
	rm -rf build

# On the ARM9, only the loops over cells are ARM code; the rest is Thumb, to save RAM.
ifeq ($(CROSS_KERNELS),kernels/armv5te.S)
TUNING = -mthumb -Os
$(call cross_objects,$(FAST_UNITS)): TUNING = -marm -O2
else
TUNING = -O2
endif

CROSS_COMPILE = mkdir -p $(@D) && $(CROSS_CC) $(BARE_METAL) $(TUNING) -c $< -o $@
$(CROSS)/%.o: % $(HEADERS)
	$(CROSS_COMPILE)
$(CROSS)/%.flash.o: % $(HEADERS)
	$(CROSS_COMPILE)

$(HOST)/%.o: % $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(HOSTED) -c $< -o $@

build/firmware.elf: $(call cross_objects,$(CORE) $(SERVICE) $(CROSS_KERNELS) $(VERSATILE) \
		ports/versatile/service_main.c) ports/versatile/link.ld
	$(CROSS_CC) $(BARE_METAL) -T ports/versatile/link.ld $(filter %.o,$^) -lgcc -o $@

build/libflight.a: $(call cross_objects,$(PROGRAM) $(CROSS_KERNELS))
	rm -f $@
	$(CROSS_AR) rcs $@ $^

build/cloudsieve-payload: $(call host_objects,$(PROGRAM) $(HOST_KERNELS) $(LINUX_FLIGHT))
	$(CC) $(CFLAGS) $^ -o $@

build/cloudsieve-arm: $(call host_objects,$(CORE) $(SERVICE) $(HOST_KERNELS) $(LINUX_BENCH))
	$(CC) $(CFLAGS) $^ -o $@
