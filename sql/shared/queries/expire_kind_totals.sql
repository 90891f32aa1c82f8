-- By then all of its marks have expired.
DELETE FROM pgqueue.kind_total WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.kind_total WHERE latest < (SELECT pgqueue.now()) - :age
    @for(UPDATE SKIP LOCKED)
)
