#include "workspace.h"

#include "kernels.h"
#include "port.h"
#include "preview.h"

static unsigned count_of(struct tiling tiling) { return tiling.rows * tiling.columns; }

static struct tiling tile_mask(unsigned rows, unsigned columns)
{
    return (struct tiling){(rows + MASK_BLOCK_ROWS - 1) / MASK_BLOCK_ROWS, blocks_across(columns)};
}

/* A preview that is not thinned has the most records, and a mask may have one more row. */
RARELY_RUN uint32_t workspace_table_bytes(const struct scene_fields *scene, unsigned rows)
{
    unsigned cell_rows = ceil_shift(rows, scene->levels) + 1;
    struct tiling mask = tile_mask(cell_rows, ceil_shift(scene->width, scene->levels));
    unsigned preview_rows = cell_rows / (PREVIEW_BLOCK_SAMPLES / BLOCK_COLUMNS) + 1;
    uint32_t column_bytes =
        (mask.rows + preview_rows) * sizeof(struct area) + cell_rows * sizeof(uint16_t);
    return whole_lines(mask.columns * column_bytes + PAYLOAD_READ_MARGIN_BYTES);
}

RARELY_RUN void workspace_open(struct workspace *workspace, uint32_t tables)
{
    const struct scene_fields *scene = &workspace->part.scene;
    memset(&workspace->blank, 0, sizeof *workspace - offsetof(struct workspace, blank));
    workspace->has_packets = scene->omitted_resolutions <= scene->levels;
    if (scene->part_kind == PART_REGION)
        return;
    grid_init(&workspace->grid, &workspace->part);
    workspace->mask_blocks = tile_mask(workspace->grid.mask_rows, workspace->grid.across.cells);
    unsigned step = preview_step(scene);
    if (step)
        preview_tiling(scene, step, &workspace->preview_blocks.rows,
                       &workspace->preview_blocks.columns);
    uint32_t places = count_of(workspace->mask_blocks) + count_of(workspace->preview_blocks);
    workspace->places = tables;
    workspace->classes = tables + places * sizeof(struct area);
}

static uint32_t checksum_of(const struct workspace *workspace)
{
    return sum_words((const uint32_t *)workspace,
                     offsetof(struct workspace, checksum) / sizeof(uint32_t));
}

void workspace_seal(struct workspace *workspace) { workspace->checksum = checksum_of(workspace); }
bool workspace_is_sound(const struct workspace *workspace)
{
    return workspace->checksum == checksum_of(workspace);
}

bool workspace_sample_cells(const struct workspace *workspace, const struct survey *survey,
                            const struct demand *demand, struct sampled_cell *cells)
{
    const struct grid *grid = &workspace->grid;
    unsigned step = demand->column, column = step / 2;
    if (!in_range(demand->row, grid->own_rows) || !within(demand->count, 1, MAX_SAMPLED_COLUMNS) ||
        column + (demand->count - 1) * step >= (unsigned)grid->across.cells)
        return false;
    const struct payload_cell *row =
        survey_row(survey, grid_origin(&workspace->part) + demand->row);
    const uint8_t *classes = port_memory(workspace->classes + (demand->row - grid->own_rows.first) *
                                                                  class_row_bytes(workspace));
    for (unsigned count = demand->count; count; count--, cells++, column += step) {
        memcpy(cells->mll, row[column].mll, sizeof cells->mll);
        memcpy(cells->texture, row[column].texture, sizeof cells->texture);
        cells->valid = row[column].valid;
        cells->cell_class = classes[column / 4] >> column % 4 * 2 & 3;
    }
    return true;
}

/* A mask record leaves out any last rows that repeat the one above. */
static void unpack_classes(const struct workspace *workspace, const uint8_t *record,
                           unsigned block_row, unsigned column)
{
    const uint8_t *word = record + RECORD_HEAD_BYTES;
    unsigned words = (record_bytes(record) - RECORD_HEAD_BYTES - RECORD_CRC_BYTES) / 2;
    const uint8_t *last = word + (words - 1) * sizeof(uint16_t);
    unsigned top = block_row * MASK_BLOCK_ROWS, columns = workspace->mask_blocks.columns;
    uint16_t *out = (uint16_t *)port_memory(workspace->classes) + top * columns + column;
    for (int rows = min(workspace->grid.mask_rows - top, MASK_BLOCK_ROWS); rows; rows--) {
        *out = word[0] | word[1] << 8;
        out += columns;
        word += word < last ? sizeof *out : 0;
    }
}

static bool place_block(const struct workspace *workspace, const uint8_t *record,
                        uint32_t stored_at)
{
    uint32_t address = read_little(record + RECORD_ADDRESS_AT, 3);
    unsigned row = address >> BLOCK_COLUMN_BITS, column = address & ((1u << BLOCK_COLUMN_BITS) - 1);
    bool is_mask = record[RECORD_KIND_AT] == RECORD_MASK;
    struct tiling tiling = is_mask ? workspace->mask_blocks : workspace->preview_blocks;
    if (row >= tiling.rows || column >= tiling.columns)
        return false;
    struct area *places = port_memory(workspace->places);
    places += is_mask ? 0 : count_of(workspace->mask_blocks);
    places[row * tiling.columns + column] = (struct area){stored_at, record_bytes(record)};
    if (is_mask)
        unpack_classes(workspace, record, row, column);
    return true;
}

/* Blocks come whole. The header comes last, and in several outputs if its notes are long. */
bool workspace_store(struct workspace *workspace, struct file *file, const uint8_t *output,
                     size_t size)
{
    uint32_t stored_at = file_store(file, output, size);
    size_t at = 0;
    while (at < size && !workspace->header.bytes && output[at + RECORD_KIND_AT] != RECORD_HEADER) {
        if (record_bytes(output + at) > size - at ||
            !place_block(workspace, output + at, stored_at + at))
            return false;
        at += record_bytes(output + at);
    }
    if (!workspace->header.bytes)
        workspace->header.address = stored_at + at;
    workspace->header.bytes += size - at;
    return true;
}

void workspace_list(const struct workspace *workspace, struct file *file)
{
    const struct area *places = port_memory(workspace->places);
    unsigned masks = count_of(workspace->mask_blocks),
             end = masks + workspace->has_preview * count_of(workspace->preview_blocks);
    file->last.bytes = 0; /* No extent spans two parts. */
    file_list(file, workspace->header);
    for (unsigned index = workspace->has_mask ? 0 : masks; index < end; index++)
        file_list(file, places[index]);
    if (workspace->has_packets)
        file_list_queues(file, &workspace->part.scene, &workspace->marks);
}
