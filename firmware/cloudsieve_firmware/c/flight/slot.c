#include "slot.h"

#include "kernels.h"
#include "port.h"
#include "preview.h"

static unsigned count_of(struct tiling tiling) { return tiling.rows * tiling.columns; }

/* Which of the scene's rows of cells is the first in the slot's grid. */
static int origin_of(const struct slot *slot)
{
    return (slot->part.scene.top - slot->part.above) >> slot->part.scene.levels;
}

/* A pass gets the cells at its own edges wrong, so the two passes overlap by those. With a fill,
 * a pass must also start on a row where filling in starts afresh. */
static void share_rows(struct slot *slot, const struct slot *earlier)
{
    const struct scene_fields *scene = &slot->part.scene;
    int offset = origin_of(slot) - origin_of(earlier);
    int good_rows = earlier->grid.down.cells - CELLS_AFTER - offset;
    int step = scene->has_fill ? FILL_IN_ROWS >> scene->levels : 1;
    int skipped = (good_rows - CELLS_BEFORE) & -step;
    if (skipped <= 0 || offset < (int)earlier->first_fresh_row)
        return;
    slot->skipped_rows = skipped;
    slot->first_fresh_row = skipped + CELLS_BEFORE;
    slot->earlier_cells = earlier->cells.address + offset * cell_row_bytes(slot);
}

bool slot_open(struct slot *slot, struct area work, const struct slot *earlier)
{
    const struct scene_fields *scene = &slot->part.scene;
    const struct grid *grid = &slot->grid;
    memset(&slot->blank, 0, sizeof *slot - offsetof(struct slot, blank));
    if (scene->part_kind == PART_REGION)
        return true;
    grid_init(&slot->grid, &slot->part);
    slot->mask_blocks = (struct tiling){(grid->mask_rows + MASK_BLOCK_ROWS - 1u) / MASK_BLOCK_ROWS,
                                        blocks_across(grid->across.cells)};
    unsigned step = preview_step(scene);
    if (step)
        preview_tiling(scene, step, &slot->preview_blocks.rows, &slot->preview_blocks.columns);
    uint32_t places = count_of(slot->mask_blocks) + count_of(slot->preview_blocks);
    slot->cells = (struct area){work.address, grid->down.cells * cell_row_bytes(slot)};
    if (earlier && earlier->cells.bytes)
        share_rows(slot, earlier);
    slot->places = slot->cells.address + whole_lines(slot->cells.bytes);
    slot->classes = slot->places + places * sizeof(struct area);
    uint32_t class_bytes = grid->mask_rows * class_row_bytes(slot) + PAYLOAD_READ_MARGIN_BYTES;
    return slot->classes - work.address + class_bytes <= work.bytes;
}

static uint32_t checksum_of(const struct slot *slot)
{
    return sum_words((const uint32_t *)slot, offsetof(struct slot, checksum) / sizeof(uint32_t));
}

void slot_seal(struct slot *slot) { slot->checksum = checksum_of(slot); }
bool slot_is_sound(const struct slot *slot) { return slot->checksum == checksum_of(slot); }

static const struct payload_cell *cell_row(const struct slot *slot, unsigned row)
{
    uint32_t grid = row < slot->first_fresh_row ? slot->earlier_cells : slot->cells.address;
    return port_memory(grid + row * cell_row_bytes(slot));
}

bool slot_read_cells(const struct slot *slot, const struct demand *demand,
                     struct payload_cell *cells)
{
    int columns = slot->grid.across.cells;
    if (demand->row >= slot->grid.down.cells ||
        !within(demand->count, 1, min(MAX_RUN, columns - demand->column)))
        return false;
    const struct payload_cell *row = cell_row(slot, demand->row);
    copy_words((uint32_t *)cells, (const uint32_t *)(row + demand->column),
               demand->count * (sizeof *cells / sizeof(uint32_t)));
    return true;
}

