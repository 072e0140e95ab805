/* The image that runs the downlink queue in the emulator. The host gives orders over the UART,
 * and plays mass memory and the radio behind one register, as a DMA engine would. */
#include "../../downlink/pass.h"
#include "../../downlink/telecommands.h"
#include "handover.h"
#include "bench_port.h"
#include "versatile.h"

#define DOORBELL (*(volatile uint32_t *)TESTBED_DOORBELL_ADDRESS)

/* Only the image that also holds the sequencer defines it. */
__attribute__((weak)) bool fly_into_queue(struct queue *queue, struct arena pool);

/* The host reads this at the address written to the doorbell, and may fill `bytes`. */
struct transfer {
    uint32_t operation, file, slot, offset;
    const void *bytes;
    uint32_t size;
};

static void ring(struct transfer transfer)
{
    __asm__ volatile("" : : "r"(&transfer) : "memory");
    DOORBELL = (uint32_t)&transfer;
    __asm__ volatile("" : : "r"(&transfer) : "memory");
}

void mass_read(enum mass_file file, uint32_t slot, uint32_t offset, void *bytes, size_t size)
{
    ring((struct transfer){'r', file, slot, offset, bytes, size});
}

void mass_write(enum mass_file file, uint32_t slot, uint32_t offset, const void *bytes, size_t size)
{
    ring((struct transfer){'w', file, slot, offset, bytes, size});
}

void mass_remove(enum mass_file file, uint32_t slot)
{
    ring((struct transfer){'x', file, slot, 0, NULL, 0});
}

void mass_finish_scene(uint32_t slot)
{
    ring((struct transfer){'f', MASS_SCENE, slot, 0, NULL, 0});
}

uint32_t mass_scene_bytes(uint32_t slot)
{
    uint32_t size = 0;
    ring((struct transfer){'s', MASS_SCENE, slot, 0, &size, sizeof size});
    return size;
}

void radio_send(const uint8_t *packet, size_t size)
{
    ring((struct transfer){'t', 0, 0, 0, packet, size});
}

void note_given_up(const uint8_t *file_id)
{
    ring((struct transfer){'g', 0, 0, 0, file_id, QUEUE_ID_BYTES});
}

static void receive(void *to, size_t size)
{
    for (size_t count = 0; (count += port_read((uint8_t *)to + count, size - count)) < size;) {
        port_kick_watchdog();
        port_idle();
    }
}

int main(void)
{
    static struct queue queue;
    static union {
        struct queue_settings queue;
        struct pass_settings pass;
        uint32_t slot;
        uint8_t packet[QUEUE_MAX_COMMAND_BYTES];
    } argument;
    struct arena pool = versatile_init();
    for (;;) {
        uint16_t order[2]; /* A letter, and the size of its argument. */
        uint32_t reply = 0;
        receive(order, sizeof order);
        receive(&argument, min(order[1], sizeof argument));
        if (order[0] == 'O')
            queue_open(&queue, &argument.queue);
        else if (order[0] == 'F')
            reply = queue_free_slot(&queue);
        else if (order[0] == 'A')
            queue_add(&queue, argument.slot);
        else if (order[0] == 'T')
            reply = telecommand_obey(&queue, argument.packet, order[1]);
        else if (order[0] == 'P')
            reply = pass_send(&queue, &argument.pass, pool);
        else if (order[0] == 'S' && fly_into_queue)
            reply = fly_into_queue(&queue, pool);
        else if (order[0] == 'M')
            reply = port_fixed_bytes();
        port_write((const uint8_t *)&reply, sizeof reply);
    }
}
