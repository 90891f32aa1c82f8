UPDATE pgqueue.job SET expires_at = NULL WHERE id @in(:ids) AND expires_at + 0 IS NOT NULL
