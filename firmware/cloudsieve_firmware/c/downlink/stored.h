/* A scene's files: one for each grade, one for its index, and one that marks it as unfinished.
 *
 * The file of GRADE_LEADS begins with a copy of the index, from which a damaged one is rebuilt. The
 * scene exists from the removal of its mark until the removal of that file. */
#ifndef STORED_H
#define STORED_H
#include "index.h"

/* Scenes are numbered from 0, and a number is used again once it is free. */
struct stored {
    uint32_t number;
    struct index_head head;
    uint32_t next; /* The offset of the next item. */
    bool index_is_damaged, has_failed;
    struct item part, tile;
};

enum presence { SCENE_ABSENT, SCENE_PRESENT, SCENE_UNFINISHED, SCENE_UNREADABLE };

enum presence stored_probe(struct storage *storage, uint32_t number);
/* A bit for each grade that still has its file. */
unsigned stored_grades(struct storage *storage, const struct stored *stored);
/* Reads the head, from either copy, and rewinds. */
bool stored_open(struct storage *storage, struct stored *stored, uint32_t number);

static inline void stored_rewind(struct stored *stored) { stored->next = sizeof stored->head; }
/* The next item, in `part` or in `tile`. NULL after the last, or with `has_failed` set. */
const struct item *stored_next(struct storage *storage, struct stored *stored);
/* Writes the index anew if it was found damaged and its copy is whole. */
void stored_repair(struct storage *storage, struct stored *stored);

/* Where a span's first byte is. */
struct place {
    uint32_t file, offset;
};
struct place stored_place(const struct stored *stored, const struct item *item, unsigned span);

/* Stores the scene that `indexer` has read. Returns 0, or an `enum files_error`. */
int stored_write(struct storage *storage, struct stored *stored, uint32_t number, uint32_t serial,
                 struct indexer *indexer);
bool stored_remove_grade(struct storage *storage, uint32_t number, enum grade grade);
bool stored_erase(struct storage *storage, uint32_t number);

#endif
