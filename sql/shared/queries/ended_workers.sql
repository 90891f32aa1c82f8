SELECT id, name, info, ending, exit, started_at, ended_at
FROM pgqueue.ended_worker WHERE id @in(:ids) ORDER BY ended_at DESC, id DESC
