// Clocks the Verilated payload, with one memory behind its AXI4 master.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <vector>

#include "Vtop.h"
#include "verilated_syms.h"

struct State {  // Mirrored in payload_simulator.py. Times are in the FPGA's clocks.
    uint8_t *memory;
    uint64_t base, size;
    double latency, clocks_per_byte;
    uint64_t failing_first, failing_end, failing_reads, failing_writes;
    uint64_t silent_from, frozen_from;
    uint64_t clock, busy_until;
    double memory_clocks;
    uint64_t interrupt, busy;
};

constexpr uint64_t WORD_BYTES = 8;
constexpr uint64_t ACCESS_BYTES = 32;  // The memory moves no less, as in one DDR3 burst.
constexpr size_t MAX_WAITING = 16;     // Bursts in each direction.
constexpr uint64_t SETTLE_CLOCKS = 64; // After these, an idle payload no longer changes.
constexpr uint64_t ACCESS_CLOCKS = 64; // Far more than a register takes, unless it is upset.
constexpr uint8_t OKAY = 0, SLVERR = 2, DECERR = 3;

struct Burst {
    uint64_t address, beats;
    uint8_t response;
    double due;  // Of a read's next beat, or of a write's answer.
    std::vector<std::pair<uint64_t, uint8_t>> written;  // Data and strobes.
};

// Only our own payload has this input.
template <class Top>
auto freeze(Top *top, bool frozen) -> decltype(void(top->frozen)) { top->frozen = frozen; }
void freeze(...) {}

struct Simulation {
    State &state;
    VerilatedContext context;
    Vtop top{&context};
    std::deque<Burst> reads, filling, writes;
    double memory_free_at = 0;
    uint64_t idle_clocks = 0;

    explicit Simulation(State &shared) : state(shared) {}

    Burst request(uint64_t address, uint64_t beats, uint64_t &failures) {
        const uint64_t end = address + beats * WORD_BYTES;
        uint8_t response = OKAY;
        if (address < state.base || end > state.base + state.size) {
            response = DECERR;
        } else if (failures && address < state.failing_end && end > state.failing_first) {
            response = SLVERR, failures--;
        }
        return {address, beats, response, 0, {}};
    }

    // Bursts take turns on the memory, whichever way they go. Returns when this one's turn begins.
    double occupy(const Burst &burst) {
        const uint64_t last = burst.address + burst.beats * WORD_BYTES - 1;
        const uint64_t accesses = last / ACCESS_BYTES - burst.address / ACCESS_BYTES + 1;
        const double clocks = accesses * ACCESS_BYTES * state.clocks_per_byte;
        const double start = std::max<double>(state.clock, memory_free_at);
        memory_free_at = start + clocks;
        state.memory_clocks += clocks;
        return start;
    }

    uint8_t *at(uint64_t address) { return state.memory + (address - state.base); }

    void serve_reads(bool answers) {
        top.m_axi_rvalid = answers && !reads.empty() && reads.front().due <= state.clock;
        if (top.m_axi_rvalid) {
            Burst &burst = reads.front();
            if (burst.response == OKAY) memcpy(&top.m_axi_rdata, at(burst.address), WORD_BYTES);
            top.m_axi_rresp = burst.response;
            top.m_axi_rlast = burst.beats == 1;
            if (top.m_axi_rready) {
                burst.address += WORD_BYTES, burst.due += WORD_BYTES * state.clocks_per_byte;
                if (!--burst.beats) reads.pop_front();
            }
        }
        top.m_axi_arready = answers && reads.size() < MAX_WAITING;
        if (top.m_axi_arvalid && top.m_axi_arready) {
            reads.push_back(request(top.m_axi_araddr, top.m_axi_arlen + 1, state.failing_reads));
            reads.back().due = occupy(reads.back()) + state.latency;
        }
    }

