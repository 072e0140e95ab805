/* A whole scene with no host: pass 1, screening, the first records, then pass 2. */
#ifndef SEQUENCER_H
#define SEQUENCER_H
#include "support.h"

enum outcome {
    OUTCOME_DONE,
    OUTCOME_BAD_SCENE,   /* its fields are out of range */
    OUTCOME_NO_MEMORY,   /* in the pool or the workspace */
    OUTCOME_CORE_FAILED, /* see driver.h; reset the core, discard the file and try again */
    OUTCOME_UPSET,       /* the scene's own fields were corrupted; nothing is written: try again */
};

/* Strange scenes in a row so far; each scene that is scored updates it. Save it, and restore it
 * after a reset, or a failed sensor will seem a new anomaly each time. */
extern uint16_t sequencer_anomaly_run;

/* The workspace holds the grid and its records, and may lie in the frame store's memory. */
size_t sequencer_workspace_bytes(const struct scene_fields *scene);

/* Set up the model first, with store.h. `notes` has the scene's `notes_bytes`. */
enum outcome sequencer_run(const struct scene_fields *scene, const uint8_t *notes,
                           struct arena workspace, struct verdict_fields *verdict);

#endif
