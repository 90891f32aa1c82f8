-- ==== durable/calls.py ====

-- name: calls
-- A step that version 1 saved has only a name and a body.
SELECT name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0), body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step'

-- name: late_calls
-- Only named calls have a place. The index has those past the hundredth, so short jobs pay nothing.
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note @index(pgqueue.note_late) WHERE job_id = :id AND place > 100 AND place >= :place
ORDER BY place

-- name: has_call
SELECT 1 FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name

-- name: calls_ahead
SELECT
    job_id, name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) + coalesce(@bytes(detail), 0) <= :max_bytes THEN body END,
    CASE WHEN @bytes(detail) <= :max_bytes THEN detail END, due_at, signal, began_at
FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' ORDER BY job_id LIMIT :limit

-- name: fence_run
-- Whoever takes a job away locks it for update first, so this waits for that and then finds no row.
SELECT 1 FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(KEY SHARE)

-- name: save_calls
-- Unless the transaction holds the jobs already, the statement fences them itself. Whoever takes a
-- job away locks it for update first, so that is either seen here, or waits for this commit.
INSERT INTO pgqueue.note (
    job_id, topic, name, sort, state, place, body, detail, due_at, signal, began_at, ended_at
)
SELECT
    job_id, topic, name, sort, state, place, body, detail, due_at, signal, (SELECT pgqueue.now()),
    CASE WHEN state <> 'waiting' THEN (SELECT pgqueue.now()) END
FROM @rows(given,
    job_id bigint, by_worker bigint, by_claim bigint, topic text, name text, sort text, state text,
    place integer, body text, detail text, due_at bigint, signal text
)
WHERE :fenced OR (
    SELECT true FROM pgqueue.job
    WHERE id @probe(given.job_id) AND worker_id = by_worker AND claim = by_claim
    ORDER BY id @for(KEY SHARE SKIP LOCKED)
)
ON CONFLICT (job_id, topic, name) DO UPDATE SET
    state = excluded.state, body = excluded.body, detail = excluded.detail, due_at = excluded.due_at,
    signal = excluded.signal, ended_at = excluded.ended_at
RETURNING job_id

-- name: insert_signal_waits
INSERT INTO pgqueue.signal_wait (key, job_id, due_at)
SELECT key, job, due_at FROM @rows(given, key text, job bigint, due_at bigint)
WHERE true
ON CONFLICT (job_id, key) DO UPDATE SET due_at = excluded.due_at

-- name: mark_uncaught
UPDATE pgqueue.note SET state = 'uncaught'
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call AND state = 'failed'

-- ==== durable/children.py ====

-- name: ancestor
SELECT sequence, parent_id FROM pgqueue.job WHERE id = :id
UNION ALL
SELECT sequence, parent_id FROM pgqueue.history WHERE id = :id

-- name: lock_to_spawn
-- Waits for an earlier try that is still committing, whose children cannot be seen yet.
-- Unlike FOR UPDATE, this lock does not wait for the handler's own fences.
SELECT id FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(NO KEY UPDATE)

-- name: child_outputs
-- Each row begins with the size of all the outputs, which is null while a child is live. Then, or if
-- they are too large, there is one row and no child. A completed job has an error only if its output
-- could not be stored. Live children are sought backwards, since the index entries of those that
-- ended come first.
SELECT size, id, state, output, error IS NOT NULL FROM (
    SELECT CASE WHEN (
        SELECT true FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(:id) AND name || '' = :name
        ORDER BY parent_id DESC, id DESC LIMIT 1
    ) IS NULL THEN (SELECT coalesce(sum(@bytes(output)), 0) FROM pgqueue.history WHERE id @in(:ids)) END AS size
    LIMIT 1 OFFSET 0  -- or the sum would be made for each row
) AS total
LEFT JOIN pgqueue.history ON size <= :max_bytes AND id @in(:ids)

-- name: lock_call
-- It fences the job first, and gives no row to a run that has lost it.
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name
    AND (SELECT true FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(KEY SHARE))
@for(UPDATE)

-- ==== durable/messages.py ====

-- name: next_message
-- One snapshot, so that a message which this call is just taking is seen in one place or the other.
SELECT false, place, id, tags, payload FROM (
    SELECT place, id, tags, payload FROM pgqueue.message @index(pgqueue.message_mailbox)
    WHERE key @probe(:key) AND taken_at IS NULL ORDER BY key, place LIMIT 1
) AS oldest
UNION ALL
SELECT true, NULL, NULL, NULL, NULL FROM pgqueue.note
WHERE job_id = :job AND topic = 'step' AND name = :name AND state = 'done'

-- name: call
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name

