"""The cycle model on sequences counted by hand from the table in timing.py."""

import pytest
from elftools.elf.elffile import ELFFile

from cloudsieve.arm.connect import built_image
from cloudsieve.arm.emulator.board import Core
from cloudsieve_firmware.build import LINKER_SCRIPT, link_commands

DATA, STACK, RETURN = 0x8000, 0x9000, 3  # r0 points at zeros; every sequence ends in a branch.

ARM = {
    "add r1, r1, r2; eor r1, r1, r1, lsl #3; clz r2, r1": 3,
    "mov r1, r2, lsl r3; add r1, r1, r2, asr r3": 2 + 2,
    "ldr r1, [r0]; add r2, r1, #1": 1 + 1 + 1,
    "ldr r1, [r0]; mov r3, #0; add r2, r1, #1": 3,
    "ldr r1, [r0]; mov r1, #0": 2,
    "ldr r1, [r0]; str r1, [r0]": 1 + 1 + 1,
    "ldr r1, [r0]; ldr r2, [r0, r1]": 1 + 1 + 1,
    "ldr r1, [r0], #4; ldr r2, [r0]": 2,
    "ldrb r1, [r0]; cmp r1, #0": 1 + 2 + 1,
    "ldrh r1, [r0]; ldrsb r2, [r0]; ldrsh r3, [r0]; mov r1, r3": 3 + 2 + 1,
    "ldrb r1, [r0]; mov r2, #0; cmp r1, #0": 1 + 1 + 1 + 1,
    "ldrb r1, [r0]; mov r2, #0; mov r3, #0; cmp r1, #0": 4,
    "ldrb r1, [r0]; mul r2, r3, r4; cmp r1, #0": 1 + 2 + 1,
    "ldrb r1, [r0]; mov r2, r1; mov r3, r1": 1 + 2 + 1 + 1,
    "ldrb r1, [r0]; ldrb r2, [r0]; mov r3, r1; mov r4, r2": 2 + 1 + 2,
    "ldr r2, [r0, r1, lsl #2]; strb r1, [r0, r1, lsr #1]; ldr r3, [r0, r1]": 2 + 2 + 1,
    "ldrd r2, r3, [r0]; mov r1, r2; ldm r0, {r1-r5}; mov r1, r4": 2 + 1 + 5 + 1,
    "strb r1, [r0]; strh r1, [r0]; str r1, [r0]": 3,
    "ldrd r2, r3, [r0]; add r2, r2, r3; strd r2, r3, [r0]": 2 + 1 + 1 + 2,
    "ldm r0, {r1-r5}; add r1, r5, r5; stm r0, {r1-r3}": 5 + 1 + 1 + 3,
    "ldmib r0, {r1}; stmib r0, {r2}": 2 + 2,
    "smlabb r1, r2, r3, r1; smlatt r1, r2, r3, r1; smlawb r1, r2, r3, r1": 3,
    "smlabb r1, r2, r3, r1; add r2, r1, r1": 1 + 1 + 1,
    "smulbb r1, r2, r3; smulwt r4, r2, r1": 1 + 1 + 1,
    "ldr r1, [r0]; smlabb r1, r2, r3, r1": 1 + 1 + 1,
    "mul r1, r2, r3; mla r1, r2, r3, r1": 2 + 2,
    "mul r1, r2, r3; mla r4, r1, r3, r2": 2 + 1 + 2,
    "smull r1, r2, r3, r4; smlal r1, r2, r3, r4": 3 + 1 + 3,
    "umull r1, r2, r3, r4; mov r5, r3": 3 + 1,
    "cmp r0, r0; mulne r1, r2, r3; ldmne r0, {r1-r5}; movne r1, r2, lsl r3": 4,
    "cmp r0, r0; muleq r1, r2, r3; ldmeq r0, {r1-r5}": 1 + 2 + 5,
    "cmp r0, r0; ldrbne r1, [r0]; add r1, r1, #1": 3,
    "cmp r0, #1; bls 1f; bgt 1f; nop; 1:": 1 + 1 + 3,
    "mov r1, #4; 1: subs r1, r1, #1; bne 1b": 1 + 4 + 3 * 3 + 1,
    "push {r4, lr}; bl 1f; pop {r4, lr}; b 2f; 1: mov pc, lr; 2:": 2 + 3 + 3 + 2 + 3,
    "adr r1, 1f; push {r1, r2}; pop {r2, r3}; str r1, [r0]; ldr pc, [r0]; 1:": 1 + 2 + 2 + 1 + 4,
}
THUMB = {
    "movs r1, #1; adds r1, r1, r2; lsls r1, r1, #2; mov r8, r1": 4,
    "lsls r1, r2; asrs r1, r2": 2 + 2,
    "ldr r1, [r0]; adds r1, #1; ldr r2, [sp]; movs r2, #0": 1 + 1 + 1 + 1 + 1,
    "ldrb r1, [r0]; strb r1, [r0]; ldrh r1, [r0]; cmp r1, r2": 4 + 4,
    "movs r1, #0; ldrsh r2, [r0, r1]; str r2, [r0, r1]": 1 + 1 + 2 + 1,
    "muls r1, r2; adds r1, r1, r1": 2 + 1 + 1,
    "push {r1-r3}; pop {r1-r3}; stm r0!, {r1}; ldm r0!, {r1-r4}": 3 + 3 + 2 + 4,
    "push {r1-r3}; pop {r1-r3}; adds r3, #1": 3 + 3 + 1 + 1,
    "movs r1, #3; 1: subs r1, #1; bne 1b": 1 + 3 + 2 * 3 + 1,
    "mov r4, lr; bl 1f; mov lr, r4; b 2f; 1: push {lr}; pop {pc}; 2:": 1 + 4 + 2 + 5 + 1 + 3,
}
CASES = [(".arm", *case) for case in ARM.items()] + [(".thumb", *case) for case in THUMB.items()]


@pytest.fixture(scope="module")
def assembled():
    """Each sequence's code, at its own multiple of 256 bytes."""
    source = ".syntax unified\n.global _start\n_start:\n"
    for state, text, _ in CASES:
        source += f".balign 256\n{state}\n{text}\nbx lr\n"
    script = b"SECTIONS { .text 0x1000 : { KEEP(*(.text)) } }"
    files = {"cases.S": f"{source}.balign 256\n".encode(), LINKER_SCRIPT: script}
    with built_image(files, link_commands(["cases.S"], [])).open("rb") as stream:
        return ELFFile(stream).get_section_by_name(".text").data()


@pytest.mark.parametrize("index", range(len(CASES)), ids=[text for _, text, _ in CASES])
def test_a_counted_sequence(assembled, index):
    state, _, cycles = CASES[index]
    code, core, is_thumb = assembled[256 * index :][:256], Core(), state == ".thumb"
    core.engine.mem_map(0, 0x10000)
    core.engine.mem_write(0x1000, code)
    core.time_code(0x1000, code, is_thumb=is_thumb)
    assert core.call(0x1000 | is_thumb, DATA, stack=STACK) == cycles + RETURN
