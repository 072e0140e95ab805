/* The image that runs the downlink queue in the emulator. The host gives orders over the UART. */
#include "../../downlink/pass.h"
#include "../../downlink/telecommands.h"
#include "bench_port.h"
#include "versatile.h"

/* An order is a letter, and the host's bytes for it. */
struct queue_order {
    uint32_t letter, size;
    uint8_t *bytes;
};

struct whole_source {
    struct source source;
    const uint8_t *bytes;
};

static const uint8_t *whole_at(struct source *source, uint32_t offset, uint32_t *run)
{
    *run = source->size - offset;
    return ((struct whole_source *)source)->bytes + offset;
}

static uint32_t carry_out(struct queue *queue, struct queue_order order, struct arena pool)
{
    const size_t fixed = sizeof(struct pass_settings);
    void *bytes = order.bytes;
    if (order.letter == 'A')
        return queue_add(queue, &(struct whole_source){{order.size, whole_at}, bytes}.source);
    if (order.letter == 'D')
        return queue_discard(queue, bytes);
    if (order.letter == 'T')
        return telecommand_obey(queue, bytes, order.size);
    if (order.letter == 'P')
        return pass_send(queue, bytes, order.bytes + fixed, order.size - fixed, pool);
    if (order.letter == 'R')
        queue_make_room(queue);
    else if (order.letter == 'C')
        queue_configure(queue, bytes);
    else if (order.letter == 'F')
        queue_figures(queue, bytes);
    return port_fixed_bytes();
}

int main(void)
{
    struct arena pool = versatile_init();
    for (struct queue *queue = NULL;;) {
        struct queue_order order;
        for (size_t count = 0; (count += port_read((uint8_t *)&order + count,
                                                   sizeof order - count)) < sizeof order;) {
            port_kick_watchdog();
            port_idle();
        }
        uint32_t reply;
        if (order.letter == 'O') { /* The queue's RAM follows its settings. */
            struct arena ram = {order.bytes + sizeof(struct queue_settings), order.size};
            queue = queue_open((void *)order.bytes, &ram);
            reply = order.size - ram.left;
        } else {
            reply = carry_out(queue, order, pool);
        }
        port_write((const uint8_t *)&reply, sizeof reply);
    }
}
