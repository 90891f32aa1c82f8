DELETE FROM pgqueue.tally
WHERE @row_id @in_query(SELECT @row_id FROM pgqueue.tally LIMIT :limit @for(UPDATE SKIP LOCKED))
RETURNING at / 60000000 * 60000000, state, queue, kind, kept, ended, waited
