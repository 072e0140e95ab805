"""One image takes a frame through the sequencer and the downlink queue to space packets."""

from contextlib import closing, contextmanager

from cloudsieve.arm.emulator.doorbell import Folder
from cloudsieve.arm.emulator.queue import EmulatedQueue
from cloudsieve.arm.emulator.testbed import Spacecraft
from cloudsieve.ground.downlink import UNLIMITED, pass_settings
from cloudsieve.mission import Link
from cloudsieve.pipeline.flight import memory_for
from cloudsieve_golden.downlink.layout import QueueSettings
from cloudsieve_golden.downlink.queue import Queue
from cloudsieve_hdl.build import Build
from tests.firmware.test_flight import SPEEDS, two_segments

SETTINGS = QueueSettings(memory_bytes=UNLIMITED, apid=0x100, max_scenes=4)


@contextmanager
def spacecraft(files):
    memory = memory_for(two_segments()[0], SPEEDS)
    with closing(Spacecraft(memory, SPEEDS, Build(), program="flight and queue")) as craft:
        yield EmulatedQueue(SETTINGS, files, craft.arm), memory


def packets_of(queue):
    queue.fill_pass(pass_settings(Link(), 100_000), (packets := []).append)
    return packets


def golden_packets():
    (queue := Queue(SETTINGS)).add(two_segments()[1])
    return packets_of(queue)


def test_a_frame_comes_out_as_the_golden_packets(tmp_path):
    with spacecraft(Folder(tmp_path)) as (queue, _):
        assert queue.fly()
        assert packets_of(queue) == golden_packets() != []
        board = queue.board
        assert board.read_word(board.symbols["ram_start"] + 32) == 0xDEADC0DE, "the stack is deep"


def test_a_file_that_is_not_whole_stays_out_of_the_queue(tmp_path):
    with spacecraft(Folder(tmp_path)) as (queue, memory):
        memory.mailbox.order.extents.bytes = 8 * 9
        assert not queue.fly()
        assert memory.mailbox.report.parts_done == 1
        assert not queue.figures().scenes and not packets_of(queue)
