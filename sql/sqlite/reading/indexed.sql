-- name: newest_cells
-- The places, among these cells, of those that have the newest jobs: one index probe for each.
SELECT place FROM @rows(cell, place integer, state text, queue text, kind text)
ORDER BY (
    SELECT id FROM pgqueue.history
    WHERE state = cell.state AND queue = cell.queue AND kind = cell.kind AND id < :before_id
    ORDER BY id DESC LIMIT 1
) DESC
LIMIT :limit
