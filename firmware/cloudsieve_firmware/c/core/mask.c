#include "mask.h"

/* A strip's memory is its blocks, a ring of rows of ballots, and one of rows of valid pixels. */
struct block {
    uint16_t words[MASK_BLOCK_ROWS + 1]; /* The spare word is for the byte of water. */
    int16_t votes;                       /* of the patch that is being classified */
    uint16_t water;                      /* a bit for each patch */
};

/* A power of two above the network's lag. */
static unsigned ring_rows(const struct blob_header *model)
{
    return 2u << (31 - __builtin_clz(walk_lag(model) | 1));
}

static uint8_t *ballots_row(const struct walk *walk, uint8_t *memory, int row)
{
    unsigned place = row & (ring_rows(walk->plan.model) - 1);
    return memory + strip_blocks(walk) * (sizeof(struct block) + place);
}

uint16_t *mask_valid_row(const struct walk *walk, uint8_t *memory, int row)
{
    unsigned blocks = strip_blocks(walk), rows = ring_rows(walk->plan.model);
    uint16_t *ring = (uint16_t *)(memory + blocks * (sizeof(struct block) + rows));
    return ring + (row & (rows - 1)) * blocks * BLOCK_COLUMNS;
}

unsigned mask_block_bytes(const struct blob_header *model, bool has_gaps)
{
    return sizeof(struct block) +
           ring_rows(model) * (1 + has_gaps * BLOCK_COLUMNS * sizeof(uint16_t));
}

void mask_take_cells(struct mask *mask, const struct walk *walk, uint8_t *memory,
                     const struct grid *grid, const struct calibration *calibration,
                     const struct run *run)
{
    uint8_t *ballots = ballots_row(walk, memory, run->row);
    if (run->column == walk->fed_first)
        memset(ballots, 0, strip_blocks(walk));
    if ((run->row - grid->own_rows.first) % 2 == 0)
        water_take_cells(&calibration->water, run, walk->first, ballots, &mask->left_red);
    int first = max(walk->first - run->column, 0), end = min(walk->end - run->column, run->count);
    if (!run->valid || first >= end)
        return;
    uint16_t *held = mask_valid_row(walk, memory, run->row) + (run->column + first - walk->first);
    memcpy(held, run->valid + first, (end - first) * sizeof *held);
}

/* `sure` is at least `cloud`, so a class is the number of thresholds that its logit reaches. */
static inline unsigned classes_of(const uint8_t *logits, int count, unsigned cloud, unsigned sure)
{
    _Static_assert(CELL_CLEAR == 0 && CELL_CLOUD == 1 && CELL_SURE_CLOUD == 2, "so they add up");
    unsigned word = 0;
#pragma GCC unroll 8
    for (int cell = 0; cell < count; cell++) {
        unsigned logit = logits[cell * BLOCK_CHANNELS];
        if (logit >= cloud)
            word += 1u << 2 * cell;
        if (logit >= sure)
            word += 1u << 2 * cell;
    }
    return word;
}

static unsigned classes_of_block(const uint8_t *logits, int count, unsigned cloud, unsigned sure)
{
    unsigned word = 0;
    if (count == BLOCK_COLUMNS)
        return classes_of(logits, BLOCK_COLUMNS, cloud, sure);
    while (count--)
        word = word << 2 | classes_of(logits + count * BLOCK_CHANNELS, 1, cloud, sure);
    return word;
}

static unsigned cloudy_cells(unsigned word)
{
    word = (word | word >> 1) & 0x5555;
    word = (word + (word >> 2)) & 0x3333;
    return (word * 0x1111) >> 12 & 0xF;
}

/* The pixels across the cells that are not clear, of `count` from `column`. */
OUT_OF_LINE static unsigned cloudy_width(const struct axis *across, unsigned word, int column,
                                         int count)
{
    unsigned last = count - 1, usual = 1u << across->levels, width = cloudy_cells(word) * usual;
    if (!column && word & 3)
        width += cell_span(across, 0) - usual;
    if (column + count == across->cells && column + last && word >> 2 * last)
        width += cell_span(across, column + last) - usual;
    return width;
}

