-- Claims skip a locked row, so the twin starts only once the duplicate's transaction has ended.
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND started_at IS NULL ORDER BY id @for(SHARE)
