/* Carries out a run: checks the request, runs its command in a new container, and seals the result.
 * To seal is to store the files that the command left in its working folder, the outbox, and to
 * name them in an entry, a record that is then signed and added to the store's log.
 *
 * Invariants:
 *  - A run gets exactly one entry once its code has started, or once the download of an input from
 *    a URL has begun. Either this process seals the run, or the next process to open the store logs
 *    it as `interrupted`.
 *  - A run that is refused gets no entry, unless run_announce has already recorded it as queued.
 *  - The run gets access to what it was granted only after its intent is on the disk, and loses
 *    that access when the code ends. The intent lists the grants, and is the signed entry that the
 *    run gets if the broker dies.
 *  - The outbox is read only once no process of the run is left.
 *  - An outbox that is within its limits is either sealed, or kept on disk to be sealed later.
 *  - The new entry becomes its channel's head in the same durable commit that stores its receipt,
 *    or not at all. */
#pragma once

#include "broker/run/run_request.h"

/* Fails if this store cannot sign runs, or if a run could read the store's files. */
int run_check_store(const struct broker *broker, struct error *err);

/* Fails as run_execute would if the request is malformed, or if the policy forbids it. */
int run_check(const struct broker *broker, const struct run_request *request, struct error *err);
/* Records a run that will wait in a queue, under the broker's reserved id. From then on the run
 * gets an entry even if the power fails. The caller must mark the reserved id as announced, and
 * call run_execute later. */
int run_announce(const struct broker *broker, const struct run_request *request, struct error *err);
/* Fills a zeroed entry. Succeeds if the run has a receipt, whatever became of its command. */
int run_execute(const struct broker *broker, const struct run_request *request, struct entry *entry,
                struct error *err);