-- name: receivers
-- For each mailbox: a job that waits for it, how many do, and how many messages it has for them.
SELECT
    waited,
    (SELECT job_id FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 1),
    (SELECT count(*) FROM (SELECT 1 FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 2) AS jobs),
    CASE WHEN (SELECT true FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 1) THEN (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.message @index(pgqueue.message_mailbox)
            WHERE key @probe(mailbox) AND taken_at IS NULL ORDER BY key, place LIMIT :limit
        ) AS messages
    ) END
FROM @rows(given, waited text, mailbox text)

-- name: lock_oldest_messages
SELECT key, place, id, tags, @bytes(payload) FROM pgqueue.message
WHERE coalesce(taken_at, 0) = 0 AND place @in_query(
    SELECT (
        SELECT place FROM pgqueue.message @index(pgqueue.message_mailbox)
        WHERE key @probe(mailbox) AND taken_at IS NULL ORDER BY key, place LIMIT 1
    )
    FROM @rows(given, mailbox text)
)
ORDER BY place @for(UPDATE SKIP LOCKED)

-- name: deliver_messages
UPDATE pgqueue.note
SET state = 'done', detail = given.envelope, ended_at = (SELECT pgqueue.now()),
    (signal, body) = (SELECT key, payload FROM pgqueue.message AS sent WHERE sent.place = given.message)
FROM @rows(given, job bigint, call text, message bigint, envelope text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call

-- name: remove_messages
DELETE FROM pgqueue.message WHERE place @in(:places) RETURNING 1

-- name: mark_messages_taken
UPDATE pgqueue.message SET payload = NULL, taken_at = pgqueue.now()
WHERE place @in(:places) AND coalesce(taken_at, 0) = 0
RETURNING 1

-- name: taken_messages
SELECT name, detail FROM pgqueue.note
WHERE job_id = :id AND topic = 'step' AND name @in(:names) AND sort = 'message' AND state = 'done'

-- name: put_back_messages
-- It comes back without its id, which the row that it left still holds.
INSERT INTO pgqueue.message (place, key, tags, payload)
SELECT front, mailbox, own_tags, (
    SELECT body FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = given.call
)
FROM @rows(given, call text, front bigint, mailbox text, own_tags text)

-- name: messages
SELECT
    id, CASE WHEN @bytes(payload) <= :max_bytes THEN payload ELSE substr(payload, 1, CAST(:header AS integer)) END,
    @bytes(payload), tags, created_at
FROM pgqueue.message @index(pgqueue.message_mailbox)
WHERE key @probe(:key) AND taken_at IS NULL ORDER BY key, place LIMIT :limit

-- name: old_mailboxes
SELECT key, count(*) FROM (
    SELECT key, created_at FROM pgqueue.message @index(pgqueue.message_mailbox) WHERE taken_at IS NULL LIMIT :limit
) AS untaken
WHERE created_at <= pgqueue.now() - :age GROUP BY key ORDER BY min(created_at), key

-- name: erase_mailbox
DELETE FROM pgqueue.message WHERE key = :key AND taken_at IS NULL RETURNING 1

-- ==== durable/revival.py ====

-- name: forget_uncaught
DELETE FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort IN ('signal', 'message', 'step') AND state = 'uncaught'

-- name: reopen_calls
UPDATE pgqueue.note SET state = 'reopened', ended_at = NULL
WHERE job_id @in(:ids) AND topic = 'step' AND sort IN ('call', 'map') AND state IN ('waiting', 'uncaught')

-- name: children_asked_to_stop
SELECT job_id FROM pgqueue.cancellation
WHERE NOT coalesce(erase, false) AND (SELECT parent_id FROM pgqueue.job WHERE id @probe(job_id) ORDER BY id) @in(:ids)

-- name: share_calls
SELECT 1 FROM @rows(given, job bigint, call text), pgqueue.note AS note
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
@for(SHARE OF note)

-- name: call_states
SELECT job_id, name, sort, state FROM @rows(given, job bigint, call text), pgqueue.note AS note
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call

-- name: unfinished_calls
SELECT job_id, name, sort, state FROM pgqueue.note
WHERE job_id @in(:ids) AND topic IN ('step', 'erased')
    AND (sort = 'undo' OR state IN ('waiting', 'reopened', 'uncaught', 'erased'))

-- name: failed_children
SELECT id, parent_id, name FROM pgqueue.history @index(pgqueue.history_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids) AND state || '' <> 'completed'

-- name: call_places
SELECT name, coalesce(place, 0) FROM pgqueue.note WHERE job_id = :id AND topic = 'step'

-- name: busy_child
SELECT id FROM pgqueue.job WHERE parent_id = :id AND name || '' @in(:names)
UNION ALL
SELECT id FROM pgqueue.history WHERE parent_id = :id AND unwinding IS NOT NULL AND name || '' @in(:names)
LIMIT 1

-- name: is_unreadable
SELECT 1 FROM pgqueue.job WHERE id = :id AND coalesce(unreadable_since, 0) <> 0

-- name: forget_calls
DELETE FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)

