#include "mission.h"

enum { TABLE_BYTES_A_COLUMN = 2 * LANES * sizeof(uint16_t) };

static bool sections_fit(const struct mission_head *mission)
{
    const struct area *sections[] = {&mission->names, &mission->metadata, &mission->tables,
                                     &mission->regions, &mission->model};
    for (unsigned index = 0; index < sizeof sections / sizeof *sections; index++) {
        struct area section = *sections[index];
        if (section.address % MISSION_ALIGNMENT || section.address > mission->bytes ||
            section.bytes > mission->bytes - section.address)
            return false;
    }
    return true;
}

bool mission_is_sound(const struct mission_head *mission, size_t size)
{
    const size_t checked_from = offsetof(struct mission_head, crc) + sizeof mission->crc;
    if ((uintptr_t)mission % MISSION_ALIGNMENT || size < sizeof *mission ||
        mission->magic != MISSION_MAGIC || mission->version != MISSION_VERSION ||
        mission->bytes > size || mission->bytes < sizeof *mission ||
        mission->crc != crc32_of(0, &mission->crc + 1, mission->bytes - checked_from))
        return false;
    const struct scene_fields *scene = &mission->order.scene;
    uint32_t table_bytes = scene->corrected ? scene->width * TABLE_BYTES_A_COLUMN : 0;
    return sections_fit(mission) && fields_are_in_range(scene) && mission->mosaic_bits <= 1 &&
           mission->tables.bytes == table_bytes && mission->metadata.bytes <= MAX_METADATA &&
           mission->names.bytes <= 2 * MAX_BANDS * (MAX_NAME + 1) && mission->row_bytes &&
           mission->preview_share >= 0 && mission->preview_share <= 1;
}

uint32_t mission_frame_bytes(const struct mission_head *mission, uint32_t rows)
{
    uint64_t bytes = wide_product(rows, mission->row_bytes) + mission->other_bytes;
    bool is_whole = rows && !(rows & mission->mosaic_bits) && bytes <= UINT32_MAX;
    return is_whole && mission->min_rows <= rows && rows <= mission->max_rows ? bytes : 0;
}