bool slot_sample_cells(const struct slot *slot, const struct demand *demand,
                       struct sampled_cell *cells)
{
    const struct grid *grid = &slot->grid;
    unsigned step = demand->column, column = step / 2;
    if (!in_range(demand->row, grid->own_rows) || !within(demand->count, 1, MAX_SAMPLED_COLUMNS) ||
        column + (demand->count - 1) * step >= (unsigned)grid->across.cells)
        return false;
    const struct payload_cell *row = cell_row(slot, demand->row);
    const uint8_t *classes =
        port_memory(slot->classes + (demand->row - grid->own_rows.first) * class_row_bytes(slot));
    for (unsigned count = demand->count; count; count--, cells++, column += step) {
        memcpy(cells->mll, row[column].mll, sizeof cells->mll);
        memcpy(cells->texture, row[column].texture, sizeof cells->texture);
        cells->valid = row[column].valid;
        cells->cell_class = classes[column / 4] >> column % 4 * 2 & 3;
    }
    return true;
}

void slot_copy_shared_rows(const struct slot *slot)
{
    if (slot->first_fresh_row)
        memcpy(port_memory(slot->cells.address), port_memory(slot->earlier_cells),
               slot->first_fresh_row * cell_row_bytes(slot));
}

struct area slot_repeatable_cells(const struct slot *slot)
{
    uint32_t edge = slot->first_fresh_row ? CELLS_BEFORE * cell_row_bytes(slot) : 0;
    return (struct area){slot->cells.address + edge, slot->cells.bytes - edge};
}

/* A mask record leaves out any last rows that repeat the one above. */
static void unpack_classes(const struct slot *slot, const uint8_t *record, unsigned block_row,
                           unsigned column)
{
    const uint8_t *word = record + RECORD_HEAD_BYTES;
    unsigned words = (record_bytes(record) - RECORD_HEAD_BYTES - RECORD_CRC_BYTES) / 2;
    const uint8_t *last = word + (words - 1) * sizeof(uint16_t);
    unsigned top = block_row * MASK_BLOCK_ROWS, columns = slot->mask_blocks.columns;
    uint16_t *out = (uint16_t *)port_memory(slot->classes) + top * columns + column;
    for (int rows = min(slot->grid.mask_rows - top, MASK_BLOCK_ROWS); rows; rows--) {
        *out = word[0] | word[1] << 8;
        out += columns;
        word += word < last ? sizeof *out : 0;
    }
}

static bool place_block(const struct slot *slot, const uint8_t *record, uint32_t stored_at)
{
    uint32_t address = read_little(record + RECORD_ADDRESS_AT, 3);
    unsigned row = address >> BLOCK_COLUMN_BITS, column = address & ((1u << BLOCK_COLUMN_BITS) - 1);
    bool is_mask = record[RECORD_KIND_AT] == RECORD_MASK;
    struct tiling tiling = is_mask ? slot->mask_blocks : slot->preview_blocks;
    if (row >= tiling.rows || column >= tiling.columns)
        return false;
    struct area *places = port_memory(slot->places);
    places += is_mask ? 0 : count_of(slot->mask_blocks);
    places[row * tiling.columns + column] = (struct area){stored_at, record_bytes(record)};
    if (is_mask)
        unpack_classes(slot, record, row, column);
    return true;
}

/* Blocks come whole. The header comes last, and in several outputs if its notes are long. */
bool slot_store(struct slot *slot, struct file *file, const uint8_t *output, size_t size)
{
    uint32_t stored_at = file_store(file, output, size);
    size_t at = 0;
    while (at < size && !slot->header.bytes && output[at + RECORD_KIND_AT] != RECORD_HEADER) {
        if (record_bytes(output + at) > size - at ||
            !place_block(slot, output + at, stored_at + at))
            return false;
        at += record_bytes(output + at);
    }
    if (!slot->header.bytes)
        slot->header.address = stored_at + at;
    slot->header.bytes += size - at;
    return true;
}

void slot_list(const struct slot *slot, struct file *file)
{
    const struct area *places = port_memory(slot->places);
    unsigned masks = count_of(slot->mask_blocks),
             end = masks + slot->has_preview * count_of(slot->preview_blocks);
    file_list(file, slot->header);
    for (unsigned index = slot->has_mask ? 0 : masks; index < end; index++)
        file_list(file, places[index]);
}
