/* The image that a host drives over the serial link. */
#include "service.h"
#include "versatile.h"

int main(void)
{
    struct arena pool = versatile_init();
    service_init(pool.next, pool.left);
    service_run();
}
