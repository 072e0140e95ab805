#include "mask.h"

/* A strip's memory is each block's rows, then a ring of rows of valid pixels. */
#define WORDS_BYTES (MASK_BLOCK_ROWS * sizeof(uint16_t))

/* A power of two above the network's lag. */
static unsigned ring_rows(const struct blob_header *model)
{
    return 2u << (31 - __builtin_clz(walk_lag(model) | 1));
}

uint16_t *mask_valid_row(const struct walk *walk, uint8_t *memory, int row)
{
    unsigned blocks = strip_blocks(walk), slot = row & (ring_rows(walk->plan.model) - 1);
    return (uint16_t *)(memory + blocks * WORDS_BYTES) + slot * blocks * BLOCK_COLUMNS;
}

unsigned mask_block_bytes(const struct blob_header *model, bool has_fill)
{
    return WORDS_BYTES + has_fill * ring_rows(model) * BLOCK_COLUMNS * sizeof(uint16_t);
}

void mask_take_cells(const struct walk *walk, uint8_t *memory, const struct run *run, int first,
                     int end)
{
    if (!run->valid || first >= end)
        return;
    uint16_t *held = mask_valid_row(walk, memory, run->row) + (run->column + first - walk->first);
    memcpy(held, run->valid + first, (end - first) * sizeof *held);
}

static unsigned classes_of(const uint8_t *logits, int count, unsigned cloud, unsigned sure)
{
    unsigned word = 0;
    while (count--) {
        unsigned logit = logits[count * BLOCK_CHANNELS];
        word = word << 2 | (logit >= sure    ? CELL_SURE_CLOUD
                            : logit >= cloud ? CELL_CLOUD
                                             : CELL_CLEAR);
    }
    return word;
}

static unsigned cloudy_cells(unsigned word)
{
    word = (word | word >> 1) & 0x5555;
    word = (word + (word >> 2)) & 0x3333;
    return (word * 0x1111) >> 12 & 0xF;
}

/* Pixels under cloud in `count` cells from `column`, where every pixel has data. */
static unsigned cloudy_width(const struct scene_fields *scene, unsigned word, int column, int count,
                             bool is_at_an_edge)
{
    if (!is_at_an_edge)
        return cloudy_cells(word) << scene->levels;
    unsigned last = count - 1, usual = 1u << scene->levels, width = cloudy_cells(word) * usual;
    if (word & 3)
        width += capture_span(scene, scene->width, column) - usual;
    if (last && word >> 2 * last)
        width += capture_span(scene, scene->width, column + last) - usual;
    return width;
}

void mask_classify(struct mask *mask, const struct walk *walk, uint8_t *memory,
                   const struct scene_fields *scene, int row)
{
    const struct blob_header *model = walk->plan.model;
    const uint8_t *logits = newest_word(&walk->network.tensors[model->nodes - 1], walk->first);
    const uint16_t *valid = scene->has_fill ? mask_valid_row(walk, memory, row) : NULL;
    uint16_t *words = (uint16_t *)memory + row % (unsigned)MASK_BLOCK_ROWS;
    uint32_t cloudy = 0;
    for (int column = walk->first; column < walk->end; column += BLOCK_COLUMNS) {
        int count = min(BLOCK_COLUMNS, walk->end - column);
        unsigned word = classes_of(logits, count, model->cloud_threshold, model->sure_threshold);
        if (valid) {
            for (int cell = 0; cell < count; cell++, valid++) {
                cloudy += word >> 2 * cell & 3 ? *valid : 0;
                word |= *valid ? 0 : CELL_NO_DATA << 2 * cell;
            }
        } else {
            bool is_at_an_edge = !column || column + count == walk->plan.columns;
            cloudy += cloudy_width(scene, word, column, count, is_at_an_edge);
        }
        *words = word;
        mask->balance += word;
        words += MASK_BLOCK_ROWS;
        logits += BLOCK_COLUMNS * BLOCK_CHANNELS;
    }
    tally_add(&mask->cloud_pixels,
              valid ? cloudy : cloudy * capture_span(scene, scene->height, row));
    if ((row + 1u) % MASK_BLOCK_ROWS == 0 || row + 1 == walk->plan.rows) {
        mask->sending_row = row;
        mask->unsent = strip_blocks(walk);
    }
}

bool mask_drain(struct mask *mask, const struct walk *walk, const uint8_t *memory,
                struct output *output)
{
    for (; mask->unsent; mask->unsent--) {
        unsigned block = strip_blocks(walk) - mask->unsent, last = mask->sending_row;
        const uint16_t *words = (const uint16_t *)memory + block * MASK_BLOCK_ROWS;
        unsigned rows = last % MASK_BLOCK_ROWS + 1, needed = rows;
        while (needed > 1 && words[needed - 1] == words[needed - 2])
            needed--;
        uint32_t address = last / MASK_BLOCK_ROWS << BLOCK_COLUMN_BITS |
                           (walk->first / (unsigned)BLOCK_COLUMNS + block);
        if (!output_record(output, RECORD_MASK, address, words, needed * sizeof *words))
            return false;
        while (rows--)
            mask->balance -= words[rows];
    }
    return true;
}
