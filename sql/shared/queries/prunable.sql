-- A cell's first job is its oldest. The range on the kind leaves only the cells' index for the order.
SELECT place FROM @rows(cell, place integer, state text, queue text, kind text, cutoff bigint)
WHERE cutoff > (
    SELECT created_at FROM pgqueue.history AS job
    WHERE job.state = cell.state AND job.queue = cell.queue AND job.kind @probe(cell.kind)
    ORDER BY job.kind, id LIMIT 1
)