-- name: disown_children
-- They stay listed under their parent, and a new call of the same name does not take them for its own.
UPDATE pgqueue.history SET name = NULL WHERE parent_id = :id AND name || '' @in(:names)

-- name: undeletable
SELECT id, 'recorded' FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
UNION ALL
SELECT id, CASE WHEN state = 'completed' THEN 'needed' ELSE 'undoing' END FROM pgqueue.history AS job
WHERE id @in(:ids) AND CASE
    WHEN unwinding IN ('undo', 'undoing') THEN true
    WHEN parent_id IS NULL OR state <> 'completed' THEN false
    WHEN (SELECT state = 'completed' FROM pgqueue.history WHERE id @probe(job.parent_id) ORDER BY id) THEN false
    ELSE (
        SELECT state IN ('waiting', 'reopened') FROM pgqueue.note
        WHERE job_id = job.parent_id AND topic = 'step' AND name = job.name
    )
END

-- ==== durable/settling.py ====

-- name: signalled
SELECT job_id FROM pgqueue.signal_wait WHERE key @in(:keys) ORDER BY key LIMIT :limit

-- name: lock_functions
-- The columns of _Function. A job that is stopped at a wait is locked, unless a child holds it there.
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- Children are sought backwards, since the index entries of those that ended come first.
SELECT
    id, CASE WHEN state = 'pending' THEN wait END,
    (SELECT true FROM pgqueue.signal_wait WHERE job_id = job.id ORDER BY job_id LIMIT 1),
    CASE WHEN state = 'pending' AND wait IS NOT NULL AND (
        SELECT true FROM pgqueue.job AS child @index(pgqueue.job_parent)
        WHERE child.parent_id @probe(job.id) AND child.name || '' = job.wait
        ORDER BY child.parent_id DESC, child.id DESC LIMIT 1
    ) IS NULL THEN (
        SELECT true FROM pgqueue.job AS latest
        WHERE latest.id @probe(job.id) AND latest.state || '' = 'pending' AND latest.wait || '' = job.wait
        ORDER BY latest.id @for(UPDATE SKIP LOCKED)
    ) IS NOT NULL END,
    false
FROM pgqueue.job AS job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (
    SELECT id, CAST(NULL AS text), false AS has_keys, CAST(NULL AS boolean), unwinding IS NOT NULL
    FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
) AS ended

-- name: wake
UPDATE pgqueue.job SET state = 'available', run_at = (SELECT pgqueue.now()) WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at

-- name: drop_stale_waits
-- A job that was ended by hand has left its waits, which would be found again and again.
-- One snapshot, so that a job which has just parked keeps its own.
DELETE FROM pgqueue.signal_wait
WHERE job_id @in(:ids) AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND state || '' = 'pending' AND coalesce(wait, '') <> '' ORDER BY id
) IS NULL

-- name: with_live_children
SELECT DISTINCT parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)

-- name: clear_signals
DELETE FROM pgqueue.signal

-- name: clear_messages
DELETE FROM pgqueue.message

-- name: clear_calls
DELETE FROM pgqueue.note WHERE topic = 'step' AND sort <> 'step'

-- name: clear_unwinding
UPDATE pgqueue.history SET unwinding = NULL WHERE unwinding IS NOT NULL

-- ==== durable/signals.py ====

-- name: first_signal
SELECT key, payload FROM pgqueue.signal
WHERE key @in(:keys) AND id + 0 = (SELECT min(id + 0) FROM pgqueue.signal WHERE key @in(:keys))

-- name: expire_signals
-- An unfinished job may yet ask for any signal that is younger than itself.
DELETE FROM pgqueue.signal
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.signal AS sent
    WHERE created_at < (
        SELECT min(at) FROM (
            SELECT pgqueue.now() - :keep + 1 AS at
            UNION ALL
            SELECT (SELECT created_at FROM pgqueue.job ORDER BY id LIMIT 1)
        ) AS cut_off
    ) AND (SELECT true FROM pgqueue.signal_wait WHERE key = sent.key ORDER BY key LIMIT 1) IS NULL
    ORDER BY created_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: overdue_keeper
SELECT id FROM (SELECT id, created_at FROM pgqueue.job ORDER BY id LIMIT 1) AS oldest
WHERE (
    SELECT min(sent.created_at) FROM pgqueue.signal AS sent WHERE sent.created_at >= oldest.created_at
) < pgqueue.now() - :age

