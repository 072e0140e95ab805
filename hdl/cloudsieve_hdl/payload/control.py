"""The AXI4-Lite registers, and the supervisor that starts a pass and says how it ended."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cloudsieve_golden import payload
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.interfaces.registers import Command
from cloudsieve_golden.payload import Status
from cloudsieve_hdl.control import REGISTER_PORT
from cloudsieve_hdl.payload.layouts import AXI_LITE, QUEUE_POINTER, SETUP, SETUP_REGISTERS, SLVERR
from cloudsieve_hdl.plumbing import flag, flow, reg

STATUS = data.StructLayout({str(bit.name).lower(): 1 for bit in Status})
ERRORS = ("read_error", "write_error", "overflow", "core_error", "ram_error", "table_error")
# Time for the values that are derived from the setup to settle, and for the core to show as busy.
_START_CLOCKS = 12


class Registers(wiring.Component):
    """Serves the core's registers and the payload's own. An access takes five clocks.

    It answers SLVERR, and changes nothing, for an unknown address, a partial write, a write to a
    register that is only read, and a write that would disturb a running pass.
    """

    bus: In(AXI_LITE)
    core: Out(REGISTER_PORT)
    setup: Out(SETUP, init={"timeout": payload.DEFAULT_TIMEOUT})
    commanded: Out(1)
    status: In(STATUS)
    progress: In(32)
    digest: In(32)
    queue_moved: In(flow(QUEUE_POINTER))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, core = self.bus, self.core
        address = Signal(payload.ADDRESS_BITS, reset_less=True)
        value = Signal(32, reset_less=True)
        is_write = Signal(reset_less=True)
        whole = Signal(reset_less=True)
        refused = Signal(reset_less=True)
        command = registers.REGISTERS["command"].address

        def among(writable_only: bool) -> Value:
            entries = [*registers.REGISTERS.values(), *payload.REGISTERS.values()]
            return address.matches(
                *(
                    entry.address + word
                    for entry in entries
                    for word in range(entry.words)
                    if entry.writable or not writable_only
                )
            )

        acting, own_word = Signal(), self._read(m, address)
        with m.FSM():
            with m.State("IDLE"):
                writes = bus.awvalid & bus.wvalid
                m.d.sync += address.eq(Mux(writes, bus.awaddr, bus.araddr)[2:])
                m.d.sync += [is_write.eq(writes), value.eq(bus.wdata), whole.eq(bus.wstrb.all())]
                with m.If(writes | bus.arvalid):
                    m.next = "CHECK"
            with m.State("CHECK"):
                m.d.comb += [bus.awready.eq(is_write), bus.wready.eq(is_write)]
                m.d.comb += bus.arready.eq(~is_write)
                stops = (address == command) & (value[:2] == Command.STOP)
                harmless = stops | (address == payload.REGISTERS["interrupt"].address)
                may_write = among(True) & whole & (harmless | ~self.status.busy)
                m.d.sync += refused.eq(~Mux(is_write, may_write, among(False)))
                m.next = "ACT"
            with m.State("ACT"):
                m.d.comb += acting.eq(1)
                m.next = "WAIT"
            with m.State("WAIT"):  # The core sees the access in this clock.
                m.next = "COLLECT"
            with m.State("COLLECT"):
                m.d.sync += bus.rdata.eq(
                    Mux(address >= payload.FIRST_ADDRESS, own_word, core.read_data)
                )
                m.d.sync += [bus.bvalid.eq(is_write), bus.rvalid.eq(~is_write)]
                m.next = "ANSWER"
            with m.State("ANSWER"):
                with m.If(Mux(is_write, bus.bready, bus.rready)):
                    m.d.sync += [bus.bvalid.eq(0), bus.rvalid.eq(0)]
                    m.next = "IDLE"
        m.d.comb += [bus.bresp.eq(refused * SLVERR), bus.rresp.eq(refused * SLVERR)]

        writing = acting & is_write & ~refused
        m.d.sync += [
            core.address.eq(address),
            core.write.eq(writing & (address < payload.FIRST_ADDRESS)),
            core.write_data.eq(value),
            self.commanded.eq(core.write & (address == command)),
        ]

        for at, word in self._words(SETUP_REGISTERS).items():
            with m.If(flag(m, writing & (address == at))):
                m.d.sync += word.eq(value)
        moved = self.queue_moved
        for queue, pointer in enumerate(self.setup.queue_next):
            with m.If(moved.valid & (moved.payload.queue == queue)):
                m.d.sync += pointer.eq(moved.payload.address)
        return m

    def _words(self, entries: dict[str, registers.Register]) -> dict[int, Value]:
        shown = {
            "identity": Const(payload.IDENTITY, 32),
            "status": self.status,
            "progress": self.progress,
            "digest": self.digest,
        }
        found = {}
        for name, entry in entries.items():
            bits = Value.cast(self.setup[name] if entry.writable else shown[name])
            for word in range(entry.words):
                found[entry.address + word] = bits[word * entry.bits : (word + 1) * entry.bits]
        return found

    def _read(self, m: Module, address: Value) -> Value:
        """One of the payload's own registers, one clock after ``address``."""
        words = self._words(payload.REGISTERS)
        banks = []
        for first in range(payload.FIRST_ADDRESS, max(words) + 1, 8):
            bank = Signal(32, name=f"bank{first}", reset_less=True)
            with m.Switch(address[:3]):
                for at in range(8):
                    with m.Case(at):
                        m.d.sync += bank.eq(words.get(first + at, 0))
            banks.append(bank)
        return Cat(banks).word_select(address[3:-1], 32)


