// Clocks the Verilated core and moves beats between its ports and the caller's arrays.
#include <cstdint>
#include <cstring>

#include "Vtop.h"
#include "verilated_syms.h"

struct Transfer {  // Mirrored in simulator.py. Each count says how much is left.
    const uint64_t *pixels;
    uint64_t pixel_count;
    const uint8_t *mask;
    uint64_t mask_rows;
    uint8_t *output;
    uint64_t output_room;
    uint64_t cycles;
    uint32_t stall_in_256;  // how often each port holds back
    uint32_t random;
};

constexpr int MASK_ROW_BYTES = 9;

struct Simulation {
    VerilatedContext context;
    Vtop top{&context};

    void settle() {
        top.clk = 0;
        top.eval();
    }
    void rise() {
        top.clk = 1;
        top.eval();
    }
    void tick() {
        settle();
        rise();
    }
};

extern "C" {

void sim_reset(Simulation *sim) {
    sim->top.rst = 1;
    sim->tick();
    sim->top.rst = 0;
}

Simulation *sim_open() {
    auto *sim = new Simulation;
    sim_reset(sim);
    return sim;
}

void sim_close(Simulation *sim) { delete sim; }

uint32_t sim_access(Simulation *sim, uint32_t address, uint32_t write, uint32_t value) {
    sim->top.reg_address = address;
    sim->top.reg_write = write;
    sim->top.reg_write_data = value;
    sim->tick();
    sim->top.reg_write = 0;
    return sim->top.reg_read_data;
}

// Returns true once the input is gone or, if there was none, once the core is no longer busy.
// Returns false if the output buffer or the allowed cycles run out first.
bool sim_run(Simulation *sim, Transfer *left) {
    Vtop &top = sim->top;
    const bool feeding = left->pixel_count || left->mask_rows;
    bool finished = false;
    while (!finished && left->cycles && left->output_room >= 8) {
        left->cycles--;
        left->random = left->random * 1664525u + 1013904223u;
        const uint32_t dice = left->random ^ left->random >> 16;
        auto goes = [&](int port) { return (dice >> 8 * port & 255) >= left->stall_in_256; };
        if (left->pixel_count && goes(0)) {
            top.s_axis_pixels_tvalid = 1;
            top.s_axis_pixels_tdata = *left->pixels;
        }
        if (left->mask_rows && goes(1)) {
            top.s_axis_mask_tvalid = 1;
            memcpy(top.s_axis_mask_tdata.data(), left->mask, MASK_ROW_BYTES);
        }
        top.m_axis_cells_tready = top.m_axis_records_tready = goes(2);
        sim->settle();

        const bool took_pixel = top.s_axis_pixels_tvalid && top.s_axis_pixels_tready;
        const bool took_mask = top.s_axis_mask_tvalid && top.s_axis_mask_tready;
        uint64_t word = 0, bytes = 0;
        if (top.m_axis_cells_tvalid && top.m_axis_cells_tready) {
            word = top.m_axis_cells_tdata, bytes = 4;
        } else if (top.m_axis_records_tvalid && top.m_axis_records_tready) {
            word = top.m_axis_records_tdata, bytes = __builtin_popcount(top.m_axis_records_tkeep);
        }
        memcpy(left->output, &word, 8);
        left->output += bytes, left->output_room -= bytes;
        sim->rise();

        if (took_pixel) top.s_axis_pixels_tvalid = 0, left->pixels++, left->pixel_count--;
        if (took_mask) top.s_axis_mask_tvalid = 0, left->mask += MASK_ROW_BYTES, left->mask_rows--;
        finished = feeding ? !left->pixel_count && !left->mask_rows : !top.busy;
    }
    // Nothing may move while the caller is away and other calls clock the core.
    top.s_axis_pixels_tvalid = top.s_axis_mask_tvalid = 0;
    top.m_axis_cells_tready = top.m_axis_records_tready = 0;
    return finished;
}

// Reports each variable that the Verilog marks public: none, except in the probed build.
void sim_list(Simulation *sim, void (*report)(const char *, const char *, void *, int, int, int)) {
    for (const auto &[path, scope] : *sim->context.scopeNameMap()) {
        if (!scope->varsp()) continue;
        for (const auto &[name, variable] : *scope->varsp()) {
            const int words = variable.totalSize() / variable.entSize();
            report(path, name, variable.datap(), variable.entBits(), variable.entSize(), words);
        }
    }
}
}
