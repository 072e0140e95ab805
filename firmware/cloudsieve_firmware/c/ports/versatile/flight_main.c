/* The image that flies a scene on the testbed. After a reset it begins the same order again. */
#include "../testbed/testbed.h"
#include "bench_port.h"
#include "versatile.h"

int main(void)
{
    struct arena pool = versatile_init();
    testbed_run(pool.next, pool.left);
    for (;;) {
        port_idle();
        port_kick_watchdog();
    }
}