class Supervisor(wiring.Component):
    """Holds the DMA in ``clear`` between passes. Every pass ends with the bus quiet, if it can.

    Each input that is named as an error in `Status` ends the pass when it pulses.
    """

    def __init__(self) -> None:
        inputs = ("commanded", "core_busy", "moving", "drained", "incomplete", "quiet", *ERRORS)
        super().__init__(
            {
                "setup": In(SETUP),
                **dict.fromkeys(inputs, In(1)),
                "clear": Out(1, init=1),
                "flush": Out(1),
                "halt": Out(1),
                "status": Out(STATUS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        status, command = self.status, self.setup.command
        still = Signal.like(self.setup.timeout, reset_less=True)  # Clocks since anything moved.
        starting = Signal(range(_START_CLOCKS))
        stopped = Signal()
        timed_out = flag(m, still == self.setup.timeout)
        m.d.sync += still.eq(Mux(self.moving | self.clear | timed_out, 0, still + 1))
        with m.If(~self.clear):
            m.d.sync += [status[name].eq(status[name] | getattr(self, name)) for name in ERRORS]
            m.d.sync += status.timeout.eq(status.timeout | timed_out)
        must_end = reg(m, Cat(status[name] for name in ERRORS).any() | status.timeout | stopped)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += [starting.eq(0), stopped.eq(0)]
                with m.If(self.commanded & command.matches(Command.SURVEY, Command.ENCODE)):
                    m.next = "START"
            with m.State("START"):
                m.d.sync += starting.eq(starting + 1)
                with m.If(starting == _START_CLOCKS - 1):
                    m.d.sync += self.clear.eq(0)
                    m.next = "RUN"
            with m.State("RUN"):
                with m.If(must_end):
                    m.next = "HALT"
                with m.Elif(~self.core_busy):
                    m.next = "FLUSH"
            with m.State("FLUSH"):  # The core has ended; its last output is on its way to memory.
                with m.If(must_end):
                    m.next = "HALT"
                with m.Elif(self.drained):
                    m.d.sync += status.core_error.eq(status.core_error | self.incomplete)
                    m.next = "HALT"
            with m.State("HALT"):  # AXI cannot take back a request, so those that are out must end.
                with m.If(self.quiet):
                    m.d.sync += [status.done.eq(~stopped), self.clear.eq(1)]
                    m.next = "IDLE"
                with m.Elif(timed_out):
                    m.d.sync += status.done.eq(1)
        with m.If(self.commanded):
            m.d.sync += [status.eq(0), stopped.eq(~fsm.ongoing("IDLE"))]
        m.d.sync += [
            status.busy.eq(~fsm.ongoing("IDLE") & ~(fsm.ongoing("HALT") & self.quiet)),
            self.flush.eq(fsm.ongoing("FLUSH")),
            self.halt.eq(fsm.ongoing("HALT")),
        ]
        return m