-- name: expire_message_ids
DELETE FROM pgqueue.message
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.message WHERE taken_at <= pgqueue.now() - :keep
    ORDER BY taken_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: signal_waits
-- One snapshot, so that a wait times out only if its signal or message cannot be seen at that moment.
SELECT
    job_id, wanted.key, due_at <= (SELECT pgqueue.now()), sent.id, @bytes(sent.payload),
    CASE WHEN substr(wanted.key, 1, 1) = :mailbox THEN (
        SELECT true FROM pgqueue.message AS message @index(pgqueue.message_mailbox)
        WHERE message.key @probe(substr(wanted.key, 2)) AND taken_at IS NULL ORDER BY message.key, place LIMIT 1
    ) END
FROM pgqueue.signal_wait AS wanted
LEFT JOIN pgqueue.signal AS sent ON sent.key @probe(wanted.key)
WHERE job_id @in(:ids)

-- name: deliver_signals
-- The payload is copied, so that a rerun gets it after the signal has gone.
UPDATE pgqueue.note
SET state = 'done', signal = given.sent, ended_at = (SELECT pgqueue.now()),
    body = (SELECT payload FROM pgqueue.signal WHERE key = given.sent)
FROM @rows(given, job bigint, call text, sent text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
    AND (SELECT true FROM pgqueue.signal WHERE key = given.sent)
RETURNING job_id

-- name: time_out_waits
UPDATE pgqueue.note SET state = 'failed', ended_at = (SELECT pgqueue.now())
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
RETURNING job_id

-- name: drop_signal_waits
DELETE FROM pgqueue.signal_wait WHERE job_id @in(:ids)

-- ==== durable/timeline.py ====

-- name: current_wait
SELECT wait FROM pgqueue.job WHERE id = :id AND state || '' IN ('pending', 'scheduled') AND coalesce(wait, '') <> ''

-- name: call_records
SELECT
    name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body), detail, signal, due_at, began_at, ended_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)

-- name: children_counts
SELECT name, state, count(*), max(id) FROM (
    SELECT name, state, id FROM pgqueue.job WHERE parent_id = :id
    UNION ALL
    SELECT name, state, id FROM pgqueue.history WHERE parent_id = :id
) AS child
WHERE name || '' @in(:names)
GROUP BY name, state

-- ==== durable/unwinding.py ====

-- name: undoing
SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
WHERE unwinding IN ('undo', 'undoing') ORDER BY sequence LIMIT :limit

-- name: lock_unwinding
-- A job that ended just as it was purged is about to be erased, and must start no undo.
SELECT id, state, unwinding FROM pgqueue.history WHERE id @in(:ids) AND coalesce(unwinding, '') <> ''
    AND (SELECT erase FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY id @for(UPDATE SKIP LOCKED)

-- name: children_to_cancel
SELECT id, parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY parent_id LIMIT :limit

-- name: ask_children_to_stop
INSERT INTO pgqueue.cancellation (job_id)
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id
ON CONFLICT (job_id) DO NOTHING

-- name: undos
SELECT job_id, place, name, detail, body FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'undo'

-- name: set_unwinding
UPDATE pgqueue.history SET unwinding = CAST(:stage AS text) WHERE id @in(:ids) RETURNING sequence, parent_id

-- name: give_turns
UPDATE pgqueue.edge SET state = 'satisfied' WHERE child_id @in(:ids) AND state = 'ordered' RETURNING child_id

-- name: undos_among
SELECT id FROM (
    SELECT id, parent_id, name FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT id, parent_id, name FROM pgqueue.history WHERE id @in(:ids)
) AS child
WHERE coalesce(parent_id, 0) > 0
    AND (SELECT unwinding = 'undoing' FROM pgqueue.history WHERE id @probe(child.parent_id) ORDER BY id)
    AND (SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = child.parent_id AND topic = 'step' AND name = child.name)

-- name: families
-- For each failed job: its first live child, whether any child is still unwinding, and a dead undo.
-- Undos come after its other children, so its last dead child is one if any is.
-- One snapshot, so that a child which is just dying is seen as live or as dead.
SELECT
    job,
    (
        SELECT id FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(given.job)
        ORDER BY parent_id, id LIMIT 1
    ),
    (
        SELECT true FROM pgqueue.history @index(pgqueue.history_unwinding)
        WHERE unwinding IS NOT NULL AND parent_id @probe(given.job) ORDER BY parent_id, unwinding LIMIT 1
    ),
    (
        SELECT CASE WHEN (
            SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = given.job AND topic = 'step' AND name = child.name
        ) THEN id END
        FROM pgqueue.history AS child @index(pgqueue.history_parent)
        WHERE parent_id = given.job AND state @probe('dead') ORDER BY state DESC, id DESC LIMIT 1
    )
FROM @rows(given, job bigint)