    // A write shows in memory only when it is answered, which is the latest that AXI allows.
    void serve_writes(bool answers) {
        top.m_axi_bvalid = answers && !writes.empty() && writes.front().due <= state.clock;
        if (top.m_axi_bvalid) {
            Burst &burst = writes.front();
            top.m_axi_bresp = burst.response;
            if (top.m_axi_bready) {
                if (burst.response == OKAY) store(burst);
                writes.pop_front();
            }
        }
        top.m_axi_awready = answers && filling.size() + writes.size() < MAX_WAITING;
        if (top.m_axi_awvalid && top.m_axi_awready)
            filling.push_back(request(top.m_axi_awaddr, top.m_axi_awlen + 1, state.failing_writes));
        top.m_axi_wready = answers && !filling.empty();
        if (top.m_axi_wvalid && top.m_axi_wready) {
            Burst &burst = filling.front();
            burst.written.emplace_back(top.m_axi_wdata, top.m_axi_wstrb);
            if (burst.written.size() == burst.beats) {
                occupy(burst);
                burst.due = memory_free_at + state.latency;
                writes.push_back(std::move(burst));
                filling.pop_front();
            }
        }
    }

    void store(const Burst &burst) {
        uint8_t *target = at(burst.address);
        for (const auto &[data, strobes] : burst.written)
            for (unsigned byte = 0; byte < WORD_BYTES; byte++, target++)
                if (strobes >> byte & 1) *target = data >> 8 * byte;
    }

    // No output of the payload depends on an input within a clock, so they can be read first.
    void tick() {
        serve_reads(state.clock < state.silent_from);
        serve_writes(state.clock < state.silent_from);
        freeze(&top, state.clock >= state.frozen_from);
        for (int level : {0, 1}) top.clk = level, top.eval();
        state.clock++, idle_clocks++;
        if (top.busy) idle_clocks = 0, state.busy_until = state.clock;
        state.interrupt = top.irq, state.busy = top.busy;
    }
};

extern "C" {

Simulation *payload_open(State *state) {
    auto *sim = new Simulation(*state);
    sim->top.rst = 1;
    sim->tick();
    sim->top.rst = 0;
    sim->top.s_axil_bready = sim->top.s_axil_rready = 1;
    sim->top.s_axil_wstrb = 0xF;
    return sim;
}

void payload_close(Simulation *sim) { delete sim; }

// One AXI4-Lite access. Returns the response above the 32 bits that were read.
uint64_t payload_access(Simulation *sim, uint32_t address, uint32_t is_write, uint32_t value) {
    Vtop &top = sim->top;
    top.s_axil_awaddr = top.s_axil_araddr = address;
    top.s_axil_wdata = value;
    top.s_axil_awvalid = top.s_axil_wvalid = is_write;
    top.s_axil_arvalid = !is_write;
    const uint64_t deadline = sim->state.clock + ACCESS_CLOCKS;
    for (bool taken = false; !taken && sim->state.clock < deadline; sim->tick())
        taken = top.s_axil_awready || top.s_axil_arready;
    top.s_axil_awvalid = top.s_axil_wvalid = top.s_axil_arvalid = 0;
    for (; !top.s_axil_bvalid && !top.s_axil_rvalid; sim->tick())
        if (sim->state.clock >= deadline) return uint64_t{DECERR} << 32;
    const uint64_t response = is_write ? top.s_axil_bresp : top.s_axil_rresp;
    const uint64_t answer = response << 32 | top.s_axil_rdata;
    sim->tick();
    sim->idle_clocks = 0;
    return answer;
}

// Stops early if `irq` rises.
void payload_run(Simulation *sim, uint64_t clocks) {
    State &state = sim->state;
    const uint64_t end = state.clock + clocks;
    while (state.clock < end && sim->idle_clocks < SETTLE_CLOCKS) {
        const bool was_raised = state.interrupt;
        sim->tick();
        if (state.interrupt && !was_raised) return;
    }
    state.clock = end;
}

// As in core_driver.cpp. Only the build for upsets has public variables.
void sim_list(Simulation *sim, void (*report)(const char *, const char *, void *, int, int, int)) {
    for (const auto &[path, scope] : *sim->context.scopeNameMap())
        if (const auto *variables = scope->varsp())
            for (const auto &[name, each] : *variables)
                report(path, name, each.datap(), each.entBits(), each.entSize(),
                       each.totalSize() / each.entSize());
}
}
