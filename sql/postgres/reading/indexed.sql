-- name: newest_cells
-- The places, among these cells, of those that have the newest jobs: one index probe for each.
SELECT place FROM json_to_recordset(:rows) AS cell (place integer, state text, queue text, kind text),
LATERAL (
    SELECT id FROM pgqueue.history
    WHERE state = cell.state AND queue = cell.queue
        AND kind >= cell.kind AND (kind, id) < (cell.kind, :before_id)
    ORDER BY kind DESC, id DESC LIMIT 1
) AS newest
ORDER BY newest.id DESC LIMIT :limit
