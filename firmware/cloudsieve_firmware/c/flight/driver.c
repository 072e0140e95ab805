#include "driver.h"

#include "board.h"
#include "cloudsieve_registers.h"
#include "port.h"

#define PATIENCE (1u << 22) /* polls in which nothing moves */

/* Where the next value of one plane and band belongs. */
struct cursor {
    unsigned origin, first, end; /* of its strip, in cells */
    unsigned row, column;
};

struct pass {
    const struct scene_fields *scene;
    unsigned rows, columns;

    const struct cell_format *format; /* pass 1 */
    uint8_t *cells;
    struct cursor cursors[VALID_PLANE + 1][LANES];
    uint32_t words_left;

    const uint16_t *classes; /* pass 2 */
    unsigned mask_row, mask_first, mask_end;
};

static unsigned survey_advance(const struct scene_fields *scene)
{
    return (scene->strip_width >> scene->levels) - CELLS_BEFORE - CELLS_AFTER;
}

static void enter_strip(const struct pass *pass, struct cursor *cursor, unsigned origin)
{
    const struct scene_fields *scene = pass->scene;
    bool is_last = (origin << scene->levels) + scene->strip_width >= scene->width;
    unsigned end = is_last ? pass->columns : origin + survey_advance(scene) + CELLS_BEFORE;
    *cursor = (struct cursor){origin, cursor->end, end, 0, cursor->end};
}

static bool file_word(struct pass *pass, uint32_t word)
{
    const struct cell_format *format = pass->format;
    unsigned band = word >> CELL_VALUE_BITS & ((1u << CELL_BAND_BITS) - 1);
    unsigned plane = word >> (CELL_VALUE_BITS + CELL_BAND_BITS);
    if (!format || !pass->words_left-- || plane > VALID_PLANE || band >= pass->scene->bands)
        return false;
    struct cursor *cursor = &pass->cursors[plane][band];
    if (cursor->column == cursor->end)
        enter_strip(pass, cursor, cursor->end ? cursor->origin + survey_advance(pass->scene) : 0);
    if (cursor->column >= pass->columns)
        return false;

    uint8_t *cell =
        pass->cells + (cursor->row * pass->columns + cursor->column) * format->cell_bytes;
    uint8_t *textures = cell + pass->scene->bands * format->mll_bytes;
    if (!plane)
        write_little(cell + band * format->mll_bytes, format->mll_bytes, word);
    else if (plane == VALID_PLANE)
        write_little(textures + format->textures, format->valid_bytes, word);
    else
        for (unsigned index = 0; index < format->textures; index++)
            if (format->level[index] == plane && format->band[index] == band)
                textures[index] = word;

    if (++cursor->column == cursor->end && ++cursor->row < pass->rows)
        cursor->column = cursor->first;
    return true;
}

static bool offer_mask_row(struct pass *pass)
{
    uint8_t bits[MASK_ROW_BYTES] = {0};
    const uint16_t *words = pass->classes + pass->mask_row * blocks_across(pass->columns);
    for (unsigned column = pass->mask_first, bit = 0; column < pass->mask_end; column++, bit++) {
        unsigned class = words[column / BLOCK_COLUMNS] >> column % BLOCK_COLUMNS * 2 & 3;
        bits[bit / 8] |= (class == CELL_SURE_CLOUD) << bit % 8;
    }
    bool was_taken = core_offer_mask(bits);
    pass->mask_row += was_taken;
    return was_taken;
}

/* Keeps the streams moving until the strip has gone in, or, `to_the_end`, until the core rests. */
static bool serve(struct pass *pass, bool to_the_end)
{
    uint32_t pixels_before = 0, word;
    for (uint32_t waited = 0; waited < PATIENCE; waited++) {
        uint32_t pixels = core_pixels_left();
        bool has_mask = pass->classes && pass->mask_row < pass->rows;
        bool is_done = !pixels && !has_mask && !(to_the_end && core_read(FPGA_BUSY));
        bool has_moved = (has_mask && offer_mask_row(pass)) || pixels != pixels_before;
        for (; core_take_cell(&word); has_moved = true)
            if (!file_word(pass, word))
                return false;
        if (is_done)
            return true;
        if (has_moved) {
            waited = 0;
            port_kick_watchdog();
        }
        pixels_before = pixels;
    }
    return false;
}

static bool start(struct pass *pass, const struct scene_fields *scene,
                  const struct settings *settings)
{
    pass->scene = scene;
    pass->rows = ceil_shift(scene->height, scene->levels);
    pass->columns = ceil_shift(scene->width, scene->levels);
    if (core_read(FPGA_IDENTITY) != FPGA_IDENTITY_53 + scene->wavelet)
        return false;
    for (unsigned index = 0; index < settings->count; index++)
        core_write(settings->writes[index].address, settings->writes[index].value);
    return true;
}

bool driver_survey(const struct scene_fields *scene, const struct settings *settings,
                   const struct cell_format *format, uint8_t *cells)
{
    struct pass pass = {.format = format, .cells = cells};
    bool is_well = start(&pass, scene, settings);
    pass.words_left = pass.rows * pass.columns * (scene->bands * (1 + scene->levels) + 1);
    for (unsigned first = 0, end = 0; is_well && end < scene->width;
         first += survey_advance(scene) << scene->levels) {
        end = min(first + scene->strip_width, scene->width);
        core_send_strip(first, end);
        is_well = serve(&pass, end == scene->width);
    }
    return is_well && !pass.words_left;
}

bool driver_encode(const struct scene_fields *scene, const struct settings *settings,
                   const uint16_t *classes)
{
    struct pass pass = {.classes = classes};
    bool is_well = start(&pass, scene, settings);
    for (unsigned first = 0; is_well && first < scene->width; first += scene->strip_width) {
        unsigned end = min(first + scene->strip_width, scene->width);
        pass.mask_row = 0;
        pass.mask_first = capture_cell(scene, scene->width, first);
        pass.mask_end = capture_cell(scene, scene->width, end - 1) + 1;
        core_send_strip(first, end);
        is_well = serve(&pass, end == scene->width);
    }
    return is_well;
}
