/* The flight program on the testbed. Each byte on the UART says that the mailbox holds a call. */
#include "../testbed/testbed.h"
#include "bench_port.h"
#include "versatile.h"

int main(void)
{
    struct arena pool = versatile_init();
    testbed_open(pool.next, pool.left);
    for (uint8_t byte;; port_kick_watchdog()) {
        if (port_read(&byte, 1))
            testbed_call();
        else
            port_idle();
    }
}