OUT_OF_LINE static void count_votes(struct block *block, unsigned row, unsigned ballots)
{
    if (!row)
        block->water = 0;
    if (row % PATCH_ROWS == 0)
        block->votes = 0;
    if (!ballots)
        return;
    unsigned flag = 1u << row / PATCH_ROWS;
    block->votes += water_votes(ballots, block->words[row]);
    block->water = block->votes > 0 ? block->water | flag : block->water & ~flag;
}

void mask_classify(struct mask *mask, const struct walk *walk, uint8_t *memory,
                   const struct grid *grid, const struct calibration *calibration, int row)
{
    _Static_assert(BLOCK_COLUMNS == 8 && CELL_SURE_CLOUD == 2, "the bit tricks on a word");
    const struct tensor *output = &walk->network.tensors[walk->plan.model->nodes - 1];
    const uint8_t *logits = newest_word(output, walk->first);
    const uint16_t *valid = grid->has_gaps ? mask_valid_row(walk, memory, row) : NULL;
    const unsigned mask_row = row - grid->own_rows.first;
    const uint8_t *ballots = ballots_row(walk, memory, row);
    /* In registers, since the blocks could alias these. */
    const unsigned cloud_threshold = calibration->cloud_threshold;
    const unsigned sure_threshold = calibration->sure_threshold, levels = grid->across.levels;
    const int end = walk->end, last_block = grid->across.cells - BLOCK_COLUMNS;
    struct block *block = (struct block *)memory;
    uint32_t cloudy = 0, sure = 0, words = 0;
    for (int column = walk->first; column < end; column += BLOCK_COLUMNS) {
        int count = min(BLOCK_COLUMNS, end - column);
        unsigned word = classes_of_block(logits, count, cloud_threshold, sure_threshold);
        if (valid) {
            for (int cell = 0; cell < count; cell++, valid++) {
                cloudy += word >> 2 * cell & 3 ? *valid : 0;
                sure += word >> 2 * cell & CELL_SURE_CLOUD ? *valid : 0;
                word |= *valid ? 0 : CELL_NO_DATA << 2 * cell;
            }
        } else if (word && column && column < last_block) {
            cloudy += cloudy_cells(word) << levels;
            sure += cloudy_cells(word & 0xAAAA) << levels;
        } else if (word) {
            cloudy += cloudy_width(&grid->across, word, column, count);
            sure += cloudy_width(&grid->across, word & 0xAAAA, column, count);
        }
        block->words[mask_row % MASK_BLOCK_ROWS] = word;
        words += word;
        if (*ballots || mask_row % PATCH_ROWS == 0)
            count_votes(block, mask_row % MASK_BLOCK_ROWS, *ballots);
        block++, ballots++;
        logits += BLOCK_COLUMNS * BLOCK_CHANNELS;
    }
    mask->balance += words;
    if (row < grid->own_rows.end) {
        unsigned height = valid ? 1 : cell_span(&grid->down, row);
        tally_add(&mask->cloud_pixels, cloudy * height);
        tally_add(&mask->sure_pixels, sure * height);
    }
    if ((mask_row + 1) % MASK_BLOCK_ROWS == 0 || row + 1 == walk->plan.end_wanted) {
        mask->sending_row = mask_row;
        mask->unsent = strip_blocks(walk);
    }
}

RARELY_RUN bool mask_drain(struct mask *mask, const struct walk *walk, uint8_t *memory,
                           struct output *output)
{
    for (; mask->unsent; mask->unsent--) {
        unsigned index = strip_blocks(walk) - mask->unsent, last = mask->sending_row;
        struct block *block = (struct block *)memory + index;
        uint16_t *words = block->words;
        unsigned rows = last % MASK_BLOCK_ROWS + 1, needed = rows;
        while (needed > 1 && words[needed - 1] == words[needed - 2])
            needed--;
        uint32_t address = last / MASK_BLOCK_ROWS << BLOCK_COLUMN_BITS |
                           (walk->first / (unsigned)BLOCK_COLUMNS + index);
        uint16_t displaced = words[needed];
        words[needed] = block->water;
        size_t size = needed * sizeof *words + (block->water != 0);
        bool is_sent = output_record(output, RECORD_MASK, address, words, size);
        words[needed] = displaced;
        if (!is_sent)
            return false;
        while (rows--)
            mask->balance -= words[rows];
    }
    return true;
}
